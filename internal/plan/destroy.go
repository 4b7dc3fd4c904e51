package plan

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/outbox/outbox/internal/connectors"
	"github.com/outbox/outbox/internal/observe"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/schema"
	"github.com/outbox/outbox/internal/spec"
)

// remains is what destroy must know beyond the observation.
type remains struct {
	// connectGone is why Connect could not be reached, or nil.
	connectGone error
	// unpublished and unread say what would be lost, or are "".
	unpublished, unread string
}

// ForDestroy looks at the servers and returns the plan that removes the pipeline. It needs only those servers that
// hold something to remove, and does without a Connect that is gone.
func ForDestroy(ctx context.Context, p *pipeline.Pipeline, removal Removal, options Options) (*Plan, error) {
	o := observe.Pipeline(ctx, p)
	var left remains
	if o.Connect != nil && isGone(o.Connect.Err) {
		left.connectGone, o.Connect = o.Connect.Err, nil
	}
	needed := observe.Observation{Database: o.Database, Connect: o.Connect}
	if len(removal.Topics) > 0 {
		needed.Kafka = o.Kafka
	}
	if err := errors.Join(ctx.Err(), needed.Err()); err != nil {
		return nil, err
	}

	// The first plan shows whether there is anything to remove, and so whether it matters what is unpublished.
	draft := decideDestroy(p.Spec, o, left, removal, options)
	if len(draft.Steps) == 0 || len(draft.Refusals) > 0 {
		return draft, nil
	}
	if p.Spec.Database != nil && !slices.Contains(options.Allow, Unpublished) {
		left.unpublished = unpublished(ctx, p, o)
	}
	var err error
	if !slices.Contains(options.Allow, Unread) {
		left.unread, err = unread(ctx, p, removal.Topics)
	}
	return decideDestroy(p.Spec, o, left, removal, options), errors.Join(ctx.Err(), err)
}

// isGone includes the answer of a proxy that has nothing behind it.
func isGone(err error) bool {
	refusal, answered := errors.AsType[*connectors.Refusal](err)
	return errors.Is(err, connectors.ErrUnreachable) || answered && refusal.Status >= http.StatusBadGateway
}

func decideDestroy(s *spec.Pipeline, o *observe.Observation, left remains, removal Removal, options Options) *Plan {
	p := planner{New(s.Name), facts{Observation: o}, options, s}
	if s.Database != nil {
		if !p.isOurs() {
			return p.Plan
		}
		p.endRelay()
		p.removeStream()
	}
	if removal.Table && p.Database.Migrations > 0 {
		p.Add(dropTable(s, !slices.Contains(p.Allow, Unpublished)))
	}
	p.deleteTopics(removal.Topics)

	if left.connectGone != nil && len(p.Steps) > 0 {
		p.Notef("%v", left.connectGone)
	}
	if left.unpublished != "" {
		way := "stop the writers and let the relay finish (outbox-ctl status), or pass --allow " + string(Unpublished)
		if s.OwnsTable() && !removal.Table {
			way += ": the rows then stay, and the next apply sends them"
		}
		p.refuse(Refusal{Name: "unpublished", Allow: Unpublished, Reason: left.unpublished, Way: way})
	}
	if left.unread != "" {
		p.refuse(Refusal{
			Name: "unread", Allow: Unread,
			Reason: "a topic is still needed by " + left.unread,
			Way:    "let the group finish, or pass --allow " + string(Unread),
		})
	}
	return p.Plan
}

// endRelay stops whatever publishes, and starts it again if an event has come in since the plan was made.
func (p planner) endRelay() {
	relay := p.Database.Relay()
	var resume []Step
	// A switch of relays that was cut short leaves both running.
	if relay == spec.Polling {
		p.Add(suspendPolling())
		resume = append(resume, setRelay(observe.NoRelay, spec.Polling))
	}
	if p.forwards() && !slices.Contains(p.Allow, Unpublished) {
		p.Add(awaitEarlierEvents())
	}
	p.ensureStopped()
	if stored := p.connector(); stored != nil && stored.Status.State() == connectors.Running {
		resume = append(resume, StartConnector(p.s))
	}
	if len(p.Steps) > 0 && !slices.Contains(p.Allow, Unpublished) && !p.forwards() {
		p.Add(Step{Title: "check that every event is published", Do: allPublished}.orElse(resume...))
	}
	if relay == spec.Debezium {
		p.Add(setRelay(relay, observe.NoRelay))
	}
}

func dropTable(s *spec.Pipeline, check bool) Step {
	step := titled("drop", []Change{{Action: Delete, Kind: "table", Name: table(s)}})
	step.Do = func(ctx context.Context, r Runner) error {
		return r.awaitLocks(ctx, func() error {
			return pgx.BeginFunc(ctx, r.DB, func(tx pgx.Tx) error {
				if _, err := tx.Exec(ctx, schema.SetLockTimeout); err != nil {
					return err
				}
				if check && observe.ReadDatabase(ctx, r.Pipeline).Table != nil {
					// No row can come in between the check and the drop, while the check can still read.
					if _, err := tx.Exec(ctx, "lock table "+r.Events()+" in share mode"); err != nil {
						return err
					}
					if err := allPublished(ctx, r); err != nil {
						return err
					}
				}
				_, err := tx.Exec(ctx, schema.DropOutbox(s.Database.Schema))
				return err
			})
		})
	}
	return step
}

func (p planner) deleteTopics(named []string) {
	var names []string
	var changes []Change
	for _, name := range slices.Compact(slices.Sorted(slices.Values(named))) {
		if _, exists := p.Kafka.Topics[name]; exists {
			names, changes = append(names, name), append(changes, Change{Action: Delete, Kind: "topic", Name: name})
		}
	}
	if len(names) == 0 {
		return
	}
	step := titled("delete", changes)
	step.Do = func(ctx context.Context, r Runner) error {
		if !slices.Contains(p.Allow, Unread) {
			if group, err := unread(ctx, r.Pipeline, names); err != nil {
				return err
			} else if group != "" {
				return errors.New("it is still needed by " + group)
			}
		}
		results, err := r.Admin.DeleteTopics(ctx, names...)
		for _, result := range results.Sorted() {
			if result.Err != nil && !errors.Is(result.Err, kerr.UnknownTopicOrPartition) {
				return fmt.Errorf("topic %s: %w", result.Topic, result.Err)
			}
		}
		return err
	}
	p.Add(step)
}

// unread names a group that has records of the topics still to read, or returns "".
func unread(ctx context.Context, p *pipeline.Pipeline, names []string) (string, error) {
	logs, err := readable(ctx, p, names)
	if err != nil || len(logs) == 0 {
		return "", err
	}
	readers, err := readGroups(ctx, p)
	return behind(logs, readers), err
}
