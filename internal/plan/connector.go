package plan

import (
	"cmp"
	"context"
	"fmt"

	"github.com/outbox/outbox/internal/connectors"
	"github.com/outbox/outbox/internal/observe"
	"github.com/outbox/outbox/internal/spec"
)

// putConnector returns the step, if one is needed, that gives the connector its config. A new one is left stopped.
// s must have gone through Sized, and stored is nil where there is no connector.
func putConnector(s *spec.Pipeline, stored *connectors.Connector) []Step {
	name, config := s.Connector(), connectors.Desired(s)
	change, put := Change{Action: Create, Kind: "connector", Name: name}, (*connectors.Client).Create
	var old connectors.Config
	if stored != nil {
		change.Action, put, old = Update, (*connectors.Client).Update, stored.Config
	}
	for _, difference := range connectors.Diff(old, config) {
		change.Settings = append(change.Settings, Setting(difference))
	}
	if len(change.Settings) == 0 {
		return nil
	}
	step := titled(string(change.Action), []Change{change})
	step.Do = func(ctx context.Context, r Runner) error { return put(r.Connect, ctx, name, config) }
	return []Step{step}
}

// stopConnector returns the step that ends the connector's task.
func stopConnector(s *spec.Pipeline) Step {
	return connectorState("stop", s, connectors.Stopped, func(ctx context.Context, r Runner) error {
		return r.Connect.Stop(ctx, s.Connector())
	})
}

// StartConnector returns the step that gets the connector running from any state.
// It is started only if its stored offset fits the slot.
func StartConnector(s *spec.Pipeline) Step {
	return connectorState("start", s, connectors.Running, func(ctx context.Context, r Runner) error {
		status, err := r.Connect.Status(ctx, s.Connector())
		if err != nil {
			return err
		}
		if err := r.prepareOffset(ctx, status.State()); err != nil {
			return err
		}
		if status.State() == connectors.Failed {
			if err := r.Connect.Restart(ctx, s.Connector()); err != nil {
				return err
			}
		}
		return r.Connect.Resume(ctx, s.Connector())
	})
}

func connectorState(verb string, s *spec.Pipeline, to connectors.State, do func(context.Context, Runner) error) Step {
	step := titled(verb, []Change{{Update, "connector", s.Connector(), []Setting{added("state", to)}}})
	step.Do = do
	return step
}

// prepareOffset checks the stored offset against the slot, or stores the slot's position where there is none.
//
// Without an offset, Debezium reads from the slot but takes the end of the WAL for its position. A heartbeat ahead of
// the first change stores that, and a restart before the next offset then skips all that the slot held.
func (r Runner) prepareOffset(ctx context.Context, state connectors.State) error {
	offset, db, err := r.readPosition(ctx)
	if err != nil || db.Slot == nil {
		return err
	}
	if offset == nil && state == connectors.Stopped && !takesSnapshot(r.Spec) {
		return r.Connect.SetOffset(ctx, r.Spec.Connector(), r.Spec.TopicPrefix(), uint64(db.Slot.Confirmed), db.Now)
	}
	// A task that holds the slot has moved both on between our two reads, and starts from neither.
	if fault := db.OffsetFault(r.Spec, offset); fault != "" && !db.Slot.Active() {
		return fmt.Errorf("the stored offset %s, so the connector is not started; outbox-ctl plan shows the way on", fault)
	}
	return nil
}

func (r Runner) readPosition(ctx context.Context) (*connectors.Offset, *observe.Database, error) {
	offset, err := observe.ReadOffset(ctx, r.Pipeline)
	db := observe.ReadDatabase(ctx, r.Pipeline)
	return offset, db, cmp.Or(err, db.Err)
}

// checkLeftoverOffset returns the step that refuses, or removes, an earlier connector's offset that the slot cannot serve.
func checkLeftoverOffset(s *spec.Pipeline, remove bool) Step {
	return Step{Title: "check any offset that a deleted connector " + s.Connector() + " has left", Do: func(ctx context.Context, r Runner) error {
		offset, db, err := r.readPosition(ctx)
		if err != nil || offset == nil {
			return err
		}
		broken := cmp.Or(captureFault(s, db), prefixed("it ", db.OffsetFault(s, offset)))
		switch {
		case broken == "":
			return nil
		case remove:
			return r.Connect.DeleteOffsets(ctx, s.Connector())
		}
		refusal := gap(s, "there is one, and "+broken)
		return fmt.Errorf("%s\n%s\nthe new connector stays stopped, and nothing else was changed", refusal.Reason, refusal.Way)
	}}
}

// forgetOffsets returns the step that has the stopped connector start from its slot.
func forgetOffsets(s *spec.Pipeline) Step {
	return Step{Title: "remove any stored offset of connector " + s.Connector(), Do: func(ctx context.Context, r Runner) error {
		offsets, err := r.Connect.Offsets(ctx, s.Connector())
		if err != nil || len(offsets) == 0 {
			return err
		}
		return r.Connect.DeleteOffsets(ctx, s.Connector())
	}}
}

func deleteConnector(s *spec.Pipeline) Step {
	step := titled("delete", []Change{{Action: Delete, Kind: "connector", Name: s.Connector()}})
	step.Do = func(ctx context.Context, r Runner) error {
		return r.Connect.Delete(ctx, s.Connector())
	}
	return step
}

// removeStream removes what there is of the stopped connector, the slot and the publication. The publication goes
// last: a slot that outlived it would skip rows in silence.
func (p planner) removeStream() {
	db := p.Database
	// A polling pipeline may merely share its name with somebody's slot.
	wasOurs := db.Relay() == spec.Debezium || db.Publication != nil && db.Publication.HasTable && !db.Publication.Shared
	if !p.s.UsesDebezium() && !wasOurs && p.connector() == nil {
		return
	}
	if p.connector() != nil {
		p.Add(forgetOffsets(p.s), deleteConnector(p.s))
	} else {
		p.needsIdleSlot("it can be dropped")
	}
	if db.Slot != nil && db.Slot.Database == db.Name {
		p.Add(dropSlot(p.s))
		if p.Connect == nil {
			p.Notef("connector %s and its offsets are out of reach: remove them where it ran, if that still exists", p.s.Connector())
		}
	}
	if db.Publication == nil {
		return
	}
	sharers := p.others(func(c connectors.Config) bool { return c.Publication() == p.s.Publication() })
	if db.Publication.Shared || len(sharers) > 0 {
		p.Notef("publication %s stays, since other tables or connectors use it", p.s.Publication())
		return
	}
	p.Add(dropPublication(p.s))
}
