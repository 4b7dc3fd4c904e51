package plan

import (
	"context"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/outbox/outbox/internal/observe"
	"github.com/outbox/outbox/internal/spec"
)

// routes makes the guard's routes and the table's owner match the file.
func (p planner) routes() {
	if !p.s.OwnsTable() {
		return
	}
	changes := p.ownerChanges()
	for _, aggregateType := range slices.Sorted(maps.Keys(p.s.Routes)) {
		if change, differs := p.routeChange(aggregateType); differs {
			changes = append(changes, change)
		}
	}
	for _, aggregateType := range slices.Sorted(maps.Keys(p.Database.Routes)) {
		if _, kept := p.s.Routes[aggregateType]; !kept {
			changes = append(changes, Change{Action: Delete, Kind: "route", Name: aggregateType})
			p.Notef("new events of type %s will be refused; its rows and topic %s stay", aggregateType, p.Database.Routes[aggregateType].Topic)
		}
	}
	if len(changes) > 0 {
		p.Add(Step{Title: "set the routes", Changes: changes, Do: setRoutes})
	}
}

func (p planner) ownerChanges() []Change {
	owner, limit := p.Database.Owner, int(Sized(p.s, p.Observation).MaxEventSize)
	change := Change{Action: Update, Kind: "pipeline", Name: p.s.Name}
	if owner == nil {
		change.Action, change.Settings = Create, []Setting{added("table", table(p.s)), added("max_event_size", limit)}
		return []Change{change}
	}
	if owner.Name != p.s.Name {
		change.Settings = append(change.Settings, changed("name", owner.Name, p.s.Name))
	}
	if owner.MaxEventBytes < limit {
		change.Settings = append(change.Settings, changed("max_event_size", owner.MaxEventBytes, limit))
	}
	if change.Settings == nil {
		return nil
	}
	return []Change{change}
}

func (p planner) routeChange(aggregateType string) (Change, bool) {
	topic, limit := p.s.Routes[aggregateType].Topic, int(p.s.MaxEventSize)
	change := Change{Action: Update, Kind: "route", Name: aggregateType}
	stored, exists := p.Database.Routes[aggregateType]
	if !exists {
		change.Action, change.Settings = Create, []Setting{added("topic", topic)}
		return change, true
	}
	if stored.Topic != topic {
		change.Settings = append(change.Settings, changed("topic", stored.Topic, topic))
		if aggregateType != spec.PingRoute {
			p.refuseMove(move{aggregateType, stored.Topic, topic}.String())
		}
	}
	if stored.MaxEventBytes != limit {
		change.Settings = append(change.Settings, changed("max_event_size", stored.MaxEventBytes, limit))
	}
	if !stored.TopicMade {
		change.Settings = append(change.Settings, changed("topic_made", false, true))
	}
	return change, change.Settings != nil
}

func (p planner) refuseMove(what string) {
	p.refuse(Refusal{
		Name: "route_moved", Allow: Reorder,
		Reason: what + ", and an aggregate's new events could then take effect before its old ones",
		Way:    "stop the writers, wait until outbox-ctl status shows no lag, and apply with --allow " + string(Reorder),
	})
}

// setRoutes takes only row locks that no writer waits for.
func setRoutes(ctx context.Context, r Runner) error {
	var types, topics []string
	for aggregateType, route := range r.Spec.Routes {
		types, topics = append(types, aggregateType), append(topics, route.Topic)
	}
	routes, limit := r.Table("routes"), int(r.Spec.MaxEventSize)
	var batch pgx.Batch // one transaction
	batch.Queue("insert into "+r.Table("pipeline")+` as p (name, relay, max_event_bytes)
		select $1, $2, greatest($3, max(max_event_bytes)) from `+routes+`
		on conflict ((true)) do update set name = excluded.name, max_event_bytes = greatest(p.max_event_bytes, excluded.max_event_bytes)`,
		r.Spec.Name, string(observe.NoRelay), limit)
	batch.Queue("delete from "+routes+" where aggregate_type <> all($1)", types)
	batch.Queue("insert into "+routes+` (aggregate_type, topic, max_event_bytes, topic_made)
		select *, $3::int, true from unnest($1::text[], $2::text[])
		on conflict (aggregate_type) do update set topic = excluded.topic, max_event_bytes = excluded.max_event_bytes, topic_made = true`,
		types, topics, limit)
	return r.DB.SendBatch(ctx, &batch).Close()
}
