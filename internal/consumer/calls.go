package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"
)

// calls runs handlers on a batch's events, and sends what they queued.
type calls struct {
	tx        *Tx
	telemetry *telemetry
	events    []*Event

	// Another goroutine reads these, if a handler does not return.
	returned atomic.Int64          // how many of events have been handled
	current  atomic.Pointer[Event] // the event being handled, if there is just one
}

// run starts no further handler after the given time. A zero time never comes.
func (c *calls) run(ctx context.Context, until time.Time) *fault {
	defer c.tx.ended.Store(true)
	for rest := c.events; len(rest) > 0; {
		n := 1
		for rest[0].handler.Batch && n < len(rest) && rest[n].handler == rest[0].handler {
			n++
		}
		if f := c.call(ctx, rest[:n]); f != nil {
			return f
		}
		c.returned.Add(int64(n))
		if rest = rest[n:]; !until.IsZero() && time.Until(until) <= 0 {
			break
		}
	}
	c.current.Store(nil)
	c.tx.flush(ctx)
	return c.tx.doom
}

func (c *calls) call(ctx context.Context, events []*Event) (f *fault) {
	tx := c.tx
	tx.events, tx.call = events, nil
	c.current.Store(tx.soleEvent())
	handlerCtx, span := c.telemetry.startSpan(ctx, events)
	defer func() {
		if value := recover(); value != nil {
			f = tx.judge(fmt.Errorf("panic: %v", value))
			f.stack = string(debug.Stack())
		}
		endSpan(span, f)
	}()
	err := events[0].handler.Call(handlerCtx, tx, events)
	return tx.judge(cmp.Or(err, ctx.Err()))
}

// abandonAfter is how long a handler has to notice that its context has ended.
const abandonAfter = time.Second

var errGoexit = errors.New("the handler called runtime.Goexit")

// supervise runs the calls on a goroutine of their own, and gives that up if it outlives ctx. The goroutine may then still
// use the connection.
func (c *calls) supervise(ctx context.Context, until time.Time) (f *fault, abandoned bool) {
	result := make(chan *fault, 1)
	go func() {
		f := &fault{kind: failed, err: errGoexit}
		defer func() { result <- f }()
		f = c.run(ctx, until)
	}()
	select {
	case f := <-result:
		return f, false
	case <-ctx.Done():
	}
	select {
	case f := <-result:
		return f, false
	case <-time.After(abandonAfter):
		c.tx.ended.Store(true)
		return &fault{kind: failed, err: errors.New("it ignored its context, and is still running"), culprit: c.current.Load()}, true
	}
}

// arrange orders items so that batch handlers get long runs of their events, while each key keeps its order. A key's items
// are adjacent when it is called.
func arrange(items []*item) {
	if !slices.ContainsFunc(items, func(it *item) bool { return it.Value.handler.Batch }) ||
		!slices.ContainsFunc(items, func(it *item) bool { return it.Value.handler != items[0].Value.handler }) {
		return
	}
	// An item's round is how often the handler has changed among its key's items so far.
	rounds := make(map[*item]int, len(items))
	for i := 1; i < len(items); i++ {
		if it, before := items[i], items[i-1]; it.Key == before.Key {
			if rounds[it] = rounds[before]; it.Value.handler != before.Value.handler {
				rounds[it]++
			}
		}
	}
	slices.SortStableFunc(items, func(a, b *item) int {
		return cmp.Or(cmp.Compare(rounds[a], rounds[b]), cmp.Compare(a.Value.handler.Type, b.Value.handler.Type))
	})
}
