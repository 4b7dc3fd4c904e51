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
)

var (
	errStrayed      = errors.New("a handler that had run one Exec for each event did something else")
	errConvoyHalted = fmt.Errorf("dedupe: the batch is being rolled back, and this event will run again: %w", context.Canceled)
)

// seat is a call's place in a convoy. Its Tx has no connection.
type seat struct {
	tx Tx
	// paused gets true when the call has given its statement, and false when it has ended.
	paused   chan bool
	answered chan pgconn.CommandTag // closed instead if the convoy halts

	sql   string
	args  []any
	fault *fault
}

// shareable reports whether a statement runs the same in a pgx.Batch, under the batch's context, as in Exec.
func (tx *Tx) shareable(ctx context.Context, args []any) bool {
	if len(args) == 0 || ctx.Done() != tx.done { // with no arguments it may be several statements
		return false
	}
	switch args[0].(type) {
	case pgx.NamedArgs:
		return len(args) == 1
	case pgx.QueryExecMode, pgx.QueryRewriter:
		return false
	}
	return true
}

func (s *seat) exec(sql string, args []any) (pgconn.CommandTag, error) {
	s.sql, s.args = sql, args
	s.paused <- true
	tag, answered := <-s.answered
	if !answered {
		return tag, errConvoyHalted
	}
	return tag, nil
}

// callInConvoy returns how many of events it has handled, which is fewer than all if the time came.
func (c *calls) callInConvoy(ctx context.Context, events []*Event, until time.Time) (int, *fault) {
	// A convoy needs its own queue, so that results and seats match.
	if c.tx.flush(ctx); c.tx.doom != nil {
		return 0, c.tx.doom
	}
	ctx, halt := context.WithCancel(ctx)
	seats := make([]seat, len(events))
	var waiting []*seat
	var running sync.WaitGroup
	defer func() {
		halt()
		for i := range seats {
			if answered := seats[i].answered; answered != nil {
				close(answered)
			}
		}
		running.Wait() // or an event could run beside its next attempt
	}()

	begun := 0
	for ; begun < len(events) && (begun == 0 || time.Until(until) > 0); begun++ {
		s := &seats[begun]
		s.tx.seat, s.tx.events, s.tx.done = s, events[begun:begun+1], ctx.Done()
		s.paused, s.answered = make(chan bool, 2), make(chan pgconn.CommandTag, 1)
		running.Go(func() { c.ride(ctx, s) })
		if asks, f := c.await(ctx, s); f != nil {
			return 0, f
		} else if asks {
			waiting = append(waiting, s)
			c.tx.events = s.tx.events
			c.tx.Queue(s.sql, s.args...)
		}
	}

	c.current.Store(nil)
	if c.tx.flush(ctx); c.tx.doom != nil {
		return 0, c.tx.doom
	}
	for i, s := range waiting {
		s.answered <- c.tx.tags[i]
		if _, f := c.await(ctx, s); f != nil {
			return 0, f
		}
	}
	return begun, nil
}

func (c *calls) ride(ctx context.Context, s *seat) {
	f := &fault{kind: failed, err: errGoexit, culprit: s.tx.events[0]}
	defer func() {
		s.tx.ended.Store(true)
		s.fault = f
		s.paused <- false
	}()
	f = c.call(ctx, &s.tx)
}

// await waits until a call asks for its statement to be run, or ends.
func (c *calls) await(ctx context.Context, s *seat) (asks bool, f *fault) {
	ev := s.tx.events[0]
	c.current.Store(ev)
	select {
	case asks := <-s.paused:
		if asks {
			return true, nil
		}
		return false, s.fault
	case <-ctx.Done():
		f := &fault{kind: failed, err: ctx.Err(), culprit: ev}
		if errors.Is(f.err, context.DeadlineExceeded) {
			f.misjudged = ev.handler // it may want a lock that an earlier call holds across its Exec
		}
		return false, f
	}
}

// learn updates the habits of a batch's handlers. It needs the session's lock.
func (b *batch) learn(f *fault) {
	if f != nil && f.misjudged != nil {
		f.misjudged.habit.Lost()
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
