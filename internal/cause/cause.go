// Package cause gives the events that a handler emits the same ids each time it runs. It is the
// one link between the consumer's transaction and outbox.Emit.
package cause

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/google/uuid"
)

// Tx is a handler's transaction, as Emit sees it.
type Tx interface {
	Queue(sql string, args ...any)
	// HandlerCall returns the call in progress: the same one until the handler returns, and a new
	// one whenever a handler is called, for a retry too.
	HandlerCall() *Call
}

// Event is an event that a handler was given.
type Event struct {
	ID          string
	Topic       string
	Traceparent string
}

// Call is one call of a handler. It is not safe for concurrent use, as its transaction is not.
type Call struct {
	Group string
	// Batch is set for a batch handler, however few events it was given.
	Batch  bool
	Events []Event

	byID    map[string]int // index in Events, or ambiguous
	emitted map[Effect]int
}

// Effect is a kind of event that one cause gives rise to.
type Effect struct {
	Cause                            Event
	Type, AggregateType, AggregateID string
}

const ambiguous = -1

// Find returns the event with that id. Outside a batch, "" is the handler's one event.
func (c *Call) Find(id string) (Event, error) {
	if id == "" {
		if c.Batch {
			return Event{}, errors.New("set Event.Cause to the id of the event that led to this one: " +
				"batches differ from run to run, and the new event's id must not")
		}
		return c.Events[0], nil
	}
	if c.byID == nil {
		c.byID = make(map[string]int, len(c.Events))
		for i, e := range c.Events {
			if _, taken := c.byID[e.ID]; taken {
				i = ambiguous
			}
			c.byID[e.ID] = i
		}
	}
	switch i, ok := c.byID[id]; {
	case !ok:
		return Event{}, fmt.Errorf("Event.Cause is %q, which is not the id of an event that this handler was given", id)
	case i == ambiguous: // the batch then fails, and is split
		return Event{}, fmt.Errorf("Event.Cause is %q, and events of two topics in this batch have that id", id)
	default:
		return c.Events[i], nil
	}
}

// NextID returns the id of the next event of that kind. Counting by kind keeps an id the same when
// a handler emits its other events in another order, or a later version of it emits more.
//
// The result is a stored format: changing it doubles effects downstream after a restore.
func (c *Call) NextID(effect Effect) uuid.UUID {
	if c.emitted == nil {
		c.emitted = make(map[Effect]int)
	}
	ordinal := c.emitted[effect]
	c.emitted[effect]++

	// Only a UUID is unique beyond its topic.
	scope, causeID := effect.Cause.Topic, effect.Cause.ID
	var parent uuid.UUID
	if id, err := uuid.Parse(causeID); err == nil && strings.EqualFold(id.String(), causeID) {
		parent, scope, causeID = id, "", strings.ToLower(causeID)
	}
	input := make([]byte, 0, 256)
	for _, part := range [...]string{c.Group, scope, causeID, effect.Type, effect.AggregateType, effect.AggregateID, strconv.Itoa(ordinal)} {
		input = strconv.AppendInt(input, int64(len(part)), 10)
		input = append(append(input, ':'), part...)
	}
	sum := sha256.Sum256(input)
	id := uuid.UUID(sum[:16])

	// Sharing the millisecond that begins a time-ordered cause keeps inserts at the end of an index,
	// hop after hop. The version is 8, because that is not the time at which this event was made.
	if version := parent.Version(); version == 7 || version == 8 {
		copy(id[:6], parent[:6])
	}
	id[6] = id[6]&0x0f | 8<<4
	id[8] = id[8]&0x3f | 0x80
	return id
}
