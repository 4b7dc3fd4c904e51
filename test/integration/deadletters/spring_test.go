package deadletters_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/deadletter"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/record"
	"github.com/outbox/outbox/internal/spec"
	"github.com/outbox/outbox/internal/stacktest"
)

// springLetter is what Spring Kafka's DeadLetterPublishingRecoverer writes for a record of partition 1.
func springLetter(source, group string, offset uint64, cause string) *kgo.Record {
	header := func(name string, value []byte) kgo.RecordHeader { return kgo.RecordHeader{Key: name, Value: value} }
	return &kgo.Record{Topic: source + "-dlt", Key: []byte("42"), Value: fmt.Append(nil, offset), Headers: []kgo.RecordHeader{
		header("__TypeId__", []byte("com.example.Paid")),
		header("kafka_dlt-exception-fqcn", []byte("org.springframework.kafka.listener.ListenerExecutionFailedException")),
		header("kafka_dlt-exception-cause-fqcn", []byte(cause)),
		header("kafka_dlt-exception-message", []byte("Listener failed; refused")),
		header("kafka_dlt-exception-stacktrace", []byte("at com.example.Listener.on(Listener.java:12)")),
		header("kafka_dlt-original-topic", []byte(source)),
		header("kafka_dlt-original-partition", []byte{0, 0, 0, 1}),
		header("kafka_dlt-original-offset", binary.BigEndian.AppendUint64(nil, offset)),
		header("kafka_dlt-original-timestamp", binary.BigEndian.AppendUint64(nil, 1767323045000)),
		header("kafka_dlt-original-timestamp-type", []byte("CreateTime")),
		header("kafka_dlt-original-consumer-group", []byte(group)),
	}}
}

func (f *fixture) springTopics() (source, dlt string) {
	source = f.topic + "_spring"
	f.createTopic(source, 3)
	f.createTopic(source+"-dlt", 2)
	return source, source + "-dlt"
}

func (f *fixture) endOffset(topic string, partition int32) int64 {
	ends, err := f.admin.ListEndOffsets(f.t.Context(), topic)
	require.NoError(f.t, err)
	return ends[topic][partition].Offset
}

func TestASpringDeadLetterTopic(t *testing.T) {
	f := newFixture(t)
	source, dlt := f.springTopics()
	f.produce(
		springLetter(source, "billing", 5, "java.io.IOException"),
		springLetter(source, "mail", 5, "java.io.IOException"),
		springLetter(source, "billing", 6, "java.lang.NullPointerException"),
		springLetter(source, "billing", 7, "java.io.IOException"),
		&kgo.Record{Topic: dlt, Value: []byte("stray")},
	)
	// A transactional Spring producer leaves aborted records, and markers at the topic's end.
	transactional := stacktest.Kafka(t, kgo.TransactionalID(source))
	require.NoError(t, transactional.BeginTransaction())
	require.NoError(t, transactional.ProduceSync(t.Context(), springLetter(source, "billing", 8, "java.io.IOException")).FirstErr())
	require.NoError(t, transactional.EndTransaction(t.Context(), kgo.TryAbort))

	assert.Regexp(t, `(?s)^2 dead letters .* java.io.IOException.*in all: 3 dead letters\n1 left out`, f.ctl(0, "dlt list --topic "+dlt).Stdout)
	f.assertJSON(0, `{"dead": 1}`, "dlt list -g mail --topic "+dlt)
	assert.Contains(t, f.ctl(0, "dlt show --topic "+dlt, source+"/1/6").Stdout, "Listener.java:12")
	assert.Contains(t, f.ctl(1, "dlt list --topic "+dlt+"x").Stderr, dlt+"x")

	assert.Contains(t, f.ctl(2, "dlt replay --topic "+dlt).Stderr, "go back to "+source+", where every group will see them")
	f.assertJSON(0, `{"dead": 3, "replayed": 0, "sources": ["`+source+`"]}`, "dlt replay --dry-run --topic "+dlt)
	assert.Zero(t, f.endOffset(source, 1))

	f.assertJSON(0, `{"replayed": 2}`, "dlt replay --yes --error IOException --topic "+dlt)
	f.assertJSON(0, `{"replayed": 1, "replayed_before": 3}`, "dlt replay --yes --topic "+dlt)
	f.assertJSON(0, `{"replayed": 0}`, "dlt replay --yes --topic "+dlt)
	f.assertJSON(0, `{"replayed": 1}`, "dlt replay --yes --again --topic "+dlt, "--id", source+"/1/7")

	require.EqualValues(t, 4, f.endOffset(source, 1))
	for i, r := range stacktest.Records(t, source, 4) {
		assert.Equal(t, []string{"42", "5767"[i : i+1]}, []string{string(r.Key), string(r.Value)})
		assert.Equal(t, []kgo.RecordHeader{
			{Key: "__TypeId__", Value: []byte("com.example.Paid")},
			{Key: record.HeaderInsertedAt, Value: []byte("2026-01-02T03:04:05.000000Z")},
		}, r.Headers)
	}
}

func TestAnInterruptedReplayGoesOnWhereItStopped(t *testing.T) {
	const total = 1200
	f := newFixture(t)
	source, dlt := f.springTopics()
	letters := make([]*kgo.Record, total)
	for i := range letters {
		letters[i] = springLetter(source, "billing", uint64(i), "java.io.IOException")
	}
	f.produce(letters...)

	specs, err := spec.Load(f.file)
	require.NoError(t, err)
	p, err := pipeline.Open(t.Context(), specs[0])
	require.NoError(t, err)
	defer p.Close()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	found, err := deadletter.Topic{Name: dlt, Pipeline: p}.Pick(ctx, deadletter.Selection{}, false)
	require.NoError(t, err)
	sent, err := found.Replay(ctx, func(int) { interrupt() })
	require.ErrorIs(t, err, context.Canceled)
	require.True(t, 0 < sent && sent < total, "sent %d", sent)

	f.assertJSON(0, fmt.Sprintf(`{"replayed": %d}`, total-sent), "dlt replay --yes --topic "+dlt)
	require.EqualValues(t, total, f.endOffset(source, 1))
	for i, r := range stacktest.Records(t, source, total) {
		require.Equal(t, fmt.Sprint(i), string(r.Value))
	}
}

func TestWhatCannotBeReplayedIsNotMarkedAsReplayed(t *testing.T) {
	f := newFixture(t)
	_, dlt := f.springTopics()
	tooBig := record.DeadLetter{Original: &kgo.Record{Topic: f.topic, Value: make([]byte, 5000)}}.Record(2048)
	noSuchPartition := springLetter(f.topic, "billing", 1, "java.io.IOException")
	tooBig.Topic, noSuchPartition.Topic = dlt, dlt
	f.produce(tooBig, noSuchPartition)

	assert.Contains(t, f.ctl(1, "dlt replay --yes --topic "+dlt).Stderr, "send to partition 1 of "+f.topic)
	f.assertJSON(0, `{"dead": 2, "incomplete": 1, "replayed_before": 0}`, "dlt list --topic "+dlt)
	assert.Zero(t, f.endOffset(f.topic, 0))
}
