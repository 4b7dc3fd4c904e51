package inspect

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/outbox/outbox/internal/claims"
	"github.com/outbox/outbox/internal/cursor"
	"github.com/outbox/outbox/internal/deadletter"
	"github.com/outbox/outbox/internal/observe"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/topics"
)

// Trace is the path of one event.
type Trace struct {
	ID string `json:"id"`
	// Row is nil if the table has none, and Record if none was found in Kafka.
	Row    *Row   `json:"row"`
	Record *Event `json:"record"`
	// Searched counts the records that were read in looking for it.
	Searched int64 `json:"searched"`
	// Groups holds those that read the event's topic.
	Groups []GroupFate `json:"groups"`
	// Unseen says which parts could not be looked at, and why.
	Unseen []string `json:"unseen"`
	// NoRow and NoRecord are set once the table or Kafka has been searched in vain, and not if it could not be.
	NoRow    bool `json:"-"`
	NoRecord bool `json:"-"`
}

// Row is an event's row. What a mapped table lacks is left out.
type Row struct {
	Seq           *int64     `json:"seq,omitempty"`
	CreatedAt     *time.Time `json:"created_at,omitempty"`
	AggregateType string     `json:"aggregate_type"`
	AggregateID   string     `json:"aggregate_id"`
	Type          string     `json:"type"`
	Topic         string     `json:"topic"`
}

// GroupFate is what one group has done with the event.
type GroupFate struct {
	Group string `json:"group"`
	deadletter.Fate
	// Ahead counts the records that a waiting group must take first.
	Ahead int64 `json:"ahead,omitempty"`
}

// The states of an event of which a group's database says nothing.
const (
	Waiting deadletter.State = "waiting"
	// Passed is an event that the group is beyond: it was ignored, its claim is pruned, or the file names no database.
	Passed deadletter.State = "passed"
)

// Found reports whether any part knows of the event.
func (t Trace) Found() bool {
	return t.Row != nil || t.Record != nil || slices.ContainsFunc(t.Groups, func(g GroupFate) bool { return g.State != deadletter.Unknown })
}

// Follow looks for an event in the table, in Kafka and in each group. It reads about limit records at most, and
// calls progress with each few. A server that is down leaves the rest.
func Follow(ctx context.Context, p *pipeline.Pipeline, id string, limit int64, progress func(int)) (Trace, error) {
	first, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	o := observe.Pipeline(first, p)

	t := Trace{ID: id, Groups: []GroupFate{}, Unseen: []string{}}
	unseen := func(err error) {
		if err != nil {
			t.Unseen = append(t.Unseen, err.Error())
		}
	}
	if db := o.Database; db != nil {
		err := db.Err
		if err == nil {
			t.Row, err = readRow(ctx, p, db.Table, id)
		}
		unseen(err)
		t.NoRow = err == nil && t.Row == nil
	}
	if unseen(o.Kafka.Err); o.Kafka.Err == nil {
		s := search{pipeline: p, id: claims.ID(id, ""), limit: limit, progress: progress}
		err := s.run(ctx, id, t.Row)
		unseen(err)
		t.Record, t.Searched, t.NoRecord = s.found, s.read, err == nil && s.found == nil
	}
	for _, group := range slices.Sorted(maps.Keys(p.Spec.Consumers)) {
		if topic := t.topic(); topic == "" || slices.Contains(p.Spec.Consumers[group].Topics, topic) {
			fate, err := t.fateIn(ctx, p, o, group)
			t.Groups = append(t.Groups, fate)
			unseen(err)
		}
	}
	return t, ctx.Err()
}

func (t Trace) topic() string {
	switch {
	case t.Record != nil:
		return t.Record.Topic
	case t.Row != nil:
		return t.Row.Topic
	}
	return ""
}

func readRow(ctx context.Context, p *pipeline.Pipeline, described *observe.Table, id string) (*Row, error) {
	if described == nil {
		return nil, fmt.Errorf("table %s does not exist", p.Events())
	}
	table, columns := cursor.Named(p), p.Spec.Database.Outbox().Columns
	column := func(name, kind string) string {
		if name == "" {
			return "null::" + kind
		}
		return cursor.Column(name) + "::" + kind
	}
	hasID, ids := described.HasID(p.Spec, []string{id})
	rows, _ := p.DB.Query(ctx, fmt.Sprintf(`select %s, %s, coalesce(%s, ''), coalesce(%s, ''), coalesce(%s, ''), %s from %s e where %s limit 1`,
		column(columns.Seq, "bigint"), table.CreatedAt(), column(columns.AggregateType, "text"), column(columns.AggregateID, "text"),
		column(columns.EventType, "text"), table.Route(), p.Events(), hasID), pgx.NamedArgs{"ids": ids})
	row, err := pgx.CollectOneRow(rows, pgx.RowToAddrOfStructByPos[Row])
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	} else if err != nil {
		return nil, observe.DatabaseError(p.Events(), err)
	}
	row.Topic = table.TopicOf(row.Topic)
	return row, nil
}

// fateIn reads the group's position before its claims. The other way round, an event that is applied in between
// would seem to have been passed over.
func (t Trace) fateIn(ctx context.Context, p *pipeline.Pipeline, o *observe.Observation, group string) (GroupFate, error) {
	fate := GroupFate{Group: group, Fate: deadletter.Fate{State: deadletter.Unknown}}
	consumer := o.Consumers[group]
	if consumer != nil && consumer.Err != nil {
		return fate, consumer.Err
	}
	var err error
	if t.Record != nil {
		fate.State, fate.Ahead, err = t.Record.standing(ctx, p, group)
	} else if t.Row != nil && len(t.Unseen) == 0 {
		fate.State = Waiting
	}
	if consumer == nil {
		return fate, err
	}
	stored, storeErr := deadletter.Group{Name: group, DB: p.ConsumerDBs[group]}.Fate(ctx, t.ID, t.topic())
	if storeErr != nil {
		return GroupFate{Group: group, Fate: deadletter.Fate{State: deadletter.Unknown}}, storeErr
	} else if stored.State != deadletter.Unknown {
		return GroupFate{Group: group, Fate: stored}, nil
	}
	return fate, err
}

// standing compares the record's offset with the group's position.
func (l Location) standing(ctx context.Context, p *pipeline.Pipeline, group string) (state deadletter.State, ahead int64, err error) {
	retained, err := topics.Retained(ctx, p, l.Topic)
	if err != nil {
		return deadletter.Unknown, 0, err
	}
	partition := topics.Partition{Topic: l.Topic, Number: l.Partition}
	var g observe.Group
	g.ReadStore(ctx, p, group)
	g.ReadPlaces(ctx, p, group, topics.Ranges{partition: retained[partition]})
	switch {
	case g.Err != nil:
		return deadletter.Unknown, 0, g.Err
	case g.Places[0].Next > l.Offset:
		return Passed, 0, nil
	}
	return Waiting, l.Offset - g.Places[0].Next, nil
}
