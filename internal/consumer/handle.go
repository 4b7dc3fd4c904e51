package consumer

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// handle runs the handlers of the events that triage chose, within the batch's time.
func (b *batch) handle(ctx context.Context, pooled *pgxpool.Conn) *fault {
	due := make([]*item, 0, len(b.steps))
	for _, s := range b.steps {
		if s.outcome == Applied {
			due = append(due, s.item)
		}
	}
	if len(due) == 0 {
		return nil
	}
	arrange(due)
	calls := &calls{tx: &Tx{conn: b.conn}, telemetry: b.telemetry, events: make([]*Event, len(due))}
	for i, it := range due {
		calls.events[i] = &it.Value
	}

	started := time.Now()
	handlerCtx, cancel := context.WithTimeout(ctx, b.handlerTimeout())
	defer cancel()
	f, abandoned := calls.supervise(handlerCtx, started.Add(b.config.BatchTime))
	// A batch of any size pays one round trip. Were that the events' work, a slow database would get them one by one.
	b.work, b.handled = max(0, time.Since(started)-b.roundTrip), int(calls.returned.Load())
	if b.abandoned = abandoned; abandoned {
		abandon(ctx, pooled)
	} else {
		b.lessons = calls.lessons
		b.quick = calls.tx.waited > 0 && time.Since(started)-calls.tx.waited < time.Duration(b.handled)*quickCall
	}
	if f == nil {
		b.cutShort(calls.events[b.handled:])
		return nil
	}
	if !abandoned && b.conn.PgConn().TxStatus() == statusIdle {
		// As by a prepared statement's name, or a query rewriter.
		b.config.Logger.Error("a handler ended its batch's transaction, and other events may be lost", calls.tx.events[0].logAttrs()...)
	}
	if handlerCtx.Err() != nil {
		return b.timedOut(ctx, f)
	}
	return f
}

// abandon rolls back with the only two calls that are safe while a handler uses the connection, and lets the pool replace it.
func abandon(ctx context.Context, pooled *pgxpool.Conn) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abandonAfter)
	defer cancel()
	conn := pooled.Hijack().PgConn()
	_ = conn.CancelRequest(ctx) // a statement that is running would keep its locks
	_ = conn.Conn().Close()
}

// timedOut does not blame a handler for waiting on a database that has stopped answering.
func (b *batch) timedOut(ctx context.Context, f *fault) *fault {
	if len(b.items) == 1 {
		ctx, cancel := context.WithTimeout(ctx, serverTimeout)
		defer cancel()
		if err := b.pool.Ping(ctx); err != nil {
			return ownFault(err)
		}
	}
	if f.kind == failed {
		f.err = fmt.Errorf("the handler did not finish in %s: %w", b.handlerTimeout(), f.err)
	}
	return f
}

// cutShort leaves for a later batch the events that there was no time for, and whatever was to be parked behind them.
func (b *batch) cutShort(left []*Event) {
	if len(left) == 0 {
		return
	}
	isLeft := make(map[*Event]bool, len(left))
	for _, ev := range left {
		isLeft[ev] = true
	}
	for i := range b.steps {
		if s := &b.steps[i]; isLeft[&s.Value] || s.outcome == held || s.outcome == dead {
			s.outcome = unfinished
		}
	}
}
