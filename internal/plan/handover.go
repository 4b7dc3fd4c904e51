package plan

import (
	"context"
	"time"

	"github.com/outbox/outbox/internal/backfill"
	"github.com/outbox/outbox/internal/cursor"
	"github.com/outbox/outbox/internal/observe"
	"github.com/outbox/outbox/internal/relay"
	"github.com/outbox/outbox/internal/spec"
)

// A handover needs no moment at which neither relay runs. Each sends an event only after the earlier ones of its
// aggregate, so while both run they only add duplicates. What matters is that the new one starts no later than the
// first row that Kafka lacks.

// toDebezium follows the creation of the slot, and comes before the connector's start.
func toDebezium(from spec.Relay) []Step {
	return []Step{sendUnsent(backfill.Options{}, warnOfWithheld), setRelay(from, spec.Debezium)}
}

// toPolling comes before the removal of the connector and its slot.
func toPolling(from spec.Relay) []Step {
	start := Step{Title: "find the rows that the polling relay must send", Do: func(ctx context.Context, r Runner) error {
		overtaken, err := backfill.HandOver(ctx, r.Pipeline, backfill.Options{Read: r.Counter("read %d records back")})
		warnOfWithheld(r, backfill.Result{Overtaken: overtaken})
		return err
	}}
	return []Step{start, setRelay(from, spec.Polling)}
}

// suspendPolling ends once the polling relay has let go of its producer, or its lease has run out.
func suspendPolling() Step {
	step := setRelay(spec.Polling, observe.NoRelay)
	set := step.Do
	step.Do = func(ctx context.Context, r Runner) error {
		if err := set(ctx, r); err != nil {
			return err
		}
		return r.awaitIdleRelay(ctx)
	}
	return step
}

func (r Runner) awaitIdleRelay(ctx context.Context) error {
	return r.Await(ctx, func() (string, error) {
		state, err := relay.Observe(ctx, r.Pipeline)
		if state.Alive {
			return "the polling relay " + state.Leader + " to stop", err
		}
		return "", err
	})
}

func setRelay(from, to spec.Relay) Step {
	title := "let the " + string(to) + " relay publish"
	if to == observe.NoRelay {
		title = "let no relay publish"
	}
	return Step{
		Title:   title,
		Changes: []Change{{Update, "relay", string(to), []Setting{changed("publisher", from, to)}}},
		Do: func(ctx context.Context, r Runner) error {
			_, err := r.DB.Exec(ctx, "update "+r.Table("pipeline")+" set relay = $1", string(to))
			return err
		},
	}
}

func sendUnsent(options backfill.Options, done func(Runner, backfill.Result)) Step {
	return Step{Title: "send the rows that Kafka lacks, in order", Do: func(ctx context.Context, r Runner) error {
		if r.Spec.UsesDebezium() {
			if err := r.awaitWriters(ctx); err != nil {
				return err
			}
		}
		options.Read, options.Sent = r.Counter("read %d records back"), r.Counter("sent %d rows")
		result, err := backfill.Run(ctx, r.Pipeline, options)
		if err == nil {
			done(r, result)
		}
		return err
	}}
}

// awaitWriters closes the space between the slot and the table. A commit that waits for a standby is in the WAL,
// perhaps before the slot's start, and not yet visible.
func (r Runner) awaitWriters(ctx context.Context) error {
	t, err := cursor.Open(ctx, r.Pipeline)
	if err != nil {
		return err
	}
	fence, err := t.Fence(ctx)
	if err != nil {
		return err
	}
	return r.Await(ctx, func() (string, error) {
		if passed, err := t.Passed(ctx, fence); passed || err != nil {
			return "", err
		}
		return "the open transactions that have inserted into " + r.Events(), nil
	})
}

func warnOfWithheld(r Runner, result backfill.Result) {
	if n := result.Overtaken.Events; n > 0 {
		r.Reportf("  missing events that newer ones have overtaken, and that were left out: %d; see: outbox-ctl recover", n)
	}
}

// Counter returns a function that adds up work, and reports the sum now and then.
func (r Runner) Counter(format string) func(int) {
	total, reported := 0, time.Now()
	return func(n int) {
		if total += n; time.Since(reported) > quietWait {
			r.Reportf("  "+format, total)
			reported = time.Now()
		}
	}
}
