package plan

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/outbox/outbox/internal/observe"
	"github.com/outbox/outbox/internal/schema"
	"github.com/outbox/outbox/internal/spec"
)

// consumers prepares each group's database.
func (p planner) consumers() {
	for _, group := range slices.Sorted(maps.Keys(p.s.Consumers)) {
		p.claimsOutlastEvents(group)
		found := p.Consumers[group]
		if found == nil {
			continue
		}
		changes := migrationChanges(group+"/"+schema.DedupeName, p.dedupeMigrations[min(found.Migrations, len(p.dedupeMigrations)):])
		switch from, to := spec.Duration(found.Retention), p.s.Consumers[group].Retention; {
		case from == 0:
			changes = append(changes, Change{Create, "group", group, []Setting{added("retention", to)}})
		case time.Duration(from-to).Abs() >= time.Microsecond:
			changes = append(changes, Change{Update, "group", group, []Setting{changed("retention", from, to)}})
		}
		if len(changes) > 0 {
			p.Add(Step{Title: "prepare the database of group " + group, Changes: changes, Do: prepareConsumer(group)})
		}
	}
}

func prepareConsumer(group string) func(context.Context, Runner) error {
	return func(ctx context.Context, r Runner) error {
		db := r.ConsumerDBs[group]
		if err := r.awaitLocks(ctx, func() error { return schema.Dedupe(schema.DedupeName).Migrate(ctx, db) }); err != nil {
			return err
		}
		// The update would not see a row that its own statement inserted.
		var id int
		if err := db.QueryRow(ctx, "select dedupe.group_id($1)", group).Scan(&id); err != nil {
			return err
		}
		_, err := db.Exec(ctx, "update dedupe.groups set retention = $2::bigint * interval '1 microsecond' where id = $1",
			id, time.Duration(r.Spec.Consumers[group].Retention).Microseconds())
		return err
	}
}

// assumedRowRetention is taken for the outbox behind another team's topic, of which Kafka says nothing.
const assumedRowRetention = spec.Duration(3 * 24 * time.Hour)

// claimsOutlastEvents covers the topics that no file routes to. The loader has checked the others.
func (p planner) claimsOutlastEvents(group string) {
	consumer := p.s.Consumers[group]
	for _, name := range consumer.Topics {
		if _, _, routed := p.routeTo(name); routed {
			continue
		}
		topic, exists := p.Kafka.Topics[name]
		if !exists {
			p.Notef("topic %s, which group %s reads, does not exist yet", name, group)
		}
		if topic.Config == nil {
			continue
		}
		kept := spec.FromMillis(topic.Number(observe.RetentionMillis))
		if needed := min(kept+assumedRowRetention, spec.Forever); consumer.Retention < needed {
			p.refuse(Refusal{
				Name: "claims_too_short",
				Reason: fmt.Sprintf("group %s keeps its claims for %s, but an event can come again for longer: %s in an outbox, then %s in topic %s",
					group, consumer.Retention, assumedRowRetention, kept, name),
				Way: fmt.Sprintf("set consumers.%s.retention to %s", group, needed),
			})
		}
	}
}

// routeTo finds a route to the topic in any file of the call.
func (p planner) routeTo(topic string) (*spec.Pipeline, spec.Route, bool) {
	for _, s := range append([]*spec.Pipeline{p.s}, p.Together...) {
		for _, route := range s.Routes {
			if route.Topic == topic {
				return s, route, true
			}
		}
	}
	return nil, spec.Route{}, false
}
