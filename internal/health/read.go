package health

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/outbox/outbox/internal/audit"
	"github.com/outbox/outbox/internal/observe"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/topics"
)

// DefaultMaxLag is how long an event may wait at a stage that does not move, before the pipeline is unhealthy.
const DefaultMaxLag = 30 * time.Second

const (
	// A server that is silent for firstAnswer is left out. Those that answered have until lastAnswer for the rest.
	firstAnswer = 3500 * time.Millisecond
	lastAnswer  = 4700 * time.Millisecond
	// confirmation is long enough for a heartbeat to come round to the slot.
	confirmation = 8 * time.Second
)

// Options steer a look.
type Options struct {
	MaxLag time.Duration
	// Audit is the latest audit of a mapped table, if the caller runs them. That of our own table is in the database.
	Audit *audit.Report
}

// Read looks at a pipeline. A server that is down becomes a failed check, and leaves the rest of the report.
func Read(ctx context.Context, p *pipeline.Pipeline, o Options) Report {
	f := gather(ctx, p, o, nil)
	report := f.report()
	// A row that the connector seems to have passed may be of a transaction that committed only a moment ago.
	// Once the slot has reached the present, there is no such doubt.
	if report.Healthy && f.backlog != nil && len(f.backlog.doubtful) > 0 && slotCatchesUp(ctx, p) {
		return gather(ctx, p, o, f.backlog.doubtful).report()
	}
	return report
}

// gather reads the facts. passed holds the ids of rows that the relay is known to have passed.
func gather(ctx context.Context, p *pipeline.Pipeline, o Options, passed []string) *facts {
	ctx, cancel := context.WithTimeout(ctx, lastAnswer)
	defer cancel()
	first, cancel := context.WithTimeout(ctx, firstAnswer)
	defer cancel()
	f := &facts{spec: p.Spec, maxLag: o.MaxLag, audit: o.Audit, groups: map[string]*observe.Group{}}
	f.Observation, f.now = observe.Pipeline(first, p), time.Now()

	// The table and the positions are read before Kafka, so that Kafka has all that they know of.
	var reads sync.WaitGroup
	if f.applied() {
		reads.Go(func() {
			f.rereadOffset(ctx, p)
			f.tableErr = f.readTable(ctx, p)
		})
	}
	for name := range p.Spec.Consumers {
		g := &observe.Group{}
		f.groups[name] = g
		if consumer := f.Consumers[name]; consumer != nil && consumer.Err != nil {
			g.StoreErr = consumer.Err
		} else {
			reads.Go(func() { g.ReadStore(ctx, p, name) })
		}
	}
	reads.Wait()

	if f.Kafka.Err == nil {
		f.retained, f.retainedErr = topics.Retained(ctx, p, f.readableTopics()...)
	}
	for name, g := range f.groups {
		if g.Err = f.kafkaErr(); g.Err == nil {
			reads.Go(func() { g.ReadPlaces(ctx, p, name, f.retained) })
		}
	}
	if f.applied() {
		f.backlogErr = f.readBacklog(ctx, p, passed)
	}
	reads.Wait()
	return f
}

// rereadOffset rules out a fault that is only the offset, the slot and the WAL having been read at once.
// None moves back, so in this order each must be at or past the one before.
func (f *facts) rereadOffset(ctx context.Context, p *pipeline.Pipeline) {
	if f.offsetFault() == "" {
		return
	}
	f.Connect.Offset, f.Connect.Err = observe.ReadOffset(ctx, p)
	if later := observe.ReadDatabase(ctx, p); later.Err == nil {
		f.Database.LSN = later.LSN
	}
}

// readableTopics are those that carry events, less any that would only make a request wait for a leader.
func (f *facts) readableTopics() []string {
	names := map[string]bool{}
	for _, route := range f.spec.Routes {
		names[route.Topic] = true
	}
	for _, consumer := range f.spec.Consumers {
		for _, topic := range consumer.Topics {
			names[topic] = true
		}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(names)), func(name string) bool {
		topic, exists := f.Kafka.Topics[name]
		return !exists || topic.Leaderless > 0
	})
}

// slotCatchesUp reports whether the slot soon confirms all WAL that has been written so far.
func slotCatchesUp(ctx context.Context, p *pipeline.Pipeline) bool {
	ctx, cancel := context.WithTimeout(ctx, confirmation)
	defer cancel()
	var goal string
	if err := p.DB.QueryRow(ctx, "select pg_current_wal_insert_lsn()::text").Scan(&goal); err != nil {
		return false
	}
	for ticks := time.Tick(100 * time.Millisecond); ; <-ticks {
		var reached bool
		err := p.DB.QueryRow(ctx, "select confirmed_flush_lsn >= $2::text::pg_lsn from pg_replication_slots where slot_name = $1",
			p.Spec.Slot(), goal).Scan(&reached)
		if reached || err != nil {
			return reached
		}
	}
}
