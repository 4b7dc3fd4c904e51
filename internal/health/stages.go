package health

import (
	"fmt"
	"strings"

	"github.com/outbox/outbox/internal/check"
	"github.com/outbox/outbox/internal/words"
)

// Summary is one stage in words, as the terminal and the status page show it.
type Summary struct {
	Stage    Stage
	Title    string
	Name     string
	Severity check.Severity
	// Facts is empty when the stage could not be seen.
	Facts []string
}

// Stages sums up each stage that the pipeline has, from the table to the consumers.
func (r Report) Stages() []Summary {
	var stages []Summary
	add := func(stage Stage, title, group string, describe func() (name string, facts []string)) {
		name, facts := describe()
		stages = append(stages, Summary{stage, title, name, r.Severity(stage, group), facts})
	}
	if r.Relay != NoRelay {
		add(AtTable, "Table", "", r.Table.describe)
	}
	switch r.Relay {
	case Debezium, External:
		add(AtSlot, "Slot", "", r.Slot.describe)
		add(AtRelay, "Connector", "", r.describeRelay)
	case Polling:
		add(AtRelay, "Relay", "", r.describeRelay)
	case NoRelay:
	}
	add(AtKafka, "Kafka", "", r.describeKafka)
	for _, group := range r.Groups {
		add(AtConsumer, "Group", group.Name, group.describe)
	}
	return stages
}

func (t *Table) describe() (string, []string) {
	if t == nil {
		return "", nil
	}
	facts := []string{"about " + words.Count(t.Rows, "row"), t.Bytes.String()}
	if t.Oldest != nil {
		facts = append(facts, "oldest "+t.Oldest.String())
	}
	return t.Name, facts
}

func (s *Slot) describe() (string, []string) {
	if s == nil {
		return "", nil
	}
	state := "inactive"
	if s.Active {
		state = "active"
	}
	facts := []string{state + ", " + s.WALStatus}
	if s.WALStatus == walLost {
		return s.Name, facts
	}
	room := "no cap"
	if s.Room != nil {
		room = s.Room.String() + " left under the cap"
	}
	return s.Name, append(facts, s.Retained.String()+" retained", s.Unconfirmed.String()+" unconfirmed", room)
}

func (r Report) describeRelay() (name string, facts []string) {
	if r.Relay != Debezium {
		name = string(r.Relay)
	}
	if c := r.Connector; c != nil {
		tasks := "no task"
		if len(c.Tasks) > 0 {
			tasks = "task " + strings.Join(c.Tasks, ", ")
		}
		name, facts = c.Name, []string{c.State + ", " + tasks}
	}
	if r.Lag == nil {
		return name, facts
	}
	if r.Lag.Seconds != nil {
		facts = append(facts, "lag "+r.Lag.Seconds.String())
	}
	if r.Lag.Events != nil {
		facts = append(facts, words.Count(*r.Lag.Events, "event")+" unpublished")
	}
	if r.Lag.Oldest != nil && *r.Lag.Oldest > 0 {
		facts = append(facts, "oldest "+r.Lag.Oldest.String())
	}
	return name, facts
}

func (r Report) describeKafka() (string, []string) {
	if len(r.Topics) == 0 {
		return "", nil
	}
	var all Topic
	for _, topic := range r.Topics {
		all.Partitions += topic.Partitions
		all.Records += topic.Records
	}
	facts := []string{words.Count(all.Partitions, "partition"), words.Count(all.Records, "record")}
	switch a := r.Audit; {
	case a == nil:
	case a.Missing > 0:
		facts = append(facts, words.Count(a.Missing, "event")+" missing")
	case a.Age == nil:
		facts = append(facts, "never verified")
	default:
		facts = append(facts, "verified "+a.Age.String()+" ago")
	}
	if len(r.Topics) == 1 {
		return r.Topics[0].Name, facts
	}
	return words.Count(len(r.Topics), "topic"), facts
}

func (g Group) describe() (name string, facts []string) {
	if lag := g.Lag; lag != nil {
		behind := "lag " + words.Count(lag.Events, "event")
		if lag.Events > 0 {
			behind += ", " + lag.Seconds.String()
		}
		facts = append(facts, words.Count(lag.Members, "member"), behind)
	}
	if s := g.Store; s != nil {
		facts = append(facts, fmt.Sprintf("%s, %s", words.Count(s.DeadLetters, "dead letter"), words.Count(s.HeldKeys, "held key")), "tables "+s.Bytes.String())
	}
	return g.Name, facts
}
