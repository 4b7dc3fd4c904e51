package plan

import (
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/connectors"
	"github.com/outbox/outbox/internal/observe"
	"github.com/outbox/outbox/internal/schema"
	"github.com/outbox/outbox/internal/spec"
)

const servers = `
name: orders
kafka: {brokers: "localhost:9092"}
connect: {url: "http://localhost:8083"%CONNECT}
database: {url: "postgres://owner@localhost/shop"%DATABASE}
`

// file parses a pipeline. Lines that start with "connect:" or "database:" add to those sections.
func file(t require.TestingT, lines ...string) *spec.Pipeline {
	text := servers
	for _, line := range lines {
		section, more, _ := strings.Cut(line, ": ")
		if mark := "%" + strings.ToUpper(section); more != "" && strings.Contains(text, mark) {
			text = strings.Replace(text, mark, ", "+more+mark, 1)
		} else {
			text += line + "\n"
		}
	}
	s, err := spec.Parse("outbox.yaml", []byte(strings.NewReplacer("%CONNECT", "", "%DATABASE", "").Replace(text)))
	require.NoError(t, err)
	return s
}

// model is a set of servers that does what a plan says it would, and remembers what the order of steps depends on.
type model struct {
	facts
	t require.TestingT
	// unsent: rows may be in no slot. blind: the slot is older than its publication.
	// drained: the groups have read all that was published.
	unsent, blind, drained bool
}

func newModel(t require.TestingT, brokers int) *model {
	return &model{t: t, unsent: true, facts: facts{
		Observation: &observe.Observation{
			Database:  &observe.Database{Server: observe.Server{Version: 180000, Name: "shop", LSN: 1000}},
			Kafka:     observe.Kafka{ClusterID: "one", Brokers: brokers, Topics: map[string]observe.Topic{}},
			Connect:   &observe.Connect{Worker: connectors.Worker{KafkaClusterID: "one"}, Others: map[string]connectors.Connector{}},
			Consumers: map[string]*observe.Consumer{},
		},
		outboxMigrations: []schema.Migration{{Name: "001_events.sql"}, {Name: "002_more.sql"}},
		dedupeMigrations: []schema.Migration{{Name: "001_claims.sql"}},
		filled:           map[string]bool{},
		leftBehind:       map[string]bool{},
	}}
}

// settled returns servers to which the file has been applied, and through which events have flowed.
func settled(t require.TestingT, s *spec.Pipeline) *model {
	m := newModel(t, 1)
	if !s.OwnsTable() {
		m.createTable(s)
	}
	p := m.plan(s, ApplyRisks...)
	require.Empty(t, p.Refusals)
	m.run(s, p.Steps...)
	for name := range m.Kafka.Topics {
		m.filled[name], m.leftBehind[name] = true, true
	}
	return m
}

func (m *model) plan(s *spec.Pipeline, allow ...Risk) *Plan {
	for group, consumer := range s.Consumers {
		if m.Consumers[group] == nil && consumer.Database != "" {
			m.Consumers[group] = &observe.Consumer{}
		}
	}
	return decide(s, m.facts, Options{Allow: allow})
}

func (m *model) running() bool {
	return m.Connect != nil && m.Connect.Connector != nil && m.Connect.Connector.Status.State() == connectors.Running
}

func (m *model) setState(state connectors.State) {
	status := connectors.Status{Connector: connectors.Instance{State: state}}
	if state != connectors.Stopped {
		status.Tasks = []connectors.Instance{{State: state}}
	}
	m.Connect.Connector.Status = status
	if slot := m.Database.Slot; slot != nil {
		slot.ActivePID = map[bool]int32{true: 4711}[state == connectors.Running]
	}
}

func (m *model) createTable(s *spec.Pipeline) {
	c := s.Database.Outbox().Columns
	m.Database.Table = &observe.Table{Owner: "owner", Grants: map[string][]string{}, Columns: map[string]string{
		c.ID: "uuid", c.AggregateType: "text", c.AggregateID: "text", c.EventType: "text", c.Payload: s.Database.Payload.ColumnType(),
	}}
	m.Database.Routes = map[string]observe.Route{}
}

func (m *model) run(s *spec.Pipeline, steps ...Step) {
	for _, step := range steps {
		switch verb := strings.Join(strings.Fields(step.Title)[:2], " "); verb {
		case "remove any":
			require.Equal(m.t, connectors.Stopped, m.Connect.Connector.Status.State(), "Connect removes only a stopped connector's offsets")
			m.Connect.Offset = nil
		case "send the":
			require.False(m.t, m.running(), "a running connector would overtake the rows")
			require.NotNil(m.t, m.Database.Slot, "rows could commit between the sending and the slot")
			m.unsent, m.drained = false, false
		case "wait until":
			m.drained = !m.running() && m.Database.Relay() != spec.Polling
		}
		for _, change := range step.Changes {
			m.change(s, change)
		}
		m.check(s)
	}
}

