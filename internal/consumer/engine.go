// Package consumer is the engine under package dedupe.
//
// An [Engine] runs one session at a time: one Kafka client and one membership of the group. Whatever puts a session's
// memory in doubt (a restored database, a seek, a partition taken away, a truncated log) ends it, and the next starts from
// what the database holds. That is the only way of recovery, and claims make it safe.
//
// An event goes through these files:
//
//	assign.go      takes a partition in the database, and says where to read from
//	fetch.go       reads records into the queue (package schedule), as memory allows
//	lane.go        takes a batch from the queue, and gives back what is left of it
//	batch.go       runs the batch's transaction: fence, claim, triage.go, handle.go (calls.go, convoy.go, tx.go), parked.go, commit
//	blame.go       decides what a failure (fault.go) means for each event
//	checkpoint.go  saves the position, and then Kafka's offset
//
// What is parked, and which keys are held, is known to the database alone. replay.go brings parked events back into the
// queue, and publish.go copies dead letters to their topic.
package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/outbox/outbox/internal/consumer/schedule"
	"github.com/outbox/outbox/internal/schema"
	"github.com/outbox/outbox/internal/wait"
)

// OtherTypes is the type of the handler for types that have none and are not ignored.
const OtherTypes = "*"

// Handler applies events of one type.
type Handler struct {
	Type string
	// Batch lets Call be given more than one event.
	Batch bool
	Call  func(ctx context.Context, tx *Tx, events []*Event) error

	habit schedule.Habit // under the session's lock
}

// Engine is a consumer.
type Engine struct {
	config    Config
	pool      *pgxpool.Pool
	telemetry *telemetry
	problems  *problems
	session   atomic.Pointer[session]
	// takesUnicode says that the database can store any text. It is set before the first session.
	takesUnicode bool
	convoys      bool

	mu       sync.Mutex
	running  bool
	handlers map[string]*Handler // read without the lock while running
}

// New checks the config. It connects to nothing.
func New(pool *pgxpool.Pool, config Config) (*Engine, error) {
	if pool == nil {
		return nil, errors.New("the pool is nil")
	}
	poolSize := int(pool.Config().MaxConns)
	config = config.withDefaults(poolSize)
	if err := config.validate(poolSize); err != nil {
		return nil, err
	}
	telemetry, err := newTelemetry(config)
	if err != nil {
		return nil, fmt.Errorf("create the metrics: %w", err)
	}
	return &Engine{
		config: config, pool: pool, telemetry: telemetry, problems: &problems{logger: config.Logger}, handlers: map[string]*Handler{},
		convoys: allowsConvoys(config.Lanes, pool.Config().ConnConfig),
	}, nil
}

// Unmarshal is the config's, which may be nil.
func (e *Engine) Unmarshal() func([]byte, any) error { return e.config.Unmarshal }

// Register adds a handler.
func (e *Engine) Register(h Handler) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.running:
		return errors.New("the consumer is running: register every handler before Run")
	case h.Type == "":
		return errors.New("the event type is empty; a record that states no type has its topic's name for one")
	case e.handlers[h.Type] != nil:
		return errors.New("the type has a handler already; to apply an event in two ways, use two groups")
	case slices.Contains(e.config.Ignore, h.Type):
		return errors.New("the type is in Config.Ignore")
	case h.Type == OtherTypes && e.config.IgnoreOthers:
		return errors.New("Config.IgnoreOthers is set")
	}
	e.handlers[h.Type] = &h
	return nil
}

// Run consumes until ctx ends. It returns an error only for what waiting cannot cure.
func (e *Engine) Run(ctx context.Context) error {
	if err := e.start(); err != nil {
		return err
	}
	defer e.stop()
	if err := e.awaitTables(ctx); err != nil {
		return err
	}
	slots := joinPool(e.pool)
	defer slots.leave()
	stopObserving, err := e.telemetry.observe(e.gauges)
	if err != nil {
		return fmt.Errorf("register the metrics: %w", err)
	}
	defer stopObserving()

	for restarts := 0; ctx.Err() == nil; restarts++ {
		began := time.Now()
		s, err := newSession(ctx, e, slots)
		if err != nil {
			return err
		}
		e.session.Store(s)
		err = s.run()
		e.session.Store(nil)
		if ctx.Err() != nil {
			break
		}
		e.problems.restart(err)
		const longestPause = 30 * time.Second
		if time.Since(began) > longestPause {
			restarts = 0
		}
		sleep(ctx, doubled(100*time.Millisecond, longestPause, restarts))
	}
	return nil
}

func (e *Engine) start() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.running {
		return errors.New("the consumer is running already")
	}
	if len(e.handlers) == 0 {
		return errors.New("the consumer has no handler: call Handle before Run")
	}
	e.running = true
	e.problems.start()
	return nil
}

func (e *Engine) stop() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.running = false
	e.problems.stop()
}

// awaitTables waits for a database that is down, but not for a migration that nobody may be going to run.
func (e *Engine) awaitTables(ctx context.Context) error {
	set := schema.Dedupe(schema.DedupeName)
	steps, err := set.Migrations(ctx)
	if err != nil {
		return err
	}
	for failures := 0; ctx.Err() == nil; failures++ {
		attempt, cancel := context.WithTimeout(ctx, serverTimeout)
		version, err := set.Version(attempt, e.pool)
		if err == nil {
			err = e.pool.QueryRow(attempt, takesUnicodeSQL).Scan(&e.takesUnicode)
		}
		cancel()
		switch {
		case isRefusal(err):
			return err
		case err != nil:
			e.problems.report(ctx, problemDatabase, err)
			sleep(ctx, outageDelay(failures))
		case version < len(steps):
			return fmt.Errorf("schema %s has %d of its %d migrations: call dedupe.Migrate, or run outbox-ctl apply", set.Schema, version, len(steps))
		default:
			e.problems.report(ctx, problemDatabase, nil)
			return nil
		}
	}
	return nil
}

// serverTimeout bounds the engine's own requests, so that a server that has vanished without a word is noticed.
const serverTimeout = 15 * time.Second

func outageDelay(failures int) time.Duration {
	return doubled(50*time.Millisecond, 2*time.Second, failures)
}

// sleep is for loops that look at ctx themselves.
func sleep(ctx context.Context, d time.Duration) { _ = wait.For(ctx, d) }
