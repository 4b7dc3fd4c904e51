package deliverytest

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/outbox/outbox/internal/stacktest"
)

const writerCount, hotAggregates = 3, 8

// Writers insert events as services do, until they are stopped.
type Writers struct {
	Stop func()

	outbox  *Outbox
	commits atomic.Int64
}

// StartWriters starts transactions that overlap, hold one to three events, and sometimes roll back or commit late.
// Each locks its aggregate, whose counter goes into the payload as n. They carry on through a failure of the server.
func (o *Outbox) StartWriters() *Writers {
	o.t.Helper()
	o.Exec(`create table if not exists aggregates (id text primary key, n bigint not null)`)
	pool := stacktest.Pool(o.t, o.DatabaseURL)
	w := &Writers{outbox: o}
	w.Stop = o.background(func(ctx context.Context) {
		var running sync.WaitGroup
		for i := range uint64(writerCount) {
			random := rand.New(rand.NewPCG(i, i))
			running.Go(func() {
				for ctx.Err() == nil {
					// A commit that was cancelled could still land after Stop has returned.
					ctx := context.WithoutCancel(ctx)
					if pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error { return write(ctx, tx, random) }) == nil {
						w.commits.Add(1)
					}
					time.Sleep(20 * time.Millisecond)
				}
			})
		}
		running.Wait()
	})
	w.Await(20)
	return w
}

func write(ctx context.Context, tx pgx.Tx, random *rand.Rand) error {
	id := "hot-" + strconv.Itoa(random.IntN(hotAggregates))
	for range 1 + random.IntN(3) {
		_, err := tx.Exec(ctx, `with locked as (
				insert into aggregates as a values ($1, 1) on conflict (id) do update set n = a.n + 1 returning n)
			insert into outbox.events (aggregate_type, aggregate_id, event_type, payload)
			select 'order', $1, 'OrderChanged', jsonb_build_object('n', n) from locked`, id)
		if err != nil {
			return err
		}
	}
	switch random.IntN(10) {
	case 0:
		return errors.New("roll back")
	case 1, 2:
		time.Sleep(60 * time.Millisecond)
	}
	return nil
}

// Await returns once n more transactions have committed.
func (w *Writers) Await(n int64) {
	w.outbox.t.Helper()
	goal := w.commits.Load() + n
	stacktest.Eventually(w.outbox.t, "writers to commit", func() bool { return w.commits.Load() >= goal })
}
