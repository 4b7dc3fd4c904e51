package consumer

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/claims"
	"github.com/outbox/outbox/internal/consumer/schedule"
	"github.com/outbox/outbox/internal/record"
)

// Event is a record on its way through the engine. Handlers read its exported fields.
type Event struct {
	record.Envelope
	Record *kgo.Record
	Group  string

	claim   uuid.UUID
	handler *Handler // nil for an event that is ignored, or whose type has no handler
	ignored bool
	// convoyed lets it share a round trip in its present batch, with the handler's other events of the same round. Rounds
	// rise along a key's events, and no two convoyed ones of a key have the same.
	convoyed bool
	round    int

	partition *partition
	mark      schedule.Mark // of a fetched event
	row       *parkedRow    // of a stored one

	// verdict makes the event a dead letter, and spilled a held event, in its next batch.
	verdict *verdict
	spilled bool

	attempts     int // that failed
	waits        int // for locks, or for something unavailable
	waitingFor   error
	admittedAt   time.Time
	blockedSince time.Time
	ownsMemory   bool
	// lent is set once a timer, or a handler that did not return, may use the event at any time.
	lent bool
}

type item = schedule.Item[Event]

// spareItems saves a quarter of what an event would leave to the garbage collector.
var spareItems = sync.Pool{New: func() any { return new(item) }}

// recycle takes an item that has left the queue and its partition's window.
func recycle(it *item) {
	if !it.Value.lent {
		*it = item{}
		spareItems.Put(it)
	}
}

// parkedRow is where a stored event came from.
type parkedRow struct {
	seq     int64
	holdKey uuid.UUID // zero for NULL
	thread  uuid.UUID // the hold key, or else something unique to the row
}

// verdict is why an event is a dead letter.
type verdict struct {
	reason reason
	text   string
	stack  string
}

// reason is a value of parked.reason.
type reason string

const (
	reasonFailed      reason = "failed"
	reasonPermanent   reason = "permanent"
	reasonUndecodable reason = "undecodable"
	reasonNoHandler   reason = "no_handler"
	reasonTooOld      reason = "too_old"
	reasonCrashed     reason = "crashed"
)

func newVerdict(why reason, text, stack string) *verdict {
	return &verdict{reason: why, text: record.Excerpt(text, 8<<10), stack: record.Excerpt(stack, 16<<10)}
}

// read fills in ev from a record, and finds its handler.
func (e *Engine) read(r *kgo.Record, ev *Event) {
	envelope, err := e.config.Format.Parse(r)
	ev.Envelope, ev.Record, ev.Group = envelope, r, e.config.Group
	if ev.ID != "" {
		ev.claim = claims.ID(ev.ID, r.Topic)
	} else {
		// No id holds a NUL. The time tells a re-created topic's record from its predecessor.
		ev.claim = claims.ID(fmt.Sprint("\x00", r.Partition, r.Offset, r.Timestamp.UnixMilli()), r.Topic)
	}

	ev.handler, ev.ignored = e.route(ev.Type, ev.Untyped)
	switch {
	case ev.ignored:
	case err != nil:
		// It fails as if in a handler, so that a wrong Config.Format trips a breaker instead of draining the topic.
		ev.handler = &Handler{Type: unreadableType(r.Topic), Call: func(context.Context, *Tx, []*Event) error { return Undecodable(ev, err) }}
	case ev.handler == nil:
		ev.verdict = newVerdict(reasonNoHandler, fmt.Sprintf(
			"no handler for the type %.200q; it is replayed once an instance handles the type, or has it in Config.Ignore", ev.Type), "")
	}
}

// unreadableType stands for the type of a topic's records that cannot be parsed.
func unreadableType(topic string) string { return "(unreadable records of " + topic + ")" }

// route finds a type's handler. A record that states no type may be one that matters, so IgnoreOthers passes it over.
func (e *Engine) route(eventType string, untyped bool) (h *Handler, ignored bool) {
	if h := e.handlers[eventType]; h != nil {
		return h, false
	}
	if slices.Contains(e.config.Ignore, eventType) || e.config.IgnoreOthers && !untyped {
		return nil, true
	}
	return e.handlers[OtherTypes], false
}

// holdKey names the event's aggregate in the database, or is zero if it has none. It hashes the key as Kafka has it, so a
// change of Config.Format does not release what is held.
func (ev *Event) holdKey() uuid.UUID {
	if ev.row != nil {
		return ev.row.holdKey
	}
	if ev.Record.Key == nil {
		return uuid.Nil
	}
	var buffer [128]byte
	name := append(append(buffer[:0], ev.Record.Topic...), 0)
	name = append(append(name, ev.AggregateType...), 0)
	sum := sha256.Sum256(append(name, ev.Record.Key...))
	return uuid.UUID(sum[:16])
}

// size is about the memory that the event takes.
func (ev *Event) size() int {
	const structs, perHeader = 700, 56
	size := structs + 2*len(ev.Record.Key) + len(ev.Record.Value)
	for _, h := range ev.Record.Headers {
		size += perHeader + len(h.Value)
	}
	return size
}

// detach copies the record. A fetched one points into its whole fetch, which one waiting event must not keep alive.
func (ev *Event) detach(format record.Format) {
	r := *ev.Record
	r.Key, r.Value, r.Headers, r.Context = bytes.Clone(r.Key), bytes.Clone(r.Value), slices.Clone(r.Headers), nil
	for i := range r.Headers {
		r.Headers[i].Value = bytes.Clone(r.Headers[i].Value)
	}
	ev.Record, ev.ownsMemory = &r, true
	ev.Envelope, _ = format.Parse(&r) // the first parse's error is kept
}
