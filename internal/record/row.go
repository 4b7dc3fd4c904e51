// Package record is the wire format: how an outbox row becomes a Kafka record, how a record (ours
// or someone else's) is read as an event, and how a failed one is written to a dead-letter topic.
package record

import (
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"
)

// The headers of an event. Each has the name of the column that it carries.
const (
	HeaderID            = "id"
	HeaderEventType     = "event_type"
	HeaderAggregateType = "aggregate_type"
	HeaderVersion       = "version"
	HeaderOccurredAt    = "occurred_at"
	HeaderTraceparent   = "traceparent"
	HeaderMetadata      = "metadata"
)

// HeaderInsertedAt is on re-sent records only. Their timestamp is fresh, so this is how a consumer
// learns that the event may be older than the claims that it has pruned.
const HeaderInsertedAt = "outbox_inserted_at"

// Headers lists an event's headers in the order in which they are sent. Debezium's router adds the
// first by itself; the rest are its additional placements.
var Headers = [...]string{
	HeaderID, HeaderEventType, HeaderAggregateType, HeaderVersion, HeaderOccurredAt, HeaderTraceparent, HeaderMetadata,
}

// timeLayout is how Debezium prints a timestamptz.
const timeLayout = "2006-01-02T15:04:05.000000Z"

// Row is a row of the outbox table.
type Row struct {
	Seq           int64
	ID            string
	AggregateType string
	AggregateID   string
	EventType     string
	Payload       []byte // as PostgreSQL prints the jsonb, or the bytea's bytes
	Version       int32
	OccurredAt    time.Time
	Traceparent   *string
	Metadata      []byte // nil for NULL
	Topic         string
	CreatedAt     time.Time
}

// Columns is the select list that ScanRow reads.
const Columns = `seq, id::text, aggregate_type, aggregate_id, event_type, payload, version, occurred_at, traceparent, metadata, topic, created_at`

// ScanRow reads Columns, from a table with either kind of payload. It is a pgx.RowToFunc.
func ScanRow(row pgx.CollectableRow) (Row, error) {
	var r Row
	err := row.Scan(r.Fields()...)
	return r, err
}

// Fields returns where to scan Columns into.
func (r *Row) Fields() []any {
	return []any{
		&r.Seq, &r.ID, &r.AggregateType, &r.AggregateID, &r.EventType, &r.Payload,
		&r.Version, &r.OccurredAt, &r.Traceparent, &r.Metadata, &r.Topic, &r.CreatedAt,
	}
}

// Record returns the record that Debezium makes of the row, byte for byte. The producer sets the
// timestamp, and franz-go's default partitioner picks the partition that Java's does.
func (r Row) Record() *kgo.Record {
	var traceparent []byte // a NULL column is a header with a null value
	if r.Traceparent != nil {
		traceparent = []byte(*r.Traceparent)
	}
	values := [len(Headers)][]byte{
		[]byte(r.ID), []byte(r.EventType), []byte(r.AggregateType),
		strconv.AppendInt(nil, int64(r.Version), 10), formatTime(r.OccurredAt), traceparent, r.Metadata,
	}
	headers := make([]kgo.RecordHeader, len(Headers), len(Headers)+1)
	for i, name := range Headers {
		headers[i] = kgo.RecordHeader{Key: name, Value: values[i]}
	}
	value := r.Payload
	if value == nil {
		value = []byte{} // an empty payload is no tombstone
	}
	return &kgo.Record{Topic: r.Topic, Key: []byte(r.AggregateID), Value: value, Headers: headers}
}

// Resent returns the record for a row that may have been published before.
func (r Row) Resent() *kgo.Record {
	rec := r.Record()
	rec.Headers = append(rec.Headers, insertedAtHeader(r.CreatedAt))
	return rec
}

func insertedAtHeader(t time.Time) kgo.RecordHeader {
	return kgo.RecordHeader{Key: HeaderInsertedAt, Value: formatTime(t)}
}

func formatTime(t time.Time) []byte {
	return t.UTC().AppendFormat(make([]byte, 0, len(timeLayout)), timeLayout)
}

// Header returns the value of the record's last header of that name, or nil. The last one counts,
// as in Kafka's Java client.
func Header(r *kgo.Record, name string) []byte {
	for _, h := range slices.Backward(r.Headers) {
		if h.Key == name {
			return h.Value
		}
	}
	return nil
}
