package record

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"
)

func deadOrder() DeadLetter {
	original := orderRow().Record()
	original.Partition, original.Offset, original.Timestamp = 3, 258, time.UnixMilli(0x0102030405)
	return DeadLetter{Original: original, Group: "inventory", Class: "handler", Message: "no stock", Stack: "main.go:1"}
}

func TestDeadLetterTopic(t *testing.T) {
	assert.Equal(t, "orders.inventory-v2.DLT", DeadLetterTopic("orders", "inventory-v2"))

	long := strings.Repeat("t", 249)
	seen := map[string]bool{}
	for _, c := range [][2]string{{"t", "a_b"}, {"t", "a b"}, {"t", "a/b"}, {"t", "é"}, {long, "a"}, {long, "b"}, {long[:243], "a"}, {long[:244], "a"}} {
		name := DeadLetterTopic(c[0], c[1])
		assert.Regexp(t, `^[a-zA-Z0-9._-]{1,245}\.DLT$`, name)
		assert.False(t, seen[name], "%s is shared", name)
		seen[name] = true
	}
}

func TestDeadLetterHasSpringsHeaders(t *testing.T) {
	d := deadOrder()
	assert.Equal(t, &kgo.Record{
		Topic: "orders.inventory.DLT", Key: d.Original.Key, Value: d.Original.Value,
		Headers: slices.Concat(d.Original.Headers, headers(
			"kafka_dlt-exception-fqcn", "handler",
			"kafka_dlt-exception-message", "no stock",
			"kafka_dlt-exception-stacktrace", "main.go:1",
			"kafka_dlt-original-topic", "orders",
			"kafka_dlt-original-partition", "\x00\x00\x00\x03",
			"kafka_dlt-original-offset", "\x00\x00\x00\x00\x00\x00\x01\x02",
			"kafka_dlt-original-timestamp", "\x00\x00\x00\x01\x02\x03\x04\x05",
			"kafka_dlt-original-timestamp-type", "CreateTime",
			"kafka_dlt-original-consumer-group", "inventory",
		)),
	}, d.Record(DeadLetterLimit(DefaultMaxEventSize)))
}

func TestDeadLetterReadsBack(t *testing.T) {
	got, err := ParseDeadLetter(deadOrder().Record(1 << 20))
	require.NoError(t, err)
	assert.Equal(t, deadOrder(), got)
}

func TestASecondFailureKeepsTheTrailAndReplacesTheError(t *testing.T) {
	again := DeadLetter{Original: deadOrder().Record(1 << 20), Group: "sweeper", Message: "still none"}.Record(1 << 20)
	packed := packHeaders(again.Headers)
	assert.Equal(t, 2, strings.Count(packed, "kafka_dlt-original-topic="))
	assert.NotContains(t, packed, "no stock")

	d, err := ParseDeadLetter(again)
	require.NoError(t, err)
	assert.Equal(t, []string{"orders.inventory.DLT", "sweeper", "still none"}, []string{d.Original.Topic, d.Group, d.Message})
}

// retried is what @RetryableTopic leaves in its DLT after one retry topic.
var retried = headers(
	"id", "e-1",
	"kafka_original-topic", "orders", "kafka_original-partition", "\x00\x00\x00\x01", "kafka_original-offset", "\x00\x00\x00\x00\x00\x00\x00\x09",
	"kafka_dlt-original-consumer-group", "billing", "retry_topic-attempts", "\x00\x00\x00\x02",
	"kafka_original-topic", "orders-retry", "kafka_original-partition", "\x00\x00\x00\x00", "kafka_original-offset", "\x00\x00\x00\x00\x00\x00\x00\x00",
	"kafka_exception-fqcn", "ListenerExecutionFailedException", "kafka_exception-cause-fqcn", "java.io.IOException", "kafka_exception-message", "refused",
)

func TestARetryChainLeadsBackToItsFirstTopic(t *testing.T) {
	d, err := ParseDeadLetter(&kgo.Record{Timestamp: sent, Headers: retried})
	require.NoError(t, err)
	assert.Equal(t, DeadLetter{
		Original: &kgo.Record{Topic: "orders", Partition: 1, Offset: 9, Timestamp: sent, Headers: headers("id", "e-1")},
		Group:    "billing", Class: "java.io.IOException", Message: "refused",
	}, d)
}

func TestNotADeadLetter(t *testing.T) {
	_, err := ParseDeadLetter(orderRow().Record())
	require.ErrorContains(t, err, "not a dead letter")
	_, err = ParseDeadLetter(&kgo.Record{Headers: headers("kafka_dlt-original-topic", "t", "kafka_dlt-original-partition", "3")})
	require.ErrorContains(t, err, "big-endian")
}

func TestAReplayKeepsTheEventsAge(t *testing.T) {
	first, resent := deadOrder(), deadOrder()
	resent.Original.Headers = orderRow().Resent().Headers
	for want, d := range map[time.Time]DeadLetter{first.Original.Timestamp: first, inserted: resent} {
		r := d.Replay()
		assert.Zero(t, r.Timestamp, "an old timestamp would let retention remove it early")
		e, err := Format{}.Parse(r)
		require.NoError(t, err)
		assert.Equal(t, orderID, e.ID)
		assert.WithinDuration(t, want, e.InsertedAt, 0)
	}
}

func TestADeadLetterAlwaysFits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := func(label string) string {
			return strings.Repeat(rapid.SampledFrom([]string{"x", "\x00", "\xff", "世"}).Draw(t, label), rapid.IntRange(0, 1<<rapid.IntRange(0, 15).Draw(t, "scale")).Draw(t, "n"))
		}
		d := DeadLetter{
			Original: &kgo.Record{Topic: strings.Repeat("t", 249), Key: []byte(text("key")), Value: []byte(text("value")), Headers: headers(text("name"), text("header"))},
			Group:    text("group"), Class: text("class"), Message: text("message"), Stack: text("stack"),
		}
		limit := rapid.IntRange(2<<10, 128<<10).Draw(t, "limit")
		r := d.Record(limit)
		require.LessOrEqual(t, BatchSize(r), limit)

		back, err := ParseDeadLetter(r)
		require.NoError(t, err)
		require.True(t, isText(back.Message+back.Stack+back.Class))
		require.True(t, back.Omitted || slices.Equal(d.Original.Value, r.Value), "the value went missing unannounced")
	})
}

func TestExcerpt(t *testing.T) {
	assert.Equal(t, "abcdef", Excerpt("abcdef", 6))
	assert.Equal(t, "abc…", Excerpt("abcdefg", 6))
	assert.Equal(t, "世…", Excerpt("世界世界", 8))
	assert.Equal(t, "a\uFFFDb", Excerpt("a\x00b", 9))
}

func FuzzParseDeadLetter(f *testing.F) {
	f.Add(packHeaders(deadOrder().Record(1 << 20).Headers))
	f.Add(packHeaders(retried))
	f.Add("kafka_dlt-original-topic=t\nkafka_dlt-original-offset=")
	f.Fuzz(func(t *testing.T, packed string) {
		d, err := ParseDeadLetter(&kgo.Record{Timestamp: time.UnixMilli(1), Headers: unpackHeaders(packed)})
		if err != nil {
			return
		}
		again, err := ParseDeadLetter(d.Record(len(packed)*32 + failureRoom))
		require.NoError(t, err)
		assert.Equal(t, d.Original, again.Original)
		assert.False(t, slices.ContainsFunc(d.Replay().Headers, addedByDeadLettering))
	})
}
