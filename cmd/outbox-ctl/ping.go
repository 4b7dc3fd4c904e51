package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/outbox/outbox/internal/canary"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/terminal"
)

// pingResult is one canary. Seconds is nil if it did not arrive in time.
type pingResult struct {
	ID      string   `json:"id"`
	Topic   string   `json:"topic"`
	Seconds *float64 `json:"seconds"`
}

func (a *app) pingCommand() *cobra.Command {
	var count uint
	timeout := 10 * time.Second
	cmd := &cobra.Command{
		Use:   "ping",
		Short: "Send a canary from the table to Kafka, and time it",
		Long: "Insert a canary into the outbox table and wait until it can be read from Kafka. It has a topic of its own,\n" +
			"so no consumer sees it. The exit status is 3 if it does not arrive.",
		Example: "  outbox-ctl ping\n  outbox-ctl ping --count 10 --timeout 2s",
		Args:    cobra.NoArgs,
		RunE: a.onPipeline(func(ctx context.Context, p *pipeline.Pipeline, _ []string) error {
			if !p.Spec.OwnsTable() {
				return usageError{errors.New("ping needs the outbox table that outbox-ctl makes, and this file has a mapped one or none; use outbox-ctl status")}
			}
			for range max(count, 1) {
				if err := a.ping(ctx, p, timeout); err != nil {
					return err
				}
			}
			return nil
		}),
	}
	cmd.Flags().UintVarP(&count, "count", "n", 1, "how many to send, one after the other")
	cmd.Flags().Var((*period)(&timeout), "timeout", "how long to wait for each")
	return cmd
}

func (a *app) ping(ctx context.Context, p *pipeline.Pipeline, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	trip, err := canary.RoundTrip(ctx, p)
	result := pingResult{ID: trip.ID, Topic: trip.Topic}
	switch {
	case err == nil:
		result.Seconds = new(trip.Took.Seconds())
		return show(a, result, func(r pingResult) string {
			return fmt.Sprintf("canary %s reached %s in %s", r.ID, r.Topic, terminal.Good.Render(trip.Took.Round(100*time.Microsecond).String()))
		})
	case trip.ID == "" || !errors.Is(err, context.DeadlineExceeded):
		return err
	}
	return cmp.Or(show(a, result, func(r pingResult) string {
		return fmt.Sprintf("canary %s %s %s within %s; run: outbox-ctl status", r.ID, terminal.Bad.Render("did not reach"), r.Topic, timeout)
	}), error(errFound))
}
