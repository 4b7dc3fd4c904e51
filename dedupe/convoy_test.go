package dedupe_test

import (
	"context"
	"database/sql/driver"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/tracelog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/dedupe"
)

// crowd counts the calls that have begun and not ended. Only a convoy has more of them than the rig's three lanes.
type crowd struct {
	calls  atomic.Int64
	seen   atomic.Bool
	chosen atomic.Pointer[stepEvent]
}

func (c *crowd) watch(handle handler) handler {
	return func(ctx context.Context, tx dedupe.Tx, e stepEvent) error {
		defer c.calls.Add(-1)
		if c.calls.Add(1) > 10 {
			c.seen.Store(true)
			c.chosen.CompareAndSwap(nil, &e)
		}
		return handle(ctx, tx, e)
	}
}

// once runs odd for one event that came in the midst of a convoy, on all of its attempts, and apply for the others.
func (c *crowd) once(odd handler) handler {
	return c.watch(func(ctx context.Context, tx dedupe.Tx, e stepEvent) error {
		if chosen := c.chosen.Load(); chosen != nil && chosen.ID == e.ID {
			return odd(ctx, tx, e)
		}
		return apply(ctx, tx, e)
	})
}

func (r *rig) sendUntilConvoy(c *crowd) {
	r.await("a convoy", func() bool {
		r.send(r.events(200, 4)...)
		r.awaitEnd()
		return c.seen.Load()
	})
}

func oneAttempt(c *dedupe.Config) { c.Retry.Attempts = 1 }

func TestCallsOfOneExecShareRoundTripsAndGetTheirOwnResults(t *testing.T) {
	r := newRig(t)
	var c crowd
	var inHandler sync.Map
	r.start(c.watch(func(ctx context.Context, tx dedupe.Tx, e stepEvent) error {
		_, twice := inHandler.LoadOrStore(e.AggregateID, true)
		assert.False(t, twice, "two events of %s at once", e.AggregateID)
		defer inHandler.Delete(e.AggregateID)

		rows := e.Offset % 7
		tag, err := tx.Exec(ctx, `with effect as (insert into effects (key, n) values (@key, @n)) select from generate_series(1, @rows::int)`,
			pgx.NamedArgs{"key": e.AggregateID, "n": e.Payload.N, "rows": rows})
		if err == nil {
			assert.Equal(t, rows, tag.RowsAffected())
		}
		return err
	}))
	r.sendUntilConvoy(&c)
	r.requireOnceInOrder()
}

func TestAConvoyKeepsAKeysOrderAmongOtherHandlers(t *testing.T) {
	r := newRig(t)
	var c crowd
	consumer := r.consumer().handle(c.watch(apply))
	dedupe.Handle(consumer.Consumer, "Queued", applyQueued)
	dedupe.HandleBatch(consumer.Consumer, "Batched", func(ctx context.Context, tx dedupe.Tx, events []stepEvent) error {
		for _, e := range events {
			_ = applyQueued(ctx, tx, e)
		}
		return nil
	})
	consumer.run()
	r.await("a convoy", func() bool {
		events := r.events(101, 8)
		for i, event := range events {
			setHeader(event, "event_type", []string{"Step", "Queued", "Step", "Step", "Batched", "Step", "Queued"}[i%7])
		}
		r.send(events...)
		r.awaitEnd()
		return c.seen.Load()
	})
	r.requireOnceInOrder()
}

// secondRow draws the next seq of effects, so a statement of another call shows as a gap before it.
const secondRow = `insert into seconds values (nextval('effects_seq_seq'), $1)`

func TestACallThatDoesMoreIsNeverInterleavedOrCharged(t *testing.T) {
	// Each drops its error, so only the consumer can keep the statement from being lost.
	for name, second := range map[string]func(ctx context.Context, tx dedupe.Tx, key string){
		"Exec":  func(ctx context.Context, tx dedupe.Tx, key string) { _, _ = tx.Exec(ctx, secondRow, key) },
		"Queue": func(_ context.Context, tx dedupe.Tx, key string) { tx.Queue(secondRow, key) },
		"QueryRow": func(ctx context.Context, tx dedupe.Tx, key string) {
			_ = tx.QueryRow(ctx, secondRow+" returning seq", key).Scan(new(int64))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.exec(`create table seconds (seq bigint, key text)`)
			var c crowd
			r.start(c.once(func(ctx context.Context, tx dedupe.Tx, e stepEvent) error {
				defer second(ctx, tx, e.AggregateID)
				return apply(ctx, tx, e)
			}), oneAttempt)
			r.sendUntilConvoy(&c)
			r.requireOnceInOrder()

			chosen := c.chosen.Load()
			require.Equal(t, 1, r.count(`seconds`))
			assert.Equal(t, 1, r.count(`effects first, effects e, seconds s
				where first.key = $1 and first.n = $2 and e.xid = first.xid and e.seq >= first.seq and e.seq < s.seq`, chosen.AggregateID, chosen.Payload.N))
		})
	}
}

type panickingValue struct{}

func (panickingValue) Value() (driver.Value, error) { panic("no value") }

