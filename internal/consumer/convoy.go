package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A convoy is calls of one handler, for different keys, that share a round trip. They take turns: each runs up to its Exec,
// the statements are sent together, and then each runs to its end. If no call does more than that one Exec, the database
// sees what it would have seen of the calls one by one, and each call gets the same result. If one does, the batch is rolled
// back before any later call gets its result.
const (
	convoySize = 128
	// quickCall is the most time of its own, on average, that a call in a convoy takes. A slower one has little to gain, and
	// probably calls another system.
	quickCall = 250 * time.Microsecond
	// convoyPatience is how long calls wait for the next one's Exec. It may want something that they hold, such as a mutex.
	convoyPatience = 50 * time.Millisecond
)

var (
	errStrayed      = errors.New("a handler that had run one Exec for each event did something else")
	errConvoyHalted = fmt.Errorf("dedupe: the batch is being rolled back, and this event will run again: %w", context.Canceled)
)

// pause is why a convoy has stopped waiting for a call.
type pause uint8

const (
	ended pause = iota
	asking
	stalled
)

// seat is a call's place in a convoy. Its Tx has no connection.
type seat struct {
	tx       Tx
	paused   chan pause
	answered chan pgconn.CommandTag // closed instead if the convoy halts

	sql   string
	args  []any
	fault *fault
}

// allowsConvoys is false with one lane, whose handlers may count on running one at a time; with a tracer, which would not
// see each statement under its handler's context; and with the simple protocol, where an Exec may have several results.
func allowsConvoys(lanes int, config *pgx.ConnConfig) bool {
	return lanes > 1 && config.Tracer == nil && config.DefaultQueryExecMode != pgx.QueryExecModeSimpleProtocol
}

// shareable reports whether a statement runs the same in a pgx.Batch, under the batch's context, as in Exec.
func (tx *Tx) shareable(ctx context.Context, args []any) bool {
	if len(args) == 0 || ctx.Done() != tx.done { // with no arguments, Exec uses the simple protocol
		return false
	}
	switch first := args[0].(type) {
	case pgx.NamedArgs:
		return len(first) > 0 && len(args) == 1
	case pgx.QueryExecMode, pgx.QueryRewriter:
		return false
	}
	return true
}

func (s *seat) exec(sql string, args []any) (pgconn.CommandTag, error) {
	s.sql, s.args = sql, args
	s.paused <- asking
	tag, answered := <-s.answered
	if !answered {
		return tag, errConvoyHalted
	}
	return tag, nil
}

// callInConvoy returns how many of events it has handled, which is fewer than all if the time came or a call stalled.
func (c *calls) callInConvoy(ctx context.Context, events []*Event, until time.Time) (int, *fault) {
	// The queue must hold the convoy's statements alone, so that results and seats match.
	if c.tx.flush(ctx); c.tx.doom != nil {
		return 0, c.tx.doom
	}
	ctx, halt := context.WithCancel(ctx)
	seats := make([]seat, 0, len(events))
	var running sync.WaitGroup
	defer func() {
		halt()
		for i := range seats {
			close(seats[i].answered)
		}
		running.Wait() // or an event could run beside its next attempt
	}()

	var waiting []*seat
	patience := time.NewTimer(convoyPatience)
	defer patience.Stop()
	for i := range events {
		seats = append(seats, seat{paused: make(chan pause, 2), answered: make(chan pgconn.CommandTag, 1)})
		s := &seats[i]
		s.tx.seat, s.tx.events, s.tx.done = s, events[i:i+1], ctx.Done()
		running.Go(func() { c.ride(ctx, s) })

		patience.Reset(convoyPatience)
		state, f := c.await(ctx, s, patience.C)
		if state == stalled {
			if f := c.serve(ctx, waiting); f != nil {
				return 0, f
			}
			waiting = nil
			state, f = c.await(ctx, s, nil)
		}
		if f != nil {
			return 0, f
		}
		if state == asking {
			waiting = append(waiting, s)
		}
		if c.misjudged != nil || time.Until(until) <= 0 {
			break
		}
	}
	return len(seats), c.serve(ctx, waiting)
}

// serve sends the statements of the waiting calls, and lets each call end in turn.
func (c *calls) serve(ctx context.Context, waiting []*seat) *fault {
	for _, s := range waiting {
		c.tx.events = s.tx.events
		c.tx.Queue(s.sql, s.args...)
	}
	c.current.Store(nil)
	if c.tx.flush(ctx); c.tx.doom != nil {
		return c.tx.doom
	}
	for i, s := range waiting {
		s.answered <- c.tx.tags[i]
		if _, f := c.await(ctx, s, nil); f != nil {
			return f
		}
	}
	return nil
}

func (c *calls) ride(ctx context.Context, s *seat) {
	f := &fault{kind: failed, err: errGoexit, culprit: s.tx.events[0]}
	defer func() {
		s.tx.ended.Store(true)
		s.fault = f
		s.paused <- ended
	}()
	f = c.call(ctx, &s.tx)
}

// await waits until a call pauses, and notes when its handler should not have been in a convoy.
func (c *calls) await(ctx context.Context, s *seat, patience <-chan time.Time) (state pause, f *fault) {
	ev := s.tx.events[0]
	c.current.Store(ev)
	select {
	case state = <-s.paused:
		if state == ended {
			f = s.fault
		}
	case <-patience:
		state = stalled
	case <-ctx.Done():
		f = &fault{kind: failed, err: ctx.Err(), culprit: ev}
	}
	if state == stalled || f != nil && (f.kind == strayed || errors.Is(f.err, context.DeadlineExceeded)) {
		c.misjudged = ev.handler
	}
	return state, f
}

// lessons are what a batch's calls have shown of their handlers.
type lessons struct {
	quick     bool       // they waited for the database, and took little time of their own
	unfit     []*Handler // whose calls did not all fit a convoy
	misjudged *Handler   // whose call strayed or stalled in one
}

// learn updates the habits of a batch's handlers. It needs the session's lock.
func (b *batch) learn(f *fault) {
	if b.misjudged != nil {
		b.misjudged.habit.Lost()
	}
	for _, s := range b.steps {
		if s.outcome != Applied {
			continue
		}
		if h := s.Value.handler; f == nil && b.quick && !slices.Contains(b.unfit, h) {
			h.habit.Kept()
		} else {
			h.habit.Broken()
		}
	}
}
