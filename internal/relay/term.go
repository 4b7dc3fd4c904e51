package relay

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/outbox/outbox/internal/cursor"
	"github.com/outbox/outbox/internal/record"
	"github.com/outbox/outbox/internal/wait"
)

const (
	// pollEvery is the pause after a read that found nothing. NOTIFY would save it, but makes all writers commit in turn.
	pollEvery = 10 * time.Millisecond
	// fenceEvery spaces the looks at pg_locks, which briefly lock the server's lock table.
	fenceEvery = 500 * time.Millisecond
)

// term is the time for which one instance publishes. Nothing that it has learnt outlives it but what the lease
// has recorded, so a new term starts from what the database says, also when that is a restored one.
type term struct {
	relay *Relay
	lease lease

	mu        sync.Mutex
	published cursor.Set
	// renewed is when the last successful renewal was asked for, so the lease is good for at least leaseLength from it.
	renewed time.Time
	// working is set once Kafka has taken a batch, or there was nothing to send.
	working bool
}

// serve publishes until something fails, and so never returns nil.
func (t *term) serve(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return t.keepLease(ctx) })
	group.Go(func() error {
		p, err := newPublisher(ctx, t.lease.table)
		if err != nil {
			return err
		}
		p.permit = t.permit
		return p.pump(ctx, t.read, t.record)
	})
	return group.Wait()
}

func (t *term) keepLease(ctx context.Context) error {
	for {
		if err := wait.For(ctx, renewEvery); err != nil {
			return err
		}
		t.mu.Lock()
		published, working := t.published, t.working
		t.mu.Unlock()

		asked := time.Now()
		renewing, cancel := context.WithTimeout(ctx, leaseLength)
		err := t.lease.renew(renewing, published, working)
		cancel()
		if err != nil {
			return err
		}
		t.mu.Lock()
		t.renewed = asked
		t.mu.Unlock()
	}
}

// permit stops a leader that was paused for longer than its lease from sending what it had read.
func (t *term) permit() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.renewed) > leaseLength {
		return errDeposed
	}
	return nil
}

func (t *term) record(o outcome) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.published = t.published.Union(o.done)
	t.relay.published.Add(int64(o.sent))
	if o.complete && o.sent > 0 {
		t.relay.attempts.Add(1)
		t.working = true
	}
}

// read feeds every row that becomes visible. Each page starts again at the lowest gap and has one snapshot,
// so an event that commits late is found before the next one of its aggregate.
func (t *term) read(ctx context.Context, f *feed) error {
	table := t.lease.table
	// The pool would hide a crash of the server by connecting again.
	conn, err := table.DB.Acquire(ctx)
	if err != nil {
		return fmt.Errorf("connect to the database: %w", err)
	}
	defer conn.Release()

	t.mu.Lock()
	read := t.published
	t.mu.Unlock()
	if err := t.checkSequence(ctx, read); err != nil {
		return err
	}

	form := ownLayout(record.Row.Record)
	gaps := gapCloser{table: table}
	for first := true; ; first = false {
		final, err := gaps.final(ctx, read)
		if err != nil {
			return err
		}
		var found cursor.Builder
		last, more, err := table.Page(ctx, conn, read.Complement(), cursor.Query{
			Columns: form.columns,
			Scan: func(row pgx.CollectableRow) (int64, error) {
				seq, r, err := form.scan(row)
				if err != nil {
					return 0, err
				}
				found.Add(seq)
				return seq, f.add(seq, r)
			},
		})
		if err != nil {
			return err
		}
		if more {
			final = final.Intersect(cursor.Through(last))
		}
		rows := found.Set()
		f.cut(final.Minus(read))
		read = read.Union(rows).Union(final)

		if rows.Runs() == 0 {
			if first {
				t.mu.Lock()
				t.working = true
				t.mu.Unlock()
			}
			if err := wait.For(ctx, pollEvery); err != nil {
				return err
			}
		}
	}
}

// checkSequence starts over if seqs that count as published are being handed out again.
func (t *term) checkSequence(ctx context.Context, published cursor.Set) error {
	rewound, err := t.lease.table.Rewound(ctx, published)
	if !rewound {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.published = cursor.Set{}
	return errors.Join(errors.New("the outbox's sequence has gone back, so every row will be sent again"), err)
}

// gapCloser keeps one fence under way for as long as there are gaps.
type gapCloser struct {
	table   cursor.Table
	waiting *cursor.Fence
	looked  time.Time
	passed  cursor.Set
}

// final returns seqs in which no further row can appear.
func (g *gapCloser) final(ctx context.Context, read cursor.Set) (cursor.Set, error) {
	if read.Complement().Runs() <= 1 || time.Since(g.looked) < fenceEvery {
		return g.passed, nil
	}
	g.looked = time.Now()
	if g.waiting == nil {
		fence, err := g.table.Fence(ctx)
		if err != nil {
			return cursor.Set{}, err
		}
		g.waiting = &fence
	}
	passed, err := g.table.Passed(ctx, *g.waiting)
	if passed {
		g.passed, g.waiting = cursor.Through(g.waiting.Seq), nil
	}
	return g.passed, err
}