func (m *model) change(s *spec.Pipeline, c Change) {
	to := map[string]string{}
	for _, setting := range c.Settings {
		if setting.To != nil {
			to[setting.Key] = *setting.To
		}
	}
	switch db := m.Database; c.Kind {
	case "migration":
		if group, _, found := strings.Cut(c.Name, "/dedupe/"); found {
			m.Consumers[group].Migrations++
		} else if db.Migrations++; db.Table == nil {
			m.createTable(s)
		}
	case "group":
		m.Consumers[c.Name].Retention = time.Duration(s.Consumers[c.Name].Retention)
	case "topic":
		m.changeTopic(c, to)
	case "pipeline":
		db.Owner = &observe.Owner{Name: c.Name, Relay: db.Relay(), MaxEventBytes: max(admitted(db), int(s.MaxEventSize))}
	case "route":
		if db.Routes[c.Name] = (observe.Route{Topic: s.Routes[c.Name].Topic, MaxEventBytes: int(s.MaxEventSize), TopicMade: true}); c.Action == Delete {
			delete(db.Routes, c.Name)
		}
	case "grant":
		role := strings.TrimPrefix(c.Name, "to ")
		if delete(db.Table.Grants, role); c.Action == Create {
			db.Table.Grants[role], db.Table.SchemaUsers = []string{"INSERT"}, append(db.Table.SchemaUsers, role)
		}
	case "relay":
		db.Owner.Relay, m.drained = spec.Relay(c.Name), false
	case "connector":
		m.changeConnector(s, c, to)
	default:
		m.changeCapture(c)
	}
}

func (m *model) changeTopic(c Change, to map[string]string) {
	topic, exists := m.Kafka.Topics[c.Name]
	require.Equal(m.t, c.Action != Create, exists, c.Name)
	if c.Action == Delete {
		delete(m.Kafka.Topics, c.Name)
		return
	}
	if !exists {
		topic.Config = map[string]string{}
		topic.Replicas, _ = strconv.Atoi(to["replicas"])
	}
	if partitions, err := strconv.Atoi(to["partitions"]); err == nil {
		require.True(m.t, !exists || m.drained, "keys moved while their events could be unread")
		topic.Partitions = int32(partitions)
	}
	maps.Copy(topic.Config, to)
	m.Kafka.Topics[c.Name] = topic
}

func (m *model) changeCapture(c Change) {
	switch db := m.Database; c.Kind + " " + string(c.Action) {
	case "publication create", "publication update":
		m.blind = m.blind || db.Slot != nil && c.Action == Create
		db.Publication = &observe.Publication{Inserts: true, HasTable: true}
		for column := range db.Table.Columns {
			db.Publication.Columns = append(db.Publication.Columns, column)
		}
	case "publication delete":
		require.Nil(m.t, db.Slot, "a slot without its publication skips rows")
		db.Publication = nil
	case "slot create":
		db.Slot = &observe.Slot{Name: c.Name, Database: db.Name, Plugin: "pgoutput", Restart: 900, Confirmed: 900}
		m.unsent, m.blind = true, db.Publication == nil
	case "slot delete":
		require.False(m.t, db.Slot.Active())
		db.Slot = nil
	case "table delete":
		db.Table, db.Owner, db.Routes, db.Migrations = nil, nil, nil, 0
	default:
		require.Fail(m.t, "a change that the model does not know", "%v", c)
	}
}

func (m *model) changeConnector(s *spec.Pipeline, c Change, to map[string]string) {
	switch state := connectors.State(to["state"]); {
	case c.Action == Delete:
		require.Nil(m.t, m.Connect.Offset, "the offsets would outlive the connector")
		m.Connect.Connector = nil
	case c.Action == Create:
		m.Connect.Connector = &connectors.Connector{Config: to}
		m.setState(connectors.Stopped)
	case state == connectors.Running:
		require.False(m.t, m.unsent && s.OwnsTable(), "the connector would overtake rows that are in no slot")
		m.setState(state)
		m.Connect.Offset, m.drained = &connectors.Offset{LSN: 950, Commit: 950}, false
	case state != "":
		m.setState(state)
	default:
		maps.Copy(m.Connect.Connector.Config, to)
		for _, setting := range c.Settings {
			if setting.To == nil {
				delete(m.Connect.Connector.Config, setting.Key)
			}
		}
	}
}

// check holds after every step, since a kill can come after any.
func (m *model) check(s *spec.Pipeline) {
	db := m.Database
	for aggregateType, route := range db.Routes {
		topic, exists := m.Kafka.Topics[route.Topic]
		require.True(m.t, exists, "route %s has no topic", aggregateType)
		require.Greater(m.t, int(topic.Number(observe.MaxMessageBytes)), route.MaxEventBytes, "the guard admits more than topic %s", route.Topic)
	}
	if !m.running() {
		return
	}
	require.True(m.t, db.Slot != nil && db.Publication != nil && !m.blind, "a connector runs without a sound slot")
	if s.OwnsTable() && db.Relay() == spec.Debezium {
		require.GreaterOrEqual(m.t, largestEvent(m.Connect.Connector.Config), admitted(db), "a row may be too large for the producer")
	}
}
