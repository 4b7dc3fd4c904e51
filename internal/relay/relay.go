package relay

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/jackc/pgx/v5"

	"github.com/outbox/outbox/internal/cursor"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/wait"
)

// standbyEvery is how often an instance that does not publish asks whether it may.
const standbyEvery = 500 * time.Millisecond

// Relay is one instance of a pipeline's polling relay. Several may run, and the database lets one publish.
type Relay struct {
	pipeline *pipeline.Pipeline
	log      *slog.Logger
	instance string

	leading                       atomic.Bool
	published, attempts, failures atomic.Int64
}

// Stats is what an instance has done since it started.
type Stats struct {
	Leading bool
	// Published counts events that Kafka acknowledged.
	Published int64
	// Attempts counts batches, and tries that failed before they had one. Failures counts those that failed.
	Attempts, Failures int64
}

// New returns a relay for a pipeline on our own table.
func New(p *pipeline.Pipeline, log *slog.Logger) *Relay {
	host, _ := os.Hostname() // only a label
	return &Relay{pipeline: p, log: log, instance: fmt.Sprintf("%s/%d", host, os.Getpid())}
}

// Stats may be called at any time.
func (r *Relay) Stats() Stats {
	return Stats{r.leading.Load(), r.published.Load(), r.attempts.Load(), r.failures.Load()}
}

// Run publishes until ctx ends, whenever the database says that the polling relay may and no other instance does.
// The file's relay setting plays no part, so an instance with an outdated file does the right thing.
func (r *Relay) Run(ctx context.Context) {
	retry := &backoff.ExponentialBackOff{InitialInterval: 100 * time.Millisecond, RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: 3 * time.Second}
	var logged string
	for {
		began, pause := time.Now(), standbyEvery
		err := r.compete(ctx)
		if ctx.Err() != nil {
			return
		}
		if err == nil || time.Since(began) > time.Minute {
			retry.Reset()
			logged = ""
		}
		if err != nil {
			r.attempts.Add(1)
			r.failures.Add(1)
			pause = retry.NextBackOff()
			if err.Error() != logged {
				logged = err.Error()
				r.log.Warn("polling relay failed, and keeps trying", "error", err)
			}
		}
		if wait.For(ctx, pause) != nil {
			return
		}
	}
}

// compete leads for one term, if it can.
func (r *Relay) compete(ctx context.Context) error {
	asked := time.Now()
	l, published, err := r.ask(ctx)
	// Beside Debezium, "polling relay failed" would only mislead whoever reads the log during an outage.
	if errors.Is(err, pgx.ErrNoRows) || err != nil && r.pipeline.Spec.UsesDebezium() {
		return nil
	} else if err != nil {
		return fmt.Errorf("take the relay's lease: %w", err)
	}

	r.log.Info("polling relay leads", "term", l.term)
	r.leading.Store(true)
	defer r.leading.Store(false)
	t := &term{relay: r, lease: l, published: published, renewed: asked}
	err = t.serve(ctx)
	if ctx.Err() != nil || errors.Is(err, errDeposed) {
		r.log.Info("polling relay stands by", "term", l.term)
		return l.release(ctx, t.published, "")
	}
	return errors.Join(err, l.release(ctx, t.published, err.Error()))
}

func (r *Relay) ask(ctx context.Context) (lease, cursor.Set, error) {
	ctx, cancel := context.WithTimeout(ctx, leaseLength)
	defer cancel()
	table, err := cursor.Open(ctx, r.pipeline)
	if err != nil {
		return lease{}, cursor.Set{}, err
	}
	return acquire(ctx, table, r.instance)
}
