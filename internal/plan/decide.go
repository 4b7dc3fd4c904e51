package plan

import (
	"slices"

	"github.com/outbox/outbox/internal/check"
	"github.com/outbox/outbox/internal/observe"
	"github.com/outbox/outbox/internal/spec"
	"github.com/outbox/outbox/internal/words"
)

// planner builds one plan from a file and the facts. It does no I/O.
type planner struct {
	*Plan
	facts
	Options
	s *spec.Pipeline
}

// Unready returns a plan that has a refusal for each failed check, and nothing else.
func Unready(pipeline string, checks check.Results) *Plan {
	p := New(pipeline)
	for _, failed := range checks.With(check.Failure) {
		p.Refusals = append(p.Refusals, Refusal{Name: failed.Name, Reason: failed.Cause, Way: failed.Fix})
	}
	return p
}

// decide returns the plan for apply.
func decide(s *spec.Pipeline, f facts, options Options) *Plan {
	p := planner{Unready(s.Name, f.lint), f, options, s}
	if s.Database != nil && (!p.isOurs() || !p.established() && !p.tableIsFree()) {
		// Every further finding would be about somebody else's pipeline.
		return p.Plan
	}

	p.topicsAreFree()
	p.createMappedConnector()
	p.migrations()
	p.consumers()
	// A connector that has no position to keep waits for its turn. Partitions can then grow with no relay to stop.
	idle := s.Database != nil && !p.established()
	if idle {
		p.ensureStopped()
	}
	p.topics()
	if s.Database == nil {
		return p.Plan
	}
	if idle {
		p.takeOverTopics()
		p.Add(p.growth()...)
	}
	// A row may be larger only once the topics and the producer take it.
	raise := p.raisesLimit()
	if !raise {
		p.routes()
	}
	p.grants()
	if s.UsesDebezium() {
		p.debezium()
	} else {
		p.polling()
	}
	if raise {
		p.routes()
	}
	if !idle {
		p.growLive()
	}
	return p.Plan
}

// established reports whether events may have been published, so that there is a position to keep.
func (p planner) established() bool {
	if p.s.OwnsTable() {
		return p.Database.Relay() != observe.NoRelay
	}
	return p.offset() != nil || p.Database.Slot != nil && p.Database.Slot.Confirmed != 0
}

// refuse adds the refusal unless the operator has allowed its risk, and reports whether it did.
func (p planner) refuse(r Refusal) bool {
	if r.Allow != "" && slices.Contains(p.Allow, r.Allow) {
		p.Notef("allowed by --allow %s: %s", r.Allow, r.Reason)
		return false
	}
	p.Refusals = append(p.Refusals, r)
	return true
}

// table is the outbox table's name for people.
func table(s *spec.Pipeline) string { return s.Database.Schema + "." + s.Database.Outbox().Name }

// titled makes a step of changes that are all of one kind: "create topic orders", or "create 3 topics".
func titled(verb string, changes []Change) Step {
	what := words.Count(len(changes), changes[0].Kind)
	if len(changes) == 1 {
		what = changes[0].Kind + " " + changes[0].Name
	}
	return Step{Title: verb + " " + what, Changes: changes}
}
