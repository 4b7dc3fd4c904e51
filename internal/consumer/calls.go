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
	lessons

	// Another goroutine reads these, if a handler does not return.
	returned atomic.Int64          // how many of events have been handled
	current  atomic.Pointer[Event] // the event being handled, if there is just one
}

// run starts no further handler after the given time. A zero time never comes.
func (c *calls) run(ctx context.Context, until time.Time) (f *fault) {
	defer c.tx.ended.Store(true)
	defer func() {
		if value := recover(); value != nil { // of an argument's encoder, whose statement was sent outside its call
			f = &fault{kind: failed, err: fmt.Errorf("panic: %v", value), stack: string(debug.Stack())}
		}
	}()
	c.tx.done = ctx.Done()
	for rest := c.events; len(rest) > 0; {
		n := c.companions(rest)
		if n > 1 && rest[0].convoyed {
			n, f = c.callInConvoy(ctx, rest[:n], until)
		} else {
			f = c.callDirectly(ctx, rest[:n])
		}
		if f != nil {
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

// companions returns how many of the first events go to one call of a batch handler, or into one convoy.
func (c *calls) companions(events []*Event) int {
	first, n := events[0], 1
	for n < len(events) && events[n].handler == first.handler &&
		(first.handler.Batch || first.convoyed && c.misjudged == nil && events[n].round == first.round && n < convoySize) {
		n++
	}
	return n
}

func (c *calls) callDirectly(ctx context.Context, events []*Event) *fault {
	tx, handler := c.tx, events[0].handler
	tx.events, tx.call, tx.used, tx.unfit = events, nil, false, false
	c.current.Store(tx.soleEvent())
	f := c.call(ctx, tx)
	if (tx.unfit || handler.Batch) && !slices.Contains(c.unfit, handler) {
		c.unfit = append(c.unfit, handler)
	}
	return f
}

func (c *calls) call(ctx context.Context, tx *Tx) (f *fault) {
	events := tx.events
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

// arrange orders items so that batch handlers and convoys get long runs of their events, while each key keeps its order. A
// key's items are adjacent when it is called.
func arrange(items []*item) {
	if !slices.ContainsFunc(items, func(it *item) bool { return it.Value.handler.Batch || it.Value.convoyed }) {
		return
	}
	first := items[0].Value.handler
	if first.Batch && !slices.ContainsFunc(items, func(it *item) bool { return it.Value.handler != first }) {
		return // they are one run already
	}
	for i, it := range items {
		ev := &it.Value
		if ev.round = 0; i > 0 && it.Key == items[i-1].Key {
			before := &items[i-1].Value
			if ev.round = before.round; ev.handler != before.handler || ev.convoyed {
				ev.round++
			}
		}
	}
	slices.SortStableFunc(items, func(a, b *item) int {
		if a.Value.round != b.Value.round || a.Value.handler == b.Value.handler {
			return a.Value.round - b.Value.round
		}
		return cmp.Compare(a.Value.handler.Type, b.Value.handler.Type)
	})
}
