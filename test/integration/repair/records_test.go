package repair_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/deliverytest"
	"github.com/outbox/outbox/internal/record"
	"github.com/outbox/outbox/internal/stacktest"
)

// wire is what a consumer can see of a record, but for its offset and time. A null differs from an empty value.
type wire struct {
	Partition  int32
	Key, Value []byte
	Headers    []kgo.RecordHeader
}

// awaitCopies returns the first copies of each of the events, once all have n.
func awaitCopies(t *testing.T, o *deliverytest.Outbox, events, n int) (copies map[string][]wire) {
	t.Helper()
	stacktest.Eventually(t, fmt.Sprintf("%d copies of each event", n), func() bool {
		copies = map[string][]wire{}
		records := o.Records(o.Topic)
		for _, r := range records {
			copies[deliverytest.ID(r)] = append(copies[deliverytest.ID(r)], wire{r.Partition, r.Key, r.Value, r.Headers})
		}
		return len(records) >= n*events
	})
	require.Len(t, copies, events)
	return copies
}

func requireResentCopy(t *testing.T, debeziums, resent wire) {
	t.Helper()
	last := len(resent.Headers) - 1
	require.Equal(t, record.HeaderInsertedAt, resent.Headers[last].Key)
	resent.Headers = resent.Headers[:last]
	assert.Equal(t, debeziums, resent)
}

// sendThreeWays has each row published by Debezium, republish and the polling relay, and returns Debezium's records.
func sendThreeWays(t *testing.T, o *deliverytest.Outbox) map[string]wire {
	t.Helper()
	events := deliverytest.Value[int](o, `select count(*) from outbox.events`)
	awaitCopies(t, o, events, 1)
	assert.Contains(t, o.Must("republish", "--all", "--yes").Stdout, fmt.Sprintf("sent %d events", events))
	o.Exec(`update outbox.relay set published = '{}'; update outbox.pipeline set relay = 'polling'`)
	o.StartRelay()

	debeziums := map[string]wire{}
	for id, copies := range awaitCopies(t, o, events, 3) {
		require.Len(t, copies, 3)
		requireResentCopy(t, copies[0], copies[1])
		assert.Equal(t, copies[0], copies[2])
		debeziums[id] = copies[0]
	}
	return debeziums
}

func pick[T any](choices []T, i int) T { return choices[i%len(choices)] }

func TestGoAndDebeziumMakeTheSameRecords(t *testing.T) {
	t.Parallel()
	o := deliverytest.Debezium(t, "routes: {order: {partitions: 7}}")
	keys := []string{"42", "007", " padded ", "Zürich", "東京", "🙂", "tab\tline\n", `"quoted"`, "null", strings.Repeat("k", 3000), `back\slash`}
	payloads := []string{
		`{}`, `null`, `[]`, `"text"`, `""`, `1.50`, `true`, `{"z": 1, "a": null, "empty": [], "nested": {"b": [1, 2.5, "x"]}}`,
		`{"big": 123456789012345678901234567890, "small": 0.00000000000000000000001, "e": 1e40}`,
		`{"text": "é東🙂 \u2028 \" \\ \n \u0001 \u007f \ufeff"}`, `"__debezium_unavailable_value"`,
		`{"toasted": "` + strings.Repeat("compressible ", 5000) + `"}`, `{"schema": {"type": "string"}, "payload": "x"}`,
	}
	times := []string{
		"2026-01-02 03:04:05+00", "2026-06-30 23:59:59.999999+05:30", "2026-03-08 02:30:00.1-08", "1970-01-01 00:00:00+00",
		"1969-12-31 23:59:59.000001+00", "1890-05-05 12:00:00.12+00", "1582-10-10 00:00:00+00", "1500-02-28 01:02:03.000456+00",
		"0001-01-01 00:00:00+00", "0099-12-31 10:00:00+00", "2262-04-12 00:00:00+00", "9999-12-31 23:59:59.999999+00",
	}
	types := []string{"OrderCreated", "1.0", "{\"a\": 1}", "Größe geändert", "true"}
	versions := []int32{1, 0, -7, 2147483647}
	parents := []*string{nil, new(""), new("00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")}
	metadata := []*string{nil, new(`{}`), new(`{"tenant": "ü", "n": 1.10}`), nil, new(`{"a": null}`), nil, new(`{"x": ["\""]}`)}
	for i := range 130 {
		o.Exec(`insert into outbox.events (id, aggregate_type, aggregate_id, event_type, payload, version, occurred_at, traceparent, metadata)
			values (case when $8 then gen_random_uuid() end, 'order', $1, $2, $3::text::jsonb, $4, $5::text::timestamptz, $6, $7::text::jsonb)`,
			pick(keys, i)+strings.Repeat("+", i/len(keys)), pick(types, i), pick(payloads, i), pick(versions, i), pick(times, i),
			pick(parents, i), pick(metadata, i), i%2 == 0)
	}

	partitions := map[int32]bool{}
	for _, w := range sendThreeWays(t, o) {
		partitions[w.Partition] = true
	}
	assert.Len(t, partitions, 7)
}

func TestBytesGoThroughBothRelaysUnchanged(t *testing.T) {
	t.Parallel()
	o := deliverytest.Debezium(t, "database: {payload: bytes}")
	everyByte, noise := make([]byte, 256), make([]byte, 999_000)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	protobuf, avro := []byte{0x08, 0x96, 0x01, 0x12, 0x02, 0xff, 0xfe}, []byte{0, 0, 0, 0, 7, 0x06, 'f', 'o', 'o'}

	want := map[string][]byte{}
	for _, payload := range [][]byte{{}, {0}, everyByte, protobuf, avro, []byte(`\x00`), []byte(`{"b":1,  "a":2}`), noise} {
		want[deliverytest.Value[string](o, `insert into outbox.events (aggregate_type, aggregate_id, event_type, payload)
			values ('order', '1', 'Binary', $1) returning id::text`, payload)] = payload
	}
	for id, w := range sendThreeWays(t, o) {
		assert.True(t, slices.Equal(want[id], w.Value) && w.Value != nil, "a payload of %d bytes arrived as %d", len(want[id]), len(w.Value))
	}
}

func TestRepublishNeedsToBeToldWhichRows(t *testing.T) {
	t.Parallel()
	o := deliverytest.Polling(t)
	o.Fill(6, 3)
	o.Send()
	for message, args := range map[string][]string{
		"say which rows":          {"--yes"},
		"either --all":            {"--all", "--key", "1", "--yes"},
		"takes an aggregate type": {"--route", o.Topic, "--yes"},
		"must be before --until":  {"--since", "1h", "--until", "2h", "--yes"},
		"pass --yes to go ahead":  {"--all"},
		"with its zone":           {"--since", "yesterday"},
	} {
		ran := o.Ctl(append([]string{"republish"}, args...)...)
		assert.Equal(t, 2, ran.Status, message)
		assert.Contains(t, ran.Stderr, message)
	}
	assert.Equal(t, "would send 2 events: 2 for "+o.Topic+"\n", o.Must("republish", "--key", "bulk-1", "--since", "1h", "--dry-run").Stdout)
	assert.Len(t, o.Records(o.Topic), 6)
}
