package serve

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/outbox/outbox/internal/relay"
)

// counters count what this instance has done for one pipeline.
type counters struct {
	verified, pruned, prunedClaims, restarts prometheus.Counter
	failures                                 *prometheus.CounterVec
}

func counter(name, help string) prometheus.CounterOpts {
	return prometheus.CounterOpts{Name: "outbox_" + name + "_total", Help: help}
}

func newCounters(registry prometheus.Registerer) counters {
	add := promauto.With(registry)
	return counters{
		verified:     add.NewCounter(counter("verified_events", "Records that the audit has read back from Kafka.")),
		pruned:       add.NewCounter(counter("pruned_events", "Rows deleted from the outbox table.")),
		prunedClaims: add.NewCounter(counter("pruned_claims", "Claims deleted from the consumers' databases.")),
		restarts:     add.NewCounter(counter("connector_restarts", "Restarts of a failed connector.")),
		failures:     add.NewCounterVec(counter("task_failures", "Runs of a background task that ended in an error."), []string{"task"}),
	}
}

func registerRelay(registry prometheus.Registerer, r *relay.Relay) {
	add := promauto.With(registry)
	add.NewCounterFunc(counter("relay_published_events", "Events of the polling relay that Kafka acknowledged."),
		func() float64 { return float64(r.Stats().Published) })
	add.NewCounterFunc(counter("relay_attempts", "The polling relay's attempts to publish a batch."),
		func() float64 { return float64(r.Stats().Attempts) })
	add.NewCounterFunc(counter("relay_failures", "The polling relay's attempts that failed."),
		func() float64 { return float64(r.Stats().Failures) })
	add.NewGaugeFunc(prometheus.GaugeOpts{Name: "outbox_relay_leading", Help: "1 while this instance is the polling relay that publishes."},
		func() float64 { return float64(*flag(r.Stats().Leading)) })
}
