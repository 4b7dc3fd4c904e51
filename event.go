package outbox

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"go.opentelemetry.io/otel/propagation"

	"github.com/outbox/outbox/internal/cause"
	"github.com/outbox/outbox/internal/payload"
)

// Event is something that happened to an aggregate. The first four fields are required.
type Event struct {
	// AggregateType chooses the topic. It must be a route in outbox.yaml.
	AggregateType string
	// AggregateID is the Kafka key. Events that share it keep their order.
	AggregateID string
	// Type chooses the consumer's handler.
	Type string
	// Payload is stored as it is when it is a []byte or a json.RawMessage. Anything else, a string
	// too, is encoded as JSON. Bytes that are not JSON need "payload: bytes" in outbox.yaml.
	Payload any

	// ID is a UUID. By default it is a new time-ordered one or, inside a handler, derived from the cause.
	ID string
	// Version is that of the payload's schema. Zero means 1.
	Version int32
	// OccurredAt is kept to the microsecond. Zero means the start of the transaction.
	OccurredAt time.Time
	// Metadata travels in a header: a correlation id, say, or a tenant. It is encoded as Payload is,
	// and must be a JSON object. Nil means none.
	Metadata any
	// Cause is the id of the event, among those that a handler was given, that led to this one.
	// A batch handler must set it, and should emit the same events for a cause whatever else is in
	// the batch. Other handlers may leave it empty, and code outside a handler must.
	Cause string
}

// row is an event as the INSERT takes it. An empty string stands for the column's default.
type row struct {
	id, aggregateType, aggregateID, eventType string
	payload                                   []byte
	version                                   int32
	occurredAt, traceparent, metadata         string
	derived                                   bool // the id was, so a row that has it is this same event
}

// newRows checks and encodes the events. call is nil outside a handler.
func newRows(ctx context.Context, events []Event, call *cause.Call) ([]row, error) {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)

	rows := make([]row, len(events))
	for i, e := range events {
		var err error
		if rows[i], err = e.encode(carrier.Get("traceparent")); err == nil {
			err = rows[i].identify(e, call)
		}
		if err != nil {
			return nil, fmt.Errorf("outbox: event %d of %d (%.100q): %w", i+1, len(events), e.Type, err)
		}
	}
	return rows, nil
}

func (e Event) encode(traceparent string) (row, error) {
	r := row{
		aggregateType: e.AggregateType, aggregateID: e.AggregateID, eventType: e.Type,
		version: cmp.Or(e.Version, 1), traceparent: traceparent,
	}
	// The table refuses these too, but would take the caller's transaction down with them.
	if e.AggregateType == "" || e.AggregateID == "" || e.Type == "" {
		return r, errors.New("set AggregateType, AggregateID and Type: they route, order and name the event")
	}
	if e.Payload == nil {
		return r, errors.New("the Payload is nil; for an event that has no data, give struct{}{}")
	}

	var err error
	if r.payload, err = payload.Encode(e.Payload); err != nil {
		return r, fmt.Errorf("encode Payload: %w", err)
	}
	if r.metadata, err = encodeMetadata(e.Metadata); err != nil {
		return r, fmt.Errorf("encode Metadata: %w", err)
	}
	if t := e.OccurredAt.UTC(); !t.IsZero() {
		if t.Year() < 1 || t.Year() > 9999 {
			return r, fmt.Errorf("OccurredAt is in the year %d, which RFC 3339 cannot hold", t.Year())
		}
		r.occurredAt = t.Truncate(time.Microsecond).Format(time.RFC3339Nano)
	}
	return r, nil
}

func (r *row) identify(e Event, call *cause.Call) (err error) {
	var id uuid.UUID
	var parent cause.Event
	if call != nil {
		if parent, err = call.Find(e.Cause); err != nil {
			return err
		}
		// A batch's span belongs to no one event's trace.
		if parent.Traceparent != "" && (call.Batch || r.traceparent == "") {
			r.traceparent = parent.Traceparent
		}
	} else if e.Cause != "" {
		return errors.New("a Cause is set, but the transaction is not a dedupe handler's; to choose the id yourself, set ID")
	}

	switch {
	case e.ID != "":
		if id, err = uuid.Parse(e.ID); err != nil {
			return fmt.Errorf("ID %.100q is not a UUID: %w", e.ID, err)
		}
	case call != nil:
		id = call.NextID(cause.Effect{Cause: parent, Type: e.Type, AggregateType: e.AggregateType, AggregateID: e.AggregateID})
		r.derived = true
	default:
		id, err = uuid.NewV7()
	}
	r.id = id.String()
	return err
}

func encodeMetadata(metadata any) (string, error) {
	if metadata == nil {
		return "", nil
	}
	encoded, err := payload.Encode(metadata)
	if encoded = bytes.TrimSpace(encoded); err != nil || len(encoded) == 0 || string(encoded) == "null" {
		return "", err
	}
	if encoded[0] != '{' || !json.Valid(encoded) {
		return "", errors.New("it is not a JSON object; give a map or a struct")
	}
	return string(encoded), nil
}
