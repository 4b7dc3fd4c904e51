package serve

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/outbox/outbox/internal/check"
	"github.com/outbox/outbox/internal/health"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("outbox_"+name, help, append([]string{"pipeline"}, labels...), nil)
}

var (
	healthyMetric  = describe("healthy", "1 if no check fails.")
	failingMetric  = describe("check_failing", "1 if the check fails.", "check", "group")
	observedMetric = describe("observed_timestamp_seconds", "When the pipeline was last looked at.")

	writtenMetric    = describe("written_events_total", "Inserts into the outbox table, rolled-back ones included.")
	tableRowsMetric  = describe("table_rows", "Rows in the outbox table, estimated.")
	tableBytesMetric = describe("table_bytes", "Size of the outbox table with its indexes.")
	oldestRowMetric  = describe("table_oldest_row_seconds", "Age of the oldest row.")

	slotActiveMetric  = describe("slot_active", "1 if a reader is attached to the slot.")
	retainedMetric    = describe("slot_retained_bytes", "WAL that the slot keeps on disk.")
	unconfirmedMetric = describe("slot_unconfirmed_bytes", "WAL that the connector has yet to confirm.")
	roomMetric        = describe("slot_room_bytes", "WAL that may be written before the slot is lost. Absent without a cap.")

	lagMetric           = describe("lag_seconds", "Age of the relay's stored position.")
	pendingMetric       = describe("pending_events", "Committed rows that are not yet in Kafka.")
	oldestPendingMetric = describe("oldest_pending_seconds", "Age of the oldest row that is not yet in Kafka.")
	missingMetric       = describe("missing_events", "Committed rows that the relay has passed and Kafka lacks.")
	auditAgeMetric      = describe("audit_age_seconds", "Time since the last verify.")
	topicMetric         = describe("topic_records_total", "Records that the topic has taken.", "topic")

	membersMetric     = describe("group_members", "Consumers in the group.", "group")
	consumedMetric    = describe("group_consumed_records_total", "Sum of the group's offsets.", "group")
	groupEventsMetric = describe("group_lag_events", "Records that the group has yet to take.", "group")
	groupLagMetric    = describe("group_lag_seconds", "Age of the oldest record that the group has yet to take.", "group")
	deadMetric        = describe("group_dead_letters", "Dead letters that wait for a replay or a discard.", "group")
	heldKeysMetric    = describe("group_held_keys", "Aggregates whose events wait behind a dead letter.", "group")
	heldEventsMetric  = describe("group_held_events", "Events that wait behind a dead letter.", "group")
)

// reportCollector turns the newest reports into metrics. What could not be seen is absent, never 0 or stale.
type reportCollector []*monitor

// Describe sends nothing, since the metrics come and go with the servers.
func (reportCollector) Describe(chan<- *prometheus.Desc) {}

func (monitors reportCollector) Collect(out chan<- prometheus.Metric) {
	for _, m := range monitors {
		if report, seen := m.latest(); seen {
			reportMetrics{out, report}.collect()
		}
	}
}

type reportMetrics struct {
	out chan<- prometheus.Metric
	health.Report
}

func (r reportMetrics) send(kind prometheus.ValueType, desc *prometheus.Desc, value float64, labels ...string) {
	r.out <- prometheus.MustNewConstMetric(desc, kind, value, append([]string{r.Pipeline}, labels...)...)
}

// gauge sends the value, if it is known.
func gauge[N ~int | ~int64 | ~float64](r reportMetrics, desc *prometheus.Desc, value *N, labels ...string) {
	if value != nil {
		r.send(prometheus.GaugeValue, desc, float64(*value), labels...)
	}
}

func flag(set bool) *int {
	if set {
		return new(1)
	}
	return new(0)
}

func (r reportMetrics) collect() {
	gauge(r, healthyMetric, flag(r.Healthy))
	gauge(r, observedMetric, new(r.ObservedAt.Unix()))
	for _, c := range r.Checks {
		gauge(r, failingMetric, flag(c.Severity == check.Failure), c.Name, c.Group)
	}
	if t := r.Table; t != nil {
		gauge(r, tableRowsMetric, &t.Rows)
		gauge(r, tableBytesMetric, &t.Bytes)
		gauge(r, oldestRowMetric, t.Oldest)
		if t.LastSeq != nil {
			r.send(prometheus.CounterValue, writtenMetric, float64(*t.LastSeq))
		}
	}
	if s := r.Slot; s != nil {
		gauge(r, slotActiveMetric, flag(s.Active))
		gauge(r, retainedMetric, &s.Retained)
		gauge(r, unconfirmedMetric, &s.Unconfirmed)
		gauge(r, roomMetric, s.Room)
	}
	if lag := r.Lag; lag != nil {
		gauge(r, lagMetric, lag.Seconds)
		gauge(r, pendingMetric, lag.Events)
		gauge(r, oldestPendingMetric, lag.Oldest)
	}
	if a := r.Audit; a != nil {
		gauge(r, missingMetric, &a.Missing)
		gauge(r, auditAgeMetric, a.Age)
	}
	for _, topic := range r.Topics {
		r.send(prometheus.CounterValue, topicMetric, float64(topic.Written), topic.Name)
	}
	for _, group := range r.Groups {
		r.collectGroup(group)
	}
}

func (r reportMetrics) collectGroup(g health.Group) {
	if lag := g.Lag; lag != nil {
		gauge(r, membersMetric, &lag.Members, g.Name)
		gauge(r, groupEventsMetric, &lag.Events, g.Name)
		gauge(r, groupLagMetric, &lag.Seconds, g.Name)
		r.send(prometheus.CounterValue, consumedMetric, float64(lag.Consumed), g.Name)
	}
	if store := g.Store; store != nil {
		gauge(r, deadMetric, &store.DeadLetters, g.Name)
		gauge(r, heldKeysMetric, &store.HeldKeys, g.Name)
		gauge(r, heldEventsMetric, &store.HeldEvents, g.Name)
	}
}
