package consumer

import (
	"context"
	"errors"
	"strconv"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

const instrumentation = "github.com/outbox/outbox/dedupe"

// telemetry has the consumer's instruments. All but the latency are recorded once for a batch.
type telemetry struct {
	tracing
	meter     metric.Meter
	group     attribute.KeyValue
	withGroup metric.MeasurementOption

	applied, duplicates, ignored, retries, deadLetters metric.Int64Counter
	batchSize                                          metric.Int64Histogram
	transactionTime, latency                           metric.Float64Histogram
	dead, held, lag, healthy                           metric.Int64ObservableGauge
	blockedAge                                         metric.Float64ObservableGauge
}

func newTelemetry(config Config) (*telemetry, error) {
	provider := config.MeterProvider
	if provider == nil {
		provider = otel.GetMeterProvider()
	}
	t := &telemetry{tracing: newTracing(config), meter: provider.Meter(instrumentation), group: attribute.String("group", config.Group)}
	t.withGroup = metric.WithAttributeSet(attribute.NewSet(t.group))

	var errs [13]error
	describe, events, seconds := metric.WithDescription, metric.WithUnit("{event}"), metric.WithUnit("s")
	times := metric.WithExplicitBucketBoundaries(.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300, 3600)
	t.applied, errs[0] = t.meter.Int64Counter("dedupe.applied", events, describe("Events whose effects were committed."))
	t.duplicates, errs[1] = t.meter.Int64Counter("dedupe.duplicates", events, describe("Copies of events that were applied or parked before."))
	t.ignored, errs[2] = t.meter.Int64Counter("dedupe.ignored", events, describe("Events of ignored types."))
	t.retries, errs[3] = t.meter.Int64Counter("dedupe.retries", events, describe("Retries of single events, by cause."))
	t.deadLetters, errs[4] = t.meter.Int64Counter("dedupe.dead_letters", events, describe("Events that became dead letters, by reason."))
	t.batchSize, errs[5] = t.meter.Int64Histogram("dedupe.batch.size", events, describe("Events in a committed transaction."),
		metric.WithExplicitBucketBoundaries(1, 2, 5, 10, 20, 50, 100, 200, 500, 1000))
	t.transactionTime, errs[6] = t.meter.Float64Histogram("dedupe.transaction.duration", seconds, times,
		describe("Time from taking a batch to its commit."))
	t.latency, errs[7] = t.meter.Float64Histogram("dedupe.latency", seconds, times,
		describe("Time from an event's occurred_at, which by default is that of the writer's transaction, to the commit of its effects."))
	t.dead, errs[8] = t.meter.Int64ObservableGauge("dedupe.dead", events, describe("The group's dead letters that await a replay or a discard."))
	t.held, errs[9] = t.meter.Int64ObservableGauge("dedupe.held", events, describe("The group's events that are held behind others."))
	t.lag, errs[10] = t.meter.Int64ObservableGauge("dedupe.lag", events, describe("Offsets from the first unfinished record to the partition's end."))
	t.healthy, errs[11] = t.meter.Int64ObservableGauge("dedupe.healthy", describe("1 if Health returns nil, or else 0."))
	t.blockedAge, errs[12] = t.meter.Float64ObservableGauge("dedupe.blocked.age", seconds,
		describe("How long the oldest dead, held, failing or waiting event has been so."))
	return t, errors.Join(errs[:]...)
}

func (t *telemetry) count(counter metric.Int64Counter, n int) {
	counter.Add(context.Background(), int64(n), t.withGroup)
}

func (t *telemetry) committed(b *batch) {
	ctx, now := context.Background(), time.Now()
	timed, options := t.latency.Enabled(ctx), []metric.RecordOption{t.withGroup}
	var outcomes [notDue + 1]int
	for _, s := range b.steps {
		outcomes[s.outcome]++
		if s.outcome == Applied && timed {
			t.latency.Record(ctx, max(0, now.Sub(s.Value.OccurredAt).Seconds()), options...)
		} else if s.outcome == dead {
			t.deadLetters.Add(ctx, 1, metric.WithAttributes(t.group, attribute.String("reason", string(s.verdict.reason))))
		}
	}
	t.count(t.applied, outcomes[Applied])
	t.count(t.duplicates, outcomes[Duplicate])
	t.count(t.ignored, outcomes[Ignored])
	t.batchSize.Record(ctx, int64(len(b.steps)-outcomes[unfinished]), options...)
	t.transactionTime.Record(ctx, now.Sub(b.begun).Seconds(), options...)
}

func (t *telemetry) retried(why kind) {
	cause := map[kind]string{failed: "failed", unavailable: "unavailable", contended: "contention", outage: "database"}[why]
	t.retries.Add(context.Background(), 1, metric.WithAttributes(t.group, attribute.String("cause", cause)))
}

// gauges are a consumer's state at one moment.
type gauges struct {
	healthy bool
	census  *census // nil between sessions
	lag     map[place]int64
}

func (e *Engine) gauges() gauges {
	g := gauges{healthy: e.Health() == nil, lag: map[place]int64{}}
	if s := e.session.Load(); s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		g.census = new(s.census)
		for at, p := range s.partitions {
			g.lag[at] = max(0, p.end-p.window.Finished().Offset)
		}
	}
	return g
}

func (t *telemetry) observe(read func() gauges) (stop func(), err error) {
	registration, err := t.meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		g := read()
		var healthy int64
		if g.healthy {
			healthy = 1
		}
		o.ObserveInt64(t.healthy, healthy, t.withGroup)
		for at, lag := range g.lag {
			o.ObserveInt64(t.lag, lag, metric.WithAttributes(
				t.group, attribute.String("topic", at.topic), attribute.String("partition", strconv.Itoa(int(at.number)))))
		}
		if c := g.census; c != nil {
			o.ObserveInt64(t.dead, int64(c.dead), t.withGroup)
			o.ObserveInt64(t.held, int64(c.held), t.withGroup)
			o.ObserveFloat64(t.blockedAge, max(age(c.oldestParked), age(c.blockedInMemory)).Seconds(), t.withGroup)
		}
		return nil
	}, t.healthy, t.lag, t.dead, t.held, t.blockedAge)
	return func() { _ = registration.Unregister() }, err
}

func age(since time.Time) time.Duration {
	if since.IsZero() {
		return 0
	}
	return max(0, time.Since(since))
}