func TestAFailureInAConvoyIsItsEventsAlone(t *testing.T) {
	insert := func(value any) handler {
		return func(ctx context.Context, tx dedupe.Tx, e stepEvent) error {
			_, err := tx.Exec(ctx, `insert into effects (key, n) values ($1, 1 / $2::int)`, e.AggregateID, value)
			return err
		}
	}
	after := func(fail func() error) handler {
		return func(ctx context.Context, tx dedupe.Tx, e stepEvent) error {
			return errors.Join(apply(ctx, tx, e), fail())
		}
	}
	for want, odd := range map[string]handler{
		"division by zero": insert(0),
		"failed to encode": insert(struct{}{}),
		"panic: no value":  insert(panickingValue{}),
		"before":           func(context.Context, dedupe.Tx, stepEvent) error { return errors.New("before") },
		"after":            after(func() error { return errors.New("after") }),
		"panic: boom":      after(func() error { panic("boom") }),
		"Goexit":           after(func() error { runtime.Goexit(); return nil }),
		"must not end": func(ctx context.Context, tx dedupe.Tx, _ stepEvent) error {
			_, err := tx.Exec(ctx, `commit`, pgx.NamedArgs{"unused": 1})
			return err
		},
		"ignored its context": after(func() error { <-t.Context().Done(); return nil }),
	} {
		t.Run(want, func(t *testing.T) {
			r := newRig(t)
			var c crowd
			r.start(c.once(odd), oneAttempt, func(c *dedupe.Config) { c.HandlerTimeout = 3 * time.Second })
			r.sendUntilConvoy(&c)

			chosen := c.chosen.Load()
			r.requireOnceInOrder(chosen.AggregateID)
			assert.Len(t, r.effectsOf(chosen.AggregateID), chosen.Payload.N-1)
			assert.Equal(t, []string{chosen.ID}, column[string](r, `select event_id from dedupe.parked where state = 'dead'`))
			assert.Contains(t, column[string](r, `select error from dedupe.parked where state = 'dead'`)[0], want)
		})
	}
}

func TestAQueuedArgumentThatPanicsMakesADeadLetter(t *testing.T) {
	r := newRig(t)
	r.start(func(ctx context.Context, tx dedupe.Tx, e stepEvent) error {
		if e.AggregateID == "k7" {
			tx.Queue(insertEffect, e.AggregateID, panickingValue{})
		}
		return applyQueued(ctx, tx, e)
	}, oneAttempt)
	r.send(r.events(20, 1)...)
	r.requireOnceInOrder("k7")
	assert.Equal(t, []string{"k7 dead failed 1"}, r.parked())
}

func TestAHandlerThatHoldsALockAcrossItsExecGetsThrough(t *testing.T) {
	r := newRig(t)
	var c crowd
	var lock sync.Mutex
	r.start(c.watch(func(ctx context.Context, tx dedupe.Tx, e stepEvent) error {
		if c.seen.Load() {
			lock.Lock()
			defer lock.Unlock()
		}
		return apply(ctx, tx, e)
	}), func(c *dedupe.Config) { c.BatchTime, c.HandlerTimeout = time.Hour, time.Hour }) // so no timeout comes to its aid
	r.sendUntilConvoy(&c)
	r.requireOnceInOrder()
}

func TestAQueuedRollbackBehindAPreparedNameLosesNoEarlierEvent(t *testing.T) {
	r := newRig(t)
	pool := r.poolWith(func(c *pgxpool.Config) {
		c.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
			_, err := conn.Prepare(ctx, "undo", "rollback")
			return err
		}
	})
	r.send(r.events(20, 1)...)
	r.consumerOn(pool, oneAttempt).handle(func(ctx context.Context, tx dedupe.Tx, e stepEvent) error {
		if e.AggregateID == "k19" {
			tx.Queue("undo")
			return nil
		}
		return applyQueued(ctx, tx, e)
	}).run()
	r.requireOnceInOrder("k19")
	assert.Equal(t, []string{"k19 dead failed 1"}, r.parked())
}

func TestSomeHandlersNeverRunInConvoys(t *testing.T) {
	silent := tracelog.LoggerFunc(func(context.Context, tracelog.LogLevel, string, map[string]any) {})
	for name, c := range map[string]struct {
		pool func(*pgxpool.Config)
		work time.Duration
	}{
		"with one lane":            {pool: func(c *pgxpool.Config) { c.MaxConns = 2 }},
		"with a tracer":            {pool: func(c *pgxpool.Config) { c.ConnConfig.Tracer = &tracelog.TraceLog{Logger: silent} }},
		"with the simple protocol": {pool: func(c *pgxpool.Config) { c.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeSimpleProtocol }},
		"slow ones":                {pool: func(*pgxpool.Config) {}, work: time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			var calls crowd
			r.send(r.events(500, 10)...)
			r.consumerOn(r.poolWith(c.pool)).handle(calls.watch(func(ctx context.Context, tx dedupe.Tx, e stepEvent) error {
				time.Sleep(c.work)
				return apply(ctx, tx, e)
			})).run()
			r.requireOnceInOrder()
			assert.False(t, calls.seen.Load())
		})
	}
}
