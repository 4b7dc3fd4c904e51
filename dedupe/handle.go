package dedupe

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"reflect"

	gojson "github.com/goccy/go-json"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/outbox/outbox/internal/consumer"
)

// Tx is the transaction that holds an event's claim, and usually other events' too. The consumer commits it. It has the
// methods that sqlc's code for pgx needs, and is not for concurrent use or for use after the handler returns.
type Tx interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
	CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, source pgx.CopyFromSource) (int64, error)
	// Queue runs a statement whose result is not needed: before any later statement of the transaction, and in one round
	// trip with the others that are queued by then. If it fails, so does the event. The arguments are read when it is
	// sent, so do not change what they point to.
	Queue(sql string, args ...any)
}

// OtherTypes is the event type for a handler of every type that has no handler of its own and is not in Config.Ignore.
const OtherTypes = consumer.OtherTypes

// Handle registers the handler of an event type. A T of []byte or json.RawMessage gets the payload as it is; any other is
// decoded by Config.Unmarshal.
//
// It panics if the type has a handler or is ignored, or if the consumer is running.
func Handle[T any](c *Consumer, eventType string, handle func(ctx context.Context, tx Tx, e Event[T]) error) {
	decode := decoderOf[T](c)
	c.register(handle != nil, consumer.Handler{Type: eventType, Call: func(ctx context.Context, tx *consumer.Tx, events []*consumer.Event) error {
		var payload T
		if err := decode(events[0], &payload); err != nil {
			return err
		}
		return handle(ctx, tx, Event[T]{Envelope: envelopeOf(events[0]), Payload: payload})
	}})
}

// HandleBatch is [Handle] for set-based SQL. The slice is never empty, has no duplicates, and may have several events of one
// aggregate, in their order. UPDATE … FROM applies only one match to a row, so group the events first.
//
// After an error the handler gets smaller and smaller slices, until the event that fails is alone.
func HandleBatch[T any](c *Consumer, eventType string, handle func(ctx context.Context, tx Tx, events []Event[T]) error) {
	decode := decoderOf[T](c)
	c.register(handle != nil, consumer.Handler{Type: eventType, Batch: true, Call: func(ctx context.Context, tx *consumer.Tx, events []*consumer.Event) error {
		decoded := make([]Event[T], len(events))
		for i, ev := range events {
			decoded[i].Envelope = envelopeOf(ev)
			if err := decode(ev, &decoded[i].Payload); err != nil {
				return err
			}
		}
		return handle(ctx, tx, decoded)
	}})
}

func (c *Consumer) register(given bool, h consumer.Handler) {
	if !given {
		panic(fmt.Sprintf("dedupe: the handler of %q is nil", h.Type))
	}
	if err := c.engine().Register(h); err != nil {
		panic(fmt.Sprintf("dedupe: cannot handle %q: %v", h.Type, err))
	}
}

// unmarshalJSON is the default decoder. encoding/json takes nine times as long.
func unmarshalJSON(payload []byte, into any) error { return gojson.Unmarshal(payload, into) }

// decoderOf copies raw payloads, so that a handler that changes or keeps one harms no retry and no dead letter.
func decoderOf[T any](c *Consumer) func(ev *consumer.Event, payload *T) error {
	unmarshal := c.engine().Unmarshal()
	if unmarshal == nil {
		unmarshal = unmarshalJSON
	}
	payloadType := reflect.TypeFor[T]()
	return func(ev *consumer.Event, payload *T) error {
		var into any = payload
		switch raw := into.(type) {
		case *[]byte:
			*raw = bytes.Clone(ev.Payload)
			return nil
		case *json.RawMessage:
			*raw = bytes.Clone(ev.Payload)
			return nil
		}
		if payloadType.Kind() == reflect.Pointer {
			into = reflect.New(payloadType.Elem()).Interface()
			reflect.ValueOf(payload).Elem().Set(reflect.ValueOf(into))
		}
		if err := unmarshal(ev.Payload, into); err != nil {
			return consumer.Undecodable(ev, fmt.Errorf("decode the payload as %s: %w", payloadType, err))
		}
		return nil
	}
}

// Permanent marks a handler's error as one that no retry would cure: the event is a dead letter at once. Nil stays nil.
func Permanent(err error) error { return consumer.Permanent(err) }

// Unavailable marks a handler's error as no fault of the event, as when a service that it calls is down. The event is tried
// again without limit, up to 5 s apart, and its aggregate's later events wait. Nil stays nil.
func Unavailable(err error) error { return consumer.Unavailable(err) }
