package dedupe_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/dedupe"
)

func TestBatchesAreBounded(t *testing.T) {
	t.Parallel()
	const largest = `select max(count) from (select count(*) from effects group by xid) sizes`
	for name, adjust := range map[string]func(*dedupe.Config){
		"by count": func(c *dedupe.Config) { c.BatchSize = 5 },
		"by bytes": func(c *dedupe.Config) { c.BatchBytes = 60_000 },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			events := r.events(10, 8)
			for _, e := range events {
				e.Value = append(e.Value, strings.Repeat(" ", 10_000)...)
			}
			r.send(events...)
			r.start(applyQueued, adjust)
			r.requireOnceInOrder()
			assert.LessOrEqual(t, column[int](r, largest)[0], 5)
		})
	}
	t.Run("by time", func(t *testing.T) {
		r := newRig(t)
		r.send(r.events(1, 300)...)
		r.start(func(ctx context.Context, tx dedupe.Tx, e stepEvent) error {
			if e.Payload.N%100 == 0 {
				time.Sleep(250 * time.Millisecond)
			}
			return applyQueued(ctx, tx, e)
		})
		r.requireOnceInOrder()
		assert.Zero(t, r.count(`effects slow join effects later using (xid) where slow.n % 100 = 0 and later.n > slow.n`))
	})
}

func TestBatchesGrowOnADistantDatabase(t *testing.T) {
	r := newRig(t)
	r.send(r.events(1, 100)...)
	pool := r.poolWith(func(c *pgxpool.Config) {
		c.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			return distantConn{conn}, err
		}
	})
	r.consumerOn(pool).handle(applyQueued).run()
	r.requireOnceInOrder()
	assert.Greater(t, column[int](r, `select max(count) from (select count(*) from effects group by xid) sizes`)[0], 4)
}

// distantConn's round trip is longer than the work that a batch aims at.
type distantConn struct{ net.Conn }

func (c distantConn) Write(data []byte) (int, error) {
	time.Sleep(110 * time.Millisecond)
	return c.Conn.Write(data)
}

func TestOnePartitionRunsInEveryLaneAndLeavesAConnection(t *testing.T) {
	r := newRig(t)
	pool := r.poolWith(func(c *pgxpool.Config) { c.MaxConns = 5 })
	r.send(r.events(6, 1)...)
	var inside atomic.Int64
	g := r.gate()
	// Two consumers, each with as many lanes as the pool allows, and handlers that need a second connection.
	for _, group := range []string{"one", "two"} {
		r.consumerOn(pool, func(c *dedupe.Config) { c.Group, c.BatchSize = group, 1 }).handle(func(ctx context.Context, tx dedupe.Tx, e stepEvent) error {
			assert.LessOrEqual(t, inside.Add(1), int64(4))
			defer inside.Add(-1)
			return errors.Join(g.wait(ctx), pool.Ping(ctx), apply(ctx, tx, e))
		}).run()
	}
	r.await("four handlers at once", func() bool { return inside.Load() == 4 })
	g.open()
	r.awaitCount(12, `effects`)
}

func TestSlowKeyDelaysNoOtherKeyAndHoldsTheOffset(t *testing.T) {
	r := newRig(t)
	r.send(r.events(100, 1)...)
	r.send(r.event("slow"), r.event("slow"))
	r.send(r.events(100, 2)...)
	g := r.gate()
	r.start(func(ctx context.Context, tx dedupe.Tx, e stepEvent) error {
		if e.AggregateID == "slow" {
			if err := g.wait(ctx); err != nil {
				return err
			}
		}
		return apply(ctx, tx, e)
	}, func(c *dedupe.Config) { c.HandlerTimeout, c.Retry.Attempts = time.Hour, 1 })

	r.awaitCount(300, `effects`)
	r.await("the offset of the slow event", func() bool { return r.committed() >= 100 })
	assert.Equal(t, int64(100), r.committed())
	g.open()
	r.requireOnceInOrder()
}

// polledRecords counts what the client has handed to the consumer.
type polledRecords struct{ atomic.Int64 }

func (p *polledRecords) OnFetchRecordUnbuffered(_ *kgo.Record, polled bool) {
	if polled {
		p.Add(1)
	}
}

func TestMemoryIsBoundedWhateverTheBacklog(t *testing.T) {
	r := newRig(t)
	r.send(r.events(500, 10)...)
	var polled polledRecords
	var mu sync.Mutex
	handled := map[string]bool{}
	r.start(func(ctx context.Context, tx dedupe.Tx, e stepEvent) error {
		mu.Lock()
		defer mu.Unlock()
		handled[e.ID] = true
		// The buffer holds about 100 of these, and one poll may add 1,000.
		assert.Less(t, polled.Load()-int64(len(handled)), int64(1200))
		return applyQueued(ctx, tx, e)
	}, func(c *dedupe.Config) { c.BufferBytes, c.Kafka = 100_000, []kgo.Opt{kgo.WithHooks(&polled)} })
	r.requireOnceInOrder()
}

func TestWaitingKeysThatFillMemoryAreSpilled(t *testing.T) {
	r := newRig(t)
	// More keys than the memory for stored events has pages.
	r.send(r.events(6, 300)...)
	r.send(r.event("free"), r.event("bad"))
	var back, fixed atomic.Bool
	r.start(func(ctx context.Context, tx dedupe.Tx, e stepEvent) error {
		if strings.HasPrefix(e.AggregateID, "k") && !back.Load() {
			return dedupe.Unavailable(errors.New("this tenant's server is down"))
		}
		return failing("bad", &fixed)(ctx, tx, e)
	}, func(c *dedupe.Config) { c.BufferBytes, c.BatchTime = 400_000, 40*time.Millisecond })

	r.awaitCount(1, `effects`)
	r.awaitCount(1, `dedupe.parked where state = 'dead'`)
	fixed.Store(true)
	r.replay()
	r.awaitCount(2, `effects`)

	r.send(r.events(6, 1)...)
	back.Store(true)
	r.requireOnceInOrder()
	assert.Empty(t, r.parked())
}

func TestHotRowsNeitherDeadlockNorFail(t *testing.T) {
	t.Parallel()
	r := newRigWith(t, rigOptions{partitions: 4})
	r.exec(`create table stock as select sku, 0 as taken from generate_series(0, 9) sku`)
	for range 2 {
		// A deadlock that waited for PostgreSQL to find it would outlast the test.
		pool := r.poolWith(func(c *pgxpool.Config) { c.ConnConfig.RuntimeParams["deadlock_timeout"] = "1h" })
		r.consumerOn(pool, func(c *dedupe.Config) { c.Retry.Attempts, c.HandlerTimeout = 1, time.Hour }).
			handle(func(ctx context.Context, tx dedupe.Tx, e stepEvent) error {
				for _, sku := range []int64{e.Offset * 7 % 10, e.Offset * 3 / 2 % 10} {
					if _, err := tx.Exec(ctx, `update stock set taken = taken + 1 where sku = $1`, sku); err != nil {
						return dedupe.Permanent(fmt.Errorf("reserve: %s", err.Error()))
					}
				}
				return applyQueued(ctx, tx, e)
			}).run()
	}
	r.awaitOwners(2)
	r.send(r.events(300, 3)...)
	r.requireOnceInOrder()
	assert.Equal(t, []int{1800}, column[int](r, `select sum(taken) from stock`))
}
