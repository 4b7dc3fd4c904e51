package spec

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// PingRoute is the reserved aggregate type of the canary. Its topic is the pipeline's own, so no consumer sees it.
const PingRoute = "outbox.ping"

// TopicStart begins the topic of a route that names none, as it does in Debezium.
const TopicStart = "outbox.event."

// What Debezium uses for a config that names no slot or publication.
const (
	DebeziumSlot        = "debezium"
	DebeziumPublication = "dbz_publication"
)

// setting returns the value that the connector will have for key: the raw one, or else ours,
// or Debezium's default where the config is applied as written.
func (p *Pipeline) setting(key, ours, debeziums string) string {
	if p.Connect.AsWritten {
		ours = debeziums
	}
	return cmp.Or(strings.TrimSpace(p.Connect.Config[key]), ours)
}

// sqlName is the pipeline's name without hyphens, which PostgreSQL does not allow in a slot's.
func (p *Pipeline) sqlName() string { return strings.ReplaceAll(p.Name, "-", "_") }

// Connector is the name of the pipeline's connector.
func (p *Pipeline) Connector() string { return p.setting("name", p.Name, p.Name) }

// Slot is the name of the pipeline's replication slot.
func (p *Pipeline) Slot() string { return p.setting("slot.name", p.sqlName(), DebeziumSlot) }

// Publication is the name of the pipeline's publication.
func (p *Pipeline) Publication() string {
	return p.setting("publication.name", p.sqlName(), DebeziumPublication)
}

// TopicPrefix is Debezium's name for the source. With the connector's name, it keys the stored offsets.
func (p *Pipeline) TopicPrefix() string { return p.setting("topic.prefix", p.Name, "") }

// HeartbeatTopic is where Debezium sends its heartbeats, or "" if the config turns them off.
func (p *Pipeline) HeartbeatTopic() string {
	if interval, err := strconv.Atoi(p.setting("heartbeat.interval.ms", "on", "0")); err == nil && interval <= 0 {
		return ""
	}
	config := p.Connect.Config
	return cmp.Or(config["topic.heartbeat.name"],
		cmp.Or(config["topic.heartbeat.prefix"], "__debezium-heartbeat")+cmp.Or(config["topic.delimiter"], ".")+p.TopicPrefix())
}

// PingTopic carries the canary.
func (p *Pipeline) PingTopic() string { return PingRoute + "." + p.Name }

// TopicFor is the topic of an aggregate type. A mapped table has no guard, so it may hold types that have no route.
func (p *Pipeline) TopicFor(aggregateType string) string {
	return cmp.Or(p.Routes[aggregateType].Topic, TopicStart+aggregateType)
}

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
		Payload: "payload", Version: "version", OccurredAt: "occurred_text", Traceparent: "traceparent",
		Metadata: "metadata", Topic: "topic", Seq: "seq", CreatedAt: "created_at",
	}}
}

// Role returns the connector's role, unless that is a placeholder which only Connect can resolve.
func (d ConnectDatabase) Role() (name string, known bool) {
	return d.User, !strings.Contains(d.User, "${")
}

// Carried returns the columns from which a record is made.
func (c Columns) Carried() []string {
	all := []string{c.ID, c.AggregateType, c.AggregateID, c.EventType, c.Payload, c.Version, c.OccurredAt, c.Traceparent, c.Metadata, c.Topic}
	return slices.DeleteFunc(all, func(name string) bool { return name == "" })
}
