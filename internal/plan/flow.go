package plan

import (
	"context"
	"fmt"
	"time"

	"github.com/outbox/outbox/internal/canary"
	"github.com/outbox/outbox/internal/connectors"
	"github.com/outbox/outbox/internal/observe"
)

// settling is how long the servers may go on showing what a step has changed.
const settling = 30 * time.Second

// Apply runs a plan that ForApply made, and returns once events flow and a new plan is empty.
// Where others run the relay, it can vouch only for the plan.
func (r Runner) Apply(ctx context.Context, p *Plan, options Options) error {
	if err := r.Run(ctx, p.Steps...); err != nil {
		return err
	}
	if r.Spec.UsesDebezium() && r.Connect != nil {
		if err := r.awaitFlow(ctx, len(p.Steps) > 0); err != nil {
			return fmt.Errorf("wait until events flow: %w\nfor the cause, run: outbox-ctl status", err)
		}
	}
	if len(p.Steps) == 0 {
		return nil
	}
	r.Patience = settling
	return r.Await(ctx, func() (string, error) {
		switch left, err := ForApply(ctx, r.Pipeline, options); {
		case err != nil || left.Empty():
			return "", err
		case len(left.Refusals) > 0:
			return "the servers to match the file: " + left.Refusals[0].Reason, nil
		default:
			return "the servers to match the file; still to do: " + left.Steps[0].Title, nil
		}
	})
}

// awaitFlow returns the step that ends once the running connector has shown that events get through.
func awaitFlow() Step {
	return Step{Title: "wait until events flow", Do: func(ctx context.Context, r Runner) error { return r.awaitFlow(ctx, true) }}
}

// awaitFlow waits until the slot is being read, and then for a canary if it may write one. A mapped table takes none.
func (r Runner) awaitFlow(ctx context.Context, mayWrite bool) error {
	err := r.Await(ctx, func() (string, error) {
		state, err := r.connectorState(ctx)
		if err != nil {
			return "", err
		}
		db := observe.ReadDatabase(ctx, r.Pipeline)
		if db.Err == nil && (state != connectors.Running || db.Slot == nil || !db.Slot.Active()) {
			return fmt.Sprintf("connector %s (%s) to read slot %s", r.Spec.Connector(), state, r.Spec.Slot()), nil
		}
		return "", db.Err
	})
	if err != nil || !mayWrite || !r.Spec.OwnsTable() {
		return err
	}
	watch := func(ctx context.Context) (string, error) {
		_, err := r.connectorState(ctx)
		return "a canary to reach topic " + r.Spec.PingTopic(), err
	}
	return r.during(ctx, watch, func(ctx context.Context) error {
		trip, err := canary.RoundTrip(ctx, r.Pipeline)
		if err == nil {
			r.Reportf("events flow: a canary reached Kafka in %s", trip.Took.Round(time.Millisecond))
		}
		return err
	})
}

// connectorState returns a failure as an error.
func (r Runner) connectorState(ctx context.Context) (connectors.State, error) {
	status, err := r.Connect.Status(ctx, r.Spec.Connector())
	if err == nil && status.State() == connectors.Failed {
		err = &connectors.FailedError{Connector: r.Spec.Connector(), Cause: status.Failure()}
	}
	return status.State(), err
}
