package health

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/outbox/outbox/internal/audit"
	"github.com/outbox/outbox/internal/connectors"
	"github.com/outbox/outbox/internal/observe"
	"github.com/outbox/outbox/internal/relay"
	"github.com/outbox/outbox/internal/spec"
	"github.com/outbox/outbox/internal/topics"
)

// facts is everything that a report is made from.
type facts struct {
	spec   *spec.Pipeline
	maxLag time.Duration
	// now is by our clock. Times from the source database are compared with Database.Now instead.
	now time.Time
	*observe.Observation

	table    tableFacts
	tableErr error
	audit    *audit.Report
	polling  relay.State

	retained    topics.Ranges
	retainedErr error
	// lastSent is the timestamp of the newest event in Kafka.
	lastSent time.Time
	// backlog is nil where the unpublished rows cannot be told.
	backlog    *backlog
	backlogErr error

	groups map[string]*observe.Group
}

// backlog is the committed rows that are not in Kafka.
type backlog struct {
	// events are on their way, the first of them since oldest.
	events int64
	oldest time.Time
	// missing were passed over by the relay, as the doubtful ones seem to have been.
	missing  int64
	doubtful []string
	// wholeTable says that every row was looked for.
	wholeTable bool
}

// relay follows what the database records, so that an outdated file still gets a true report.
func (f *facts) relay() Relay {
	if f.Database == nil {
		return NoRelay
	}
	chosen := f.spec.Relay
	if recorded := f.Database.Relay(); recorded != observe.NoRelay {
		chosen = recorded
	}
	switch {
	case chosen == spec.Polling:
		return Polling
	case f.Connect == nil:
		return External
	}
	return Debezium
}

// applied reports whether the outbox table is there, is this pipeline's, and could be read.
func (f *facts) applied() bool {
	db := f.Database
	if db == nil || db.Err != nil || db.Table == nil || f.tableErr != nil {
		return false
	}
	return !f.spec.OwnsTable() || db.Owner != nil && db.Owner.Name == f.spec.Name
}

// audited reports whether anything is known of rows being read back. A mapped table keeps no record of that.
func (f *facts) audited() bool { return f.applied() && (f.spec.OwnsTable() || f.audit != nil) }

func (f *facts) slot() *observe.Slot {
	if db := f.Database; db != nil && db.Slot != nil && db.Slot.Database == db.Name && f.relay() != Polling {
		return db.Slot
	}
	return nil
}

func (f *facts) offset() *connectors.Offset {
	if f.relay() != Debezium || f.Connect.Connector == nil {
		return nil
	}
	return f.Connect.Offset
}

// offsetFault also judges an offset whose slot is gone, as it is after most restores.
func (f *facts) offsetFault() string {
	db := *f.Database
	db.Slot = cmp.Or(f.slot(), &observe.Slot{})
	if db.Slot.Active() {
		// After a reconnect Debezium may send again what it has confirmed, and its offset goes back for that long.
		// What a running connector has skipped is found by the audit.
		db.Slot = &observe.Slot{}
	}
	return db.OffsetFault(f.spec, f.offset())
}

func (f *facts) kafkaErr() error { return cmp.Or(f.Kafka.Err, f.retainedErr) }

func (f *facts) tableName() string {
	return f.spec.Database.Schema + "." + f.spec.Database.Outbox().Name
}

// report makes the report of the facts.
func (f *facts) report() Report {
	d := diagnose(f)
	r := Report{
		Pipeline: f.spec.Name, ObservedAt: f.now, Relay: f.relay(),
		Topics: f.topicsReport(), Groups: f.groupsReport(), Checks: d.checks, RestartHelps: d.restartHelps,
	}
	r.Healthy = len(r.Failures()) == 0
	if slot := f.slot(); slot != nil {
		r.Slot = new(slotReport(*slot))
	}
	if r.Relay == Debezium && f.Connect.Connector != nil {
		status := f.Connect.Connector.Status
		r.Connector = &Connector{Name: f.spec.Connector(), State: string(status.Connector.State), Tasks: []string{}}
		for _, task := range status.Tasks {
			r.Connector.Tasks = append(r.Connector.Tasks, string(task.State))
		}
	}
	if f.applied() {
		r.Table, r.Lag = f.tableReport(), f.lagReport()
	}
	if f.audited() {
		r.Audit = &Audit{Missing: f.missing()}
		if f.audit != nil {
			r.Audit.Age = new(seconds(f.Database.Now.Sub(f.audit.CheckedAt)))
		}
	}
	return r
}

func slotReport(slot observe.Slot) Slot {
	s := Slot{
		Name: slot.Name, Active: slot.Active(), WALStatus: slot.WALStatus,
		Retained: Bytes(slot.Retained), Unconfirmed: Bytes(slot.Unconfirmed), Room: (*Bytes)(slot.SafeWAL),
	}
	if slot.Lost() {
		s.WALStatus = walLost
	}
	return s
}

func (f *facts) tableReport() *Table {
	t := &Table{Name: f.tableName(), Rows: f.table.rows, Bytes: Bytes(f.table.bytes)}
	if f.table.ordered {
		t.LastSeq = new(max(f.table.last, f.table.drawn))
	}
	if !f.table.oldest.IsZero() {
		t.Oldest = new(seconds(f.Database.Now.Sub(f.table.oldest)))
	}
	return t
}

func (f *facts) lagReport() *Lag {
	lag := &Lag{}
	if b := f.backlog; b != nil {
		lag.Events, lag.Oldest = &b.events, new(Seconds(0))
		if b.events > 0 {
			*lag.Oldest = seconds(f.Database.Now.Sub(b.oldest))
		}
	}
	lag.Seconds = lag.Oldest
	if position := f.positionAge(); position != nil {
		lag.Seconds = new(seconds(*position))
	}
	return lag
}

func (f *facts) topicsReport() []Topic {
	list := []Topic{}
	for _, partition := range f.retained.Partitions() {
		if partition.Topic == f.spec.PingTopic() {
			continue
		}
		if len(list) == 0 || list[len(list)-1].Name != partition.Topic {
			list = append(list, Topic{Name: partition.Topic})
		}
		topic, offsets := &list[len(list)-1], f.retained[partition]
		topic.Partitions++
		topic.Records += offsets.Len()
		topic.Written += offsets.End
	}
	return list
}

func (f *facts) groupsReport() []Group {
	list := []Group{}
	for _, name := range f.groupNames() {
		g, group := f.groups[name], Group{Name: name}
		if g.Err == nil {
			group.Lag = &GroupLag{Members: g.Members, Events: g.Lag()}
			for _, place := range g.Places {
				group.Lag.Seconds = max(group.Lag.Seconds, seconds(place.Age(f.now)))
				group.Lag.Consumed += place.Next
			}
		}
		if s := g.Store; s != nil {
			group.Store = &GroupStore{DeadLetters: s.Dead, HeldKeys: s.HeldKeys, HeldEvents: s.Held, Causes: []Cause{}, Bytes: Bytes(g.StoreBytes)}
			for _, cause := range s.Causes {
				group.Store.Causes = append(group.Store.Causes, Cause{cause.Reason, cause.Type, cause.Dead})
			}
		}
		list = append(list, group)
	}
	return list
}

func (f *facts) groupNames() []string { return slices.Sorted(maps.Keys(f.spec.Consumers)) }
