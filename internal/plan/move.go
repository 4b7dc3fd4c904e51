package plan

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/observe"
	"github.com/outbox/outbox/internal/record"
	"github.com/outbox/outbox/internal/topics"
)

// This file holds the two waits of a move from a hand-made outbox to our table.

// forwards reports whether a mapped table's new rows also go elsewhere, and its connector can still send the old ones.
func (p planner) forwards() bool {
	slot := p.Database.Slot
	return slices.Contains(p.Allow, Forwarded) && !p.s.OwnsTable() && slot != nil && slot.Active()
}

// awaitEarlierEvents returns the step that ends once the slot has passed every transaction that committed before it.
func awaitEarlierEvents() Step {
	return Step{Title: "wait until every earlier event is published", Do: func(ctx context.Context, r Runner) error {
		present := observe.ReadDatabase(ctx, r.Pipeline)
		if present.Err != nil {
			return present.Err
		}
		return r.Await(ctx, func() (string, error) {
			switch db := observe.ReadDatabase(ctx, r.Pipeline); {
			case db.Err != nil:
				return "", db.Err
			case db.PublicationFault(r.Spec) != "": // the slot would move all the same
				return "", fmt.Errorf("publication %s %s", r.Spec.Publication(), db.PublicationFault(r.Spec))
			case db.Slot != nil && db.Slot.Confirmed >= present.LSN:
				return "", nil
			}
			return fmt.Sprintf("slot %s to reach %s, which takes a heartbeat or a new event", r.Spec.Slot(), present.LSN), nil
		})
	}}
}

// takeOverTopics comes before the routes are set, which ends the time in which their topics are new to our table.
func (p planner) takeOverTopics() {
	if !p.s.OwnsTable() || slices.Contains(p.Allow, Reorder) {
		return
	}
	var names []string
	for _, aggregateType := range slices.Sorted(maps.Keys(p.s.Routes)) {
		if topic := p.s.Routes[aggregateType].Topic; p.filled[topic] && !p.Database.Routes[aggregateType].TopicMade {
			names = append(names, topic)
		}
	}
	if len(names) > 0 {
		p.Add(drainForeign(names))
	}
}

// drainForeign waits for the groups that are partway through topics that end in somebody else's records. Their keys may
// have other bytes than ours, so an aggregate's next event may go to another partition.
func drainForeign(names []string) Step {
	return Step{Title: "let every group finish the records of an earlier relay", Do: func(ctx context.Context, r Runner) error {
		foreign := map[string]bool{}
		logs, err := readableWith(ctx, r.Pipeline, names, func(last *kgo.Record) {
			foreign[last.Topic] = foreign[last.Topic] || !record.IsOurs(last)
		})
		maps.DeleteFunc(logs, func(at topics.Partition, _ topics.Range) bool { return !foreign[at.Topic] })
		if err != nil || len(logs) == 0 {
			return err
		}
		err = r.Await(ctx, func() (string, error) {
			readers, err := readGroups(ctx, r.Pipeline)
			// A group that has yet to begin will find both relays' records whenever we start.
			maps.DeleteFunc(readers, func(_ string, g reader) bool { return len(g.next) == 0 })
			return behind(logs, readers), err
		})
		if err != nil {
			return fmt.Errorf("%w\nlet the group finish and apply again, or pass --allow %s", err, Reorder)
		}
		return nil
	}}
}
