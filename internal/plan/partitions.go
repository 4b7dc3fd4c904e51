package plan

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/outbox/outbox/internal/observe"
	"github.com/outbox/outbox/internal/topics"
	"github.com/outbox/outbox/internal/words"
)

// growth returns the steps that add partitions while nothing publishes, if any topic needs more.
//
// A key's partition follows from the number of partitions. Its next events may go elsewhere only once every group has
// dealt with its last ones.
func (p planner) growth() []Step {
	var growing []topic
	var names []string
	var changes []Change
	for _, t := range routeTopics(p.s, p.Observation) {
		found, exists := p.Kafka.Topics[t.name]
		if !exists || found.Partitions == t.partitions {
			continue
		}
		change := fmt.Sprintf("topic %s would go from %d to %s", t.name, found.Partitions, words.Count(t.partitions, "partition"))
		if t.partitions < found.Partitions {
			p.refuse(Refusal{
				Name:   "fewer_partitions",
				Reason: change + ", and Kafka cannot remove one without its records",
				Way:    fmt.Sprintf("set the route's partitions to %d, or move the route to a new topic", found.Partitions),
			})
			continue
		}
		if p.filled[t.name] {
			p.refuse(Refusal{
				Name: "more_partitions", Allow: MorePartitions,
				Reason: change + ", which moves keys while their earlier events are in the old ones",
				Way:    "pass --allow " + string(MorePartitions) + " to have apply stop the relay, wait until every group has read the topic, add them and resume",
			})
		}
		growing, names = append(growing, t), append(names, t.name)
		changes = append(changes, Change{Update, "topic", t.name, []Setting{changed("partitions", found.Partitions, t.partitions)}})
	}
	if len(growing) == 0 {
		return nil
	}
	add := titled("add partitions to", changes)
	add.Do = addPartitions(growing)
	return []Step{drain(names), add}
}

// growLive adds partitions under a relay that the earlier steps have left running.
func (p planner) growLive() {
	steps := p.growth()
	if len(steps) == 0 {
		return
	}
	var stop Step
	var resume []Step
	switch {
	case !p.s.UsesDebezium():
		stop, resume = suspendPolling(), toPolling(observe.NoRelay)
	case p.Connect != nil:
		// Unlike a paused task, a stopped one has sent all that it will, and forgets the number of partitions.
		stop, resume = stopConnector(p.s), []Step{StartConnector(p.s)}
	default:
		p.needsIdleSlot("partitions can be added")
		p.Add(steps...)
		return
	}
	steps[0] = steps[0].orElse(resume...)
	p.Add(stop)
	p.Add(steps...)
	p.Add(resume...)
}

// undoLimit bounds the steps that put things back, which also run after Ctrl-C.
const undoLimit = DefaultPatience / 5

// orElse returns a step that runs undo if it fails.
func (s Step) orElse(undo ...Step) Step {
	do := s.Do
	s.Do = func(ctx context.Context, r Runner) error {
		err := do(ctx, r)
		if err == nil || errors.Is(context.Cause(ctx), errLockLost) {
			return err
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoLimit)
		defer cancel()
		r.Patience = undoLimit
		return errors.Join(err, r.Run(ctx, undo...))
	}
	return s
}

func drain(names []string) Step {
	return Step{Title: "wait until every group has read to the end", Do: func(ctx context.Context, r Runner) error {
		logs, err := readable(ctx, r.Pipeline, names)
		if err != nil {
			return err
		}
		err = r.Await(ctx, func() (string, error) {
			readers, err := readGroups(ctx, r.Pipeline)
			return behind(logs, readers), err
		})
		if err != nil {
			return err
		}
		after, err := readable(ctx, r.Pipeline, names)
		if err == nil && !maps.EqualFunc(logs, after, func(a, b topics.Range) bool { return a.End == b.End }) {
			return errors.New("something else still writes to the topic: pause it, and apply again")
		}
		return err
	}}
}
