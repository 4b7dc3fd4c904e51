package record

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

const orderID = "0199c1f2-7b3a-7c55-8e11-3a5f0c9d2b41"

var (
	occurred = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	inserted = occurred.Add(time.Second)
	sent     = occurred.Add(time.Hour)
)

func orderRow() Row {
	return Row{
		ID: orderID, AggregateType: "order", AggregateID: "42", EventType: "OrderCreated", Payload: []byte(`{"sku": "A-1"}`),
		Version: 2, OccurredAt: occurred.In(time.FixedZone("", 7200)), Topic: "orders", CreatedAt: inserted,
	}
}

// headers takes names and values in turn.
func headers(pairs ...string) []kgo.RecordHeader {
	var all []kgo.RecordHeader
	for i := 0; i < len(pairs); i += 2 {
		all = append(all, kgo.RecordHeader{Key: pairs[i], Value: []byte(pairs[i+1])})
	}
	return all
}

func TestRowBecomesDebeziumsRecord(t *testing.T) {
	want := &kgo.Record{Topic: "orders", Key: []byte("42"), Value: []byte(`{"sku": "A-1"}`), Headers: append(
		headers("id", orderID, "event_type", "OrderCreated", "aggregate_type", "order", "version", "2", "occurred_at", "2026-01-02T03:04:05.000000Z"),
		kgo.RecordHeader{Key: "traceparent"}, kgo.RecordHeader{Key: "metadata"},
	)}
	assert.Equal(t, want, orderRow().Record())

	want.Headers = append(want.Headers, headers("outbox_inserted_at", "2026-01-02T03:04:06.000000Z")...)
	assert.Equal(t, want, orderRow().Resent())
}

func TestEmptyIsNotNull(t *testing.T) {
	row := orderRow()
	row.Payload, row.Traceparent = nil, new("")
	r := row.Record()
	assert.Equal(t, []byte{}, r.Value)
	assert.Equal(t, []byte{}, Header(r, HeaderTraceparent))
}

func TestParseReadsARowBack(t *testing.T) {
	row := orderRow()
	row.Traceparent, row.Metadata = new("00-trace"), []byte(`{"tenant": 7}`)
	want := Envelope{
		ID: orderID, Type: "OrderCreated", AggregateType: "order", AggregateID: "42", Version: 2, OccurredAt: occurred,
		Traceparent: "00-trace", Metadata: row.Metadata, Payload: row.Payload,
	}
	for insertedAt, r := range map[time.Time]*kgo.Record{sent: row.Record(), inserted: row.Resent()} {
		r.Timestamp, want.InsertedAt = sent, insertedAt
		got, err := Format{}.Parse(r)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestOurRecordsIgnoreTheFormat(t *testing.T) {
	for _, payload := range []string{`"a string"`, `{"schema":1,"payload":2}`} {
		for _, f := range []Format{{}, {Key: WithSchema, Value: WithSchema, IDField: "x", PayloadField: "y"}} {
			row := orderRow()
			row.Payload = []byte(payload)
			e, err := f.Parse(row.Record())
			require.NoError(t, err)
			assert.Equal(t, []string{orderID, "42", payload}, []string{e.ID, e.AggregateID, string(e.Payload)})
		}
	}
}

func TestParsingOurRecordAllocatesOnce(t *testing.T) {
	r := orderRow().Resent()
	assert.LessOrEqual(t, testing.AllocsPerRun(100, func() { _, _ = Format{}.Parse(r) }), 1.0)
}

func BenchmarkParse(b *testing.B) {
	r := orderRow().Record()
	for b.Loop() {
		if _, err := (Format{}).Parse(r); err != nil {
			b.Fatal(err)
		}
	}
}
