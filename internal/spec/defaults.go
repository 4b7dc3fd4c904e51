package spec

import (
	"cmp"
	"time"
)

const day = Duration(24 * time.Hour)

func (p *Pipeline) fillDefaults() {
	p.Relay = cmp.Or(p.Relay, Debezium)
	p.MaxEventSize = cmp.Or(p.MaxEventSize, 1_000_000)

	if db := p.Database; db != nil {
		db.Schema = cmp.Or(db.Schema, "outbox")
		db.Payload = cmp.Or(db.Payload, JSON)
		db.Retention = cmp.Or(db.Retention, 3*day)
		if db.Table != nil {
			db.Table.Columns.fillDefaults()
		}
	}
	if p.OwnsTable() {
		if p.Routes == nil {
			p.Routes = map[string]Route{}
		}
		p.Routes[PingRoute] = Route{Topic: p.PingTopic(), Partitions: 1}
	}
	for aggregateType, route := range p.Routes {
		route.Topic = cmp.Or(route.Topic, "outbox.event."+aggregateType)
		route.Partitions = cmp.Or(route.Partitions, 12)
		route.Retention = cmp.Or(route.Retention, 7*day)
		p.Routes[aggregateType] = route
	}
	for group, consumer := range p.Consumers {
		consumer.Retention = cmp.Or(consumer.Retention, 14*day)
		p.Consumers[group] = consumer
	}
}

// fillDefaults takes the names that Debezium's event router expects.
func (c *Columns) fillDefaults() {
	c.ID = cmp.Or(c.ID, "id")
	c.AggregateType = cmp.Or(c.AggregateType, "aggregatetype")
	c.AggregateID = cmp.Or(c.AggregateID, "aggregateid")
	c.EventType = cmp.Or(c.EventType, "type")
	c.Payload = cmp.Or(c.Payload, "payload")
}
