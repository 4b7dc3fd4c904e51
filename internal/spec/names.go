package spec

import "strings"

// PingRoute is the reserved aggregate type of the canary. Its topic is the pipeline's own, so no consumer sees it.
const PingRoute = "outbox.ping"

// Connector is the name of the pipeline's connector.
func (p *Pipeline) Connector() string { return p.Name }

// Slot is the name of the pipeline's replication slot, in which PostgreSQL allows no hyphen.
func (p *Pipeline) Slot() string { return strings.ReplaceAll(p.Name, "-", "_") }

// Publication is the name of the pipeline's publication.
func (p *Pipeline) Publication() string { return p.Slot() }

// TopicPrefix is Debezium's name for the source. With the connector's name, it keys the stored offsets.
func (p *Pipeline) TopicPrefix() string { return p.Name }

// HeartbeatTopic is where Debezium sends its heartbeats.
func (p *Pipeline) HeartbeatTopic() string { return "__debezium-heartbeat." + p.TopicPrefix() }

// PingTopic carries the canary.
func (p *Pipeline) PingTopic() string { return PingRoute + "." + p.Name }

// UsesDebezium reports whether the pipeline has a slot, a publication and a connector.
func (p *Pipeline) UsesDebezium() bool { return p.Database != nil && p.Relay == Debezium }

// OwnsTable reports whether the outbox table is ours, with its guard, and not a mapped one.
func (p *Pipeline) OwnsTable() bool { return p.Database != nil && p.Database.Table == nil }

// Outbox describes the outbox table, ours or a mapped one.
func (d *Database) Outbox() Table {
	if d.Table != nil {
		return *d.Table
	}
	return Table{Name: "events", Columns: Columns{
		ID: "id", AggregateType: "aggregate_type", AggregateID: "aggregate_id", EventType: "event_type",
		Payload: "payload", Version: "version", OccurredAt: "occurred_at", Traceparent: "traceparent",
		Metadata: "metadata", Topic: "topic", Seq: "seq", CreatedAt: "created_at",
	}}
}
