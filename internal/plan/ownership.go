package plan

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/outbox/outbox/internal/check"
	"github.com/outbox/outbox/internal/connectors"
	"github.com/outbox/outbox/internal/observe"
)

// isOurs refuses a table, slot or connector that belongs to another pipeline, and reports whether there was none.
func (p planner) isOurs() bool {
	before := len(p.Refusals)
	p.tableIsOurs()
	if p.s.UsesDebezium() {
		p.slotIsOurs()
	}
	if p.Connect != nil {
		p.connectorIsOurs()
		p.slotHasNoRival()
	}
	return len(p.Refusals) == before
}

func (p planner) tableIsOurs() {
	db, name := p.Database, table(p.s)
	switch {
	case !p.s.OwnsTable():
	case db.Table != nil && db.Migrations == 0:
		p.refuse(Refusal{
			Name:   "foreign_table",
			Reason: fmt.Sprintf("table %s exists, and our migrations did not make it", name),
			Way:    "map it under database.table, or choose another database.schema",
		})
	case db.Owner != nil && db.Owner.Name != p.s.Name && (db.Owner.Relay != observe.NoRelay || p.hasSlotOf(db.Owner.Name)):
		p.refuse(Refusal{
			Name: "renamed",
			Reason: fmt.Sprintf("table %s belongs to pipeline %s: as %s it would get a second relay, with no position",
				name, db.Owner.Name, p.s.Name),
			Way: "for a second pipeline, choose another database.schema\n" +
				fmt.Sprintf("to rename this one, run outbox-ctl destroy under the name %s, and then apply", db.Owner.Name),
		})
	}
}

func (p planner) hasSlotOf(pipeline string) bool {
	return slices.ContainsFunc(p.Database.Slots, func(slot observe.Slot) bool {
		return slot.Database == p.Database.Name && slot.Name == strings.ReplaceAll(pipeline, "-", "_")
	})
}

func (p planner) slotIsOurs() {
	db := p.Database
	var whose string
	switch slot, publication := db.Slot, db.Publication; {
	case slot != nil && slot.Database != db.Name:
		whose = fmt.Sprintf("slot %s belongs to %s", slot.Name, cmp.Or(prefixed("database ", slot.Database), "a standby or a backup"))
	case slot != nil && slot.Plugin != "pgoutput" && !p.s.Connect.AsWritten:
		whose = fmt.Sprintf("slot %s belongs to a reader of %s", slot.Name, slot.Plugin)
	case p.s.OwnsTable() && db.Relay() == observe.NoRelay && publication != nil && publication.Shared:
		whose = fmt.Sprintf("publication %s carries other tables than %s", p.s.Publication(), table(p.s))
	case p.s.OwnsTable() && db.Owner == nil && db.Table == nil && slot != nil && publication == nil && p.connector() == nil:
		whose = fmt.Sprintf("slot %s is older than table %s", slot.Name, table(p.s))
	case slot != nil && slot.Active() && slot.Confirmed != 0 && p.Connect != nil && p.connector() == nil:
		whose = fmt.Sprintf("slot %s is being read by process %d, and this Connect has no connector %s", slot.Name, slot.ActivePID, p.s.Connector())
	default:
		return
	}
	p.refuse(Refusal{
		Name:   "slot_taken",
		Reason: whose + ": two readers of one slot or publication each miss events",
		Way:    "check database.url and connect.url, or give this pipeline another name; outbox-ctl slots lists every slot",
	})
}

func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}

func (p planner) connectorIsOurs() {
	// A connector may be given a cluster of its own to write to. The canary then shows whether it is ours.
	_, redirected := p.s.Connect.Config["producer.override.bootstrap.servers"]
	if theirs := p.Connect.Worker.KafkaClusterID; p.Kafka.Err == nil && theirs != p.Kafka.ClusterID && !redirected {
		p.refuse(Refusal{
			Name:   "other_cluster",
			Reason: fmt.Sprintf("Connect writes to Kafka cluster %s, and kafka.brokers is cluster %s", theirs, p.Kafka.ClusterID),
			Way:    "point connect.url and kafka.brokers at the same environment",
		})
	}
	stored := p.connector()
	if stored == nil {
		return
	}
	config, db := stored.Config, p.s.Database
	switch {
	case !config.IsPostgres() || !config.Captures(db.Schema, db.Outbox().Name) || config.Slot() != p.s.Slot():
		p.refuse(Refusal{
			Name: "connector_taken",
			Reason: fmt.Sprintf("connector %s exists, and does not read table %s through slot %s: what it has not yet sent would be lost",
				p.s.Connector(), table(p.s), p.s.Slot()),
			Way: "give the new pipeline another name; to replace the old one, move its writers over, and then destroy it",
		})
	// Another address is a failover or a move only if the pipeline is there to be found.
	case !p.sameDatabaseName(config) || !p.sameServer(config) && p.Database.Slot == nil:
		p.refuse(Refusal{
			Name: "other_database", Allow: OtherDatabase,
			Reason: fmt.Sprintf("connector %s reads %s, which is not the file's database", p.s.Connector(), address(config)),
			Way:    "check that connect.url and database.url belong to the same environment",
		})
	}
}

