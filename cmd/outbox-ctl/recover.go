package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/outbox/outbox/internal/audit"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/repair"
	"github.com/outbox/outbox/internal/terminal"
	"github.com/outbox/outbox/internal/words"
)

func (a *app) recoverCommand() *cobra.Command {
	options := repair.Options{Wait: relayWait}
	var dryRun bool
	var patience time.Duration
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Send what Kafka lacks, and get the pipeline streaming again",
		Long: "Repair missing events, a lost slot, a dropped publication, lost offsets, a deleted topic, or a restored database.\n" +
			"It shows its plan and asks. Services may keep inserting, and it can be killed and run again.\n" +
			"Each aggregate's missing events arrive before its newer ones; where that is too late, they are listed and left out (exit 3).",
		Example: "  outbox-ctl recover --dry-run\n  outbox-ctl recover\n  outbox-ctl recover --accept-reorder --yes",
		Args:    cobra.NoArgs,
	}
	addAcceptReorder(cmd, &options.AcceptReorder)
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "show the plan, and change nothing")
	addTimeoutFlag(cmd, &patience)

	cmd.RunE = a.onPipeline(func(ctx context.Context, p *pipeline.Pipeline, _ []string) error {
		runner := a.runner(p, patience)
		var recovery *repair.Recovery
		err := runner.Locked(ctx, func(ctx context.Context) (err error) {
			if recovery, err = repair.Prepare(ctx, runner, options); err != nil || dryRun || !recovery.Runnable() {
				return err
			}
			a.progress("%s", recoveryPlanText(recovery, options.AcceptReorder))
			if err := a.confirm(ctx, "Run this plan?"); err != nil {
				return err
			}
			return recovery.Run(ctx)
		})
		if err != nil {
			return err
		}
		if err := show(a, recovery, func(r *repair.Recovery) string { return recoveryText(r, options.AcceptReorder) }); err != nil {
			return err
		}
		switch {
		case len(recovery.Plan.Refusals) > 0 && !dryRun:
			return exitStatusError(1)
		case !recovery.Plan.Empty() && dryRun:
			return errFound
		}
		return foundMissing(recovery.Audit)
	})
	return cmd
}

func recoveryPlanText(r *repair.Recovery, accepted bool) string {
	return findingsText(r.Audit) + overtakenText(r.Overtaken, accepted) + r.Plan.Text()
}

func recoveryText(r *repair.Recovery, accepted bool) string {
	text := orphansText(r.Orphans)
	if !r.Ran {
		return text + recoveryPlanText(r, accepted)
	}
	text += "sent " + words.Count(r.Sent, "event") + "\n" + findingsText(r.Audit) + overtakenText(r.Overtaken, accepted)
	if r.Audit.Missing.Count == 0 {
		text += terminal.Good.Render("no event is missing") + "\n"
	}
	if r.Next != "" {
		text += terminal.Line(r.Next)
	}
	return text
}

func orphansText(o audit.Orphans) string {
	if o.Count == 0 {
		return ""
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s, as after a restore; consumers may have acted on changes that the database has lost:\n",
		terminal.Warning.Render("Kafka has "+words.Count(o.Count, "recent record")+" with no row"))
	shown := o.Records[:min(len(o.Records), shownRows)]
	for _, r := range shown {
		fmt.Fprintf(&text, "  %s  %s  %s key %s\n", terminal.Line(r.ID), r.SentAt.Format(time.RFC3339), terminal.Line(r.Topic), terminal.Line(r.Key))
	}
	return text.String() + andMore(o.Count-int64(len(shown)))
}
