package dedupe

import (
	"crypto/sha256"
	"encoding/json"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/claims"
	"github.com/outbox/outbox/internal/consumer"
)

// Event is an event with its payload decoded.
type Event[T any] struct {
	Envelope
	Payload T
}

// Envelope is everything about an event but its payload. Do not change what its slices hold.
type Envelope struct {
	// ID is a UUID for our events, and may be any text for others.
	ID string
	// Type is the topic's name if the record states no type.
	Type          string
	AggregateType string
	// AggregateID is the record's key.
	AggregateID string
	// Version is that of the payload's schema, or 0 if the record states none.
	Version int
	// OccurredAt is the record's timestamp if it states no time.
	OccurredAt time.Time
	// Traceparent is the writer's. The handler's context has a span that continues it.
	Traceparent string
	// Metadata is a JSON object, or nil.
	Metadata json.RawMessage

	// Group is the consumer's.
	Group string
	// Topic, Partition and Offset are where this copy of the event was read, and SentAt is its timestamp there.
	Topic     string
	Partition int32
	Offset    int64
	SentAt    time.Time
	Headers   []kgo.RecordHeader
}

func envelopeOf(ev *consumer.Event) Envelope {
	r := ev.Record
	return Envelope{
		ID: ev.ID, Type: ev.Type, AggregateType: ev.AggregateType, AggregateID: ev.AggregateID, Version: ev.Version,
		OccurredAt: ev.OccurredAt, Traceparent: ev.Traceparent, Metadata: ev.Metadata,
		Group: ev.Group, Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, SentAt: r.Timestamp, Headers: r.Headers,
	}
}

// IdempotencyKey returns a UUID for a call to another system. It is the same for every copy, retry and replay of the event in
// this group, and differs for other events and groups. A handler that makes several calls adds a suffix for each.
func (e Envelope) IdempotencyKey() string {
	const version = 8
	return uuid.NewHash(sha256.New(), claims.ID(e.ID, e.Topic), []byte(e.Group), version).String()
}
