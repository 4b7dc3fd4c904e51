// Package health says whether a pipeline's events flow, and if not, why and what to run.
//
// Read gathers facts from the servers, and a pure function turns them into a Report. The same
// report feeds status, the metrics and the status page.
package health

import (
	"slices"
	"time"

	"github.com/outbox/outbox/internal/check"
)

// Report is one look at a pipeline. A part that does not exist, or could not be seen, is nil.
type Report struct {
	Pipeline   string    `json:"pipeline"`
	ObservedAt time.Time `json:"observed_at"`
	// Healthy says that no check has failed.
	Healthy   bool       `json:"healthy"`
	Relay     Relay      `json:"relay"`
	Table     *Table     `json:"table"`
	Slot      *Slot      `json:"slot"`
	Connector *Connector `json:"connector"`
	Lag       *Lag       `json:"lag"`
	Audit     *Audit     `json:"audit"`
	Topics    []Topic    `json:"topics"`
	Groups    []Group    `json:"groups"`
	Checks    []Check    `json:"checks"`
	// RestartHelps says that the connector has failed for a reason that a restart may cure.
	RestartHelps bool `json:"-"`
}

// Relay is what moves rows to Kafka, as far as it changes what can be seen.
type Relay string

// The relays. NoRelay is that of a consuming team's file.
const (
	Debezium Relay = "debezium"
	External Relay = "external"
	Polling  Relay = "polling"
	NoRelay  Relay = "none"
)

// Table is the outbox table.
type Table struct {
	Name string `json:"name"`
	// Rows is an estimate, since counting would take as long as the table is large.
	Rows  int64 `json:"rows"`
	Bytes Bytes `json:"bytes"`
	// LastSeq rises with every insert.
	LastSeq *int64   `json:"last_seq"`
	Oldest  *Seconds `json:"oldest_seconds"`
}

// Slot is a replication slot.
type Slot struct {
	Name      string `json:"name"`
	Active    bool   `json:"active"`
	WALStatus string `json:"wal_status"`
	// Retained is the WAL that the slot keeps on disk, and Unconfirmed the part that its reader has yet to confirm.
	Retained    Bytes `json:"retained_bytes"`
	Unconfirmed Bytes `json:"unconfirmed_bytes"`
	// Room is how much more WAL may be written before the slot is lost; nil where there is no cap.
	Room *Bytes `json:"room_bytes"`
}

// Connector is what Connect says of the connector.
type Connector struct {
	Name  string   `json:"name"`
	State string   `json:"state"`
	Tasks []string `json:"tasks"`
}

// Lag is how far Kafka is behind the table.
type Lag struct {
	// Seconds is the age of the connector's stored position, which heartbeats keep at a few seconds.
	// Where there is none to be seen, it is the same as Oldest.
	Seconds *Seconds `json:"seconds"`
	// Events counts committed rows that are not yet in Kafka, and Oldest is the age of the first.
	Events *int64   `json:"events"`
	Oldest *Seconds `json:"oldest_unpublished_seconds"`
}

// Audit is what is known of rows being read back from Kafka.
type Audit struct {
	// Age is the time since the last verify; nil if none has run.
	Age     *Seconds `json:"age_seconds"`
	Missing int64    `json:"missing"`
}

// Topic is a topic that the pipeline writes or reads.
type Topic struct {
	Name       string `json:"name"`
	Partitions int    `json:"partitions"`
	// Records are those that Kafka still has, and Written all that it ever took.
	Records int64 `json:"records"`
	Written int64 `json:"written"`
}

// Group is a consumer group.
type Group struct {
	Name string `json:"name"`
	// Lag is nil when Kafka could not be asked, and Store when the group's database is not in the file or is down.
	Lag   *GroupLag   `json:"lag"`
	Store *GroupStore `json:"store"`
}

// GroupLag is how far a group is behind its topics.
type GroupLag struct {
	Members int   `json:"members"`
	Events  int64 `json:"events"`
	// Seconds is the age of the oldest record that the group has yet to take.
	Seconds Seconds `json:"seconds"`
	// Consumed is the sum of the group's offsets.
	Consumed int64 `json:"consumed"`
}

// GroupStore is what a group keeps in its database.
type GroupStore struct {
	DeadLetters int64   `json:"dead_letters"`
	HeldKeys    int64   `json:"held_keys"`
	HeldEvents  int64   `json:"held_events"`
	Causes      []Cause `json:"causes"`
	// Bytes is the size of the consumer tables, which the groups of one database share.
	Bytes Bytes `json:"bytes"`
}

// Cause counts dead letters of one kind. It has no error text, which may quote a payload.
type Cause struct {
	Reason    string `json:"reason"`
	EventType string `json:"event_type"`
	Count     int64  `json:"count"`
}

// Stage is a step on the way from the table to the consumers.
type Stage string

// The stages, in the order in which an event passes them.
const (
	AtTable    Stage = "table"
	AtSlot     Stage = "slot"
	AtRelay    Stage = "relay"
	AtKafka    Stage = "kafka"
	AtConsumer Stage = "consumer"
)

// Check is a named result, and where on the way it applies.
type Check struct {
	check.Result
	Stage Stage  `json:"stage"`
	Group string `json:"group,omitempty"`
}

// Label is the check's name, with its group if it has one.
func (c Check) Label() string {
	if c.Group == "" {
		return c.Name
	}
	return c.Name + " (" + c.Group + ")"
}

var bySeverity = []check.Severity{check.Failure, check.Warning, check.Unknown, check.OK}

// Findings returns the checks that did not pass, worst first.
// The symptoms of one cause share its fix, so only the first check with a fix keeps it.
func (r Report) Findings() []Check {
	found := slices.DeleteFunc(slices.Clone(r.Checks), func(c Check) bool { return c.Severity == check.OK })
	slices.SortStableFunc(found, func(a, b Check) int {
		return slices.Index(bySeverity, a.Severity) - slices.Index(bySeverity, b.Severity)
	})
	for i, c := range found {
		if slices.ContainsFunc(found[:i], func(earlier Check) bool { return earlier.Fix == c.Fix }) {
			found[i].Fix = ""
		}
	}
	return found
}

// Failures returns the checks that failed.
func (r Report) Failures() []Check {
	return slices.DeleteFunc(slices.Clone(r.Checks), func(c Check) bool { return c.Severity != check.Failure })
}

// Fails reports whether a check of that name failed.
func (r Report) Fails(name string) bool {
	return slices.ContainsFunc(r.Failures(), func(c Check) bool { return c.Name == name })
}

// Severity is the worst result at a stage. The group is "" except at AtConsumer.
func (r Report) Severity(stage Stage, group string) check.Severity {
	at := func(c Check) bool { return c.Stage == stage && c.Group == group }
	findings := r.Findings()
	if i := slices.IndexFunc(findings, at); i >= 0 {
		return findings[i].Severity
	}
	if slices.ContainsFunc(r.Checks, at) {
		return check.OK
	}
	return check.Unknown
}
