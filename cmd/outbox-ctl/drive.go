package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/outbox/outbox/internal/connectors"
	"github.com/outbox/outbox/internal/drive"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/plan"
	"github.com/outbox/outbox/internal/terminal"
)

func (a *app) pauseCommand() *cobra.Command {
	return a.driving("pause", drive.Pause, "Pause the connector, and wait until it has",
		"Services go on inserting, and the slot keeps WAL for their events until resume or apply.")
}

func (a *app) resumeCommand() *cobra.Command {
	return a.driving("resume", drive.Resume, "Get a paused, stopped or failed connector running, and wait until it does",
		"It is refused where the connector would skip events.")
}

func (a *app) restartCommand() *cobra.Command {
	return a.driving("restart", drive.Restart, "Restart the connector and its task, and wait for the result",
		"A task that fails again is reported with its root cause. A paused or stopped connector stays so.")
}

func (a *app) driving(verb string, do func(context.Context, plan.Runner) (drive.Result, error), short, more string) *cobra.Command {
	return &cobra.Command{
		Use:     verb,
		Short:   short,
		Long:    short + ".\n" + more,
		Example: fmt.Sprintf("  outbox-ctl %s\n  outbox-ctl %[1]s -f pipelines/orders.yaml -o json", verb),
		Args:    cobra.NoArgs,
		RunE: a.onPipeline(func(ctx context.Context, p *pipeline.Pipeline, _ []string) error {
			result, err := do(ctx, a.runner(p, plan.DefaultPatience))
			if err != nil {
				return err
			}
			return show(a, result, driveText)
		}),
	}
}

func driveText(r drive.Result) string {
	text := fmt.Sprintf("connector %s is %s", terminal.Line(r.Connector), terminal.Line(strings.ToLower(string(r.State))))
	if r.State == connectors.Paused || r.State == connectors.Stopped {
		text += "; its slot keeps WAL until you run outbox-ctl resume"
	}
	return text
}