func (p planner) sameDatabaseName(c connectors.Config) bool {
	name, _ := url.QueryUnescape(c["database.dbname"])
	return name == p.Database.Name || name == p.s.Connect.Database.Name
}

func (p planner) sameServer(c connectors.Config) bool {
	db := p.s.Connect.Database
	return strings.EqualFold(c["database.hostname"], db.Host) && port(c) == port(connectors.Desired(p.s))
}

func port(c connectors.Config) string { return cmp.Or(c["database.port"], "5432") }

func address(c connectors.Config) string {
	c = c.Redacted()
	return c["database.hostname"] + ":" + port(c) + "/" + c["database.dbname"]
}

// others returns, sorted, the other Debezium connectors that read this database and fit.
func (p planner) others(fits func(connectors.Config) bool) []string {
	if p.Connect == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.Connect.Others)), func(name string) bool {
		c := p.Connect.Others[name].Config
		// Under another address, it is still this database if its slot is here.
		here := p.sameServer(c) || c.Slot() != p.s.Slot() && slices.ContainsFunc(p.Database.Slots, func(slot observe.Slot) bool {
			return slot.Name == c.Slot() && slot.Database == p.Database.Name
		})
		return !c.IsPostgres() || !p.sameDatabaseName(c) || !here || !fits(c)
	})
}

func (p planner) slotHasNoRival() {
	for _, name := range p.others(func(c connectors.Config) bool { return c.Slot() == p.s.Slot() }) {
		p.refuse(Refusal{
			Name:   "slot_taken",
			Reason: fmt.Sprintf("connector %s reads slot %s: two readers of one slot each miss events", name, p.s.Slot()),
			Way:    "give this pipeline another name, or adopt that connector: outbox-ctl import " + check.ShellWord(name),
		})
	}
}

// tableIsFree refuses to start a second stream from the table, and reports whether it did not.
func (p planner) tableIsFree() bool {
	before := len(p.Refusals)
	for _, name := range p.others(func(c connectors.Config) bool {
		_, routes := c.Router()
		return routes && c.Slot() != p.s.Slot() && c.Captures(p.s.Database.Schema, p.s.Database.Outbox().Name)
	}) {
		p.refuse(Refusal{
			Name: "table_taken", Allow: SharedTable,
			Reason: fmt.Sprintf("connector %s already publishes table %s: each event would go out twice, in no common order", name, table(p.s)),
			Way:    "adopt that connector, which keeps its name and position: outbox-ctl import " + check.ShellWord(name),
		})
	}
	return len(p.Refusals) == before
}

// topicsAreFree refuses to start our table beside a hand-made outbox of this database that feeds one of its topics.
// While writers move from one table to the other, the two streams would race for each aggregate.
func (p planner) topicsAreFree() {
	if !p.s.OwnsTable() || p.established() {
		return
	}
	for _, name := range p.others(func(connectors.Config) bool { return true }) {
		router, routes := p.Connect.Others[name].Config.Router()
		// A router that reads each row's topic from a column, as ours does, shows nothing of where it writes.
		if !routes || router.Columns.AggregateType == "topic" {
			continue
		}
		for _, aggregateType := range slices.Sorted(maps.Keys(p.s.Routes)) {
			topic := p.s.Routes[aggregateType].Topic
			theirs, known := router.Topic(aggregateType)
			if _, reaches := router.Value(topic); known && theirs == topic || reaches && p.filled[topic] {
				p.refuse(Refusal{
					Name: "topic_taken", Allow: Reorder,
					Reason: fmt.Sprintf("connector %s feeds topic %s from another outbox of this database: "+
						"an aggregate's new events could overtake its old ones", name, topic),
					Way: "forward that table's inserts, and destroy its connector first: see \"Moving to our table\" in docs/adopting.md",
				})
				break
			}
		}
	}
}

// connector returns the pipeline's connector, or nil if there is none that we can see.
func (p planner) connector() *connectors.Connector {
	if p.Connect == nil {
		return nil
	}
	return p.Connect.Connector
}

func (p planner) offset() *connectors.Offset {
	if p.Connect == nil {
		return nil
	}
	return p.Connect.Offset
}
