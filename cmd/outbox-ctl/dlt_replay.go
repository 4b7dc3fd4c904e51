package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/outbox/outbox/internal/deadletter"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/terminal"
)

type replayFlags struct {
	letterFlags
	dryRun, again bool
	wait          time.Duration
}

func (a *app) dltReplayCommand() *cobra.Command {
	flags := replayFlags{wait: time.Minute}
	cmd := &cobra.Command{
		Use:   "replay",
		Short: "Run dead letters again, and then the events that they hold",
		Long: "Run dead letters again in their own group, with their ids, and then the events that they hold, in order.\n" +
			"With no selection it replays all. It is safe to interrupt and to repeat. Exit status 3: some failed again.\n\n" +
			"With --topic the records go back to their source topic instead, where every group sees them.",
		Example: "  outbox-ctl dlt replay --group inventory\n" +
			"  outbox-ctl dlt replay --group inventory --error 'no such sku' --dry-run\n" +
			"  outbox-ctl dlt replay --topic order-events-dlt --since 1d",
		Args: cobra.NoArgs,
		RunE: a.onPipeline(func(ctx context.Context, p *pipeline.Pipeline, _ []string) error {
			if flags.topic != "" {
				return a.replayTopic(ctx, p, flags)
			}
			return a.replayGroup(ctx, p, flags)
		}),
	}
	flags.addTo(cmd)
	flags.addTopicTo(cmd)
	cmd.Flags().BoolVar(&flags.again, "again", false, "with --topic: also send those that were replayed before")
	cmd.Flags().BoolVar(&flags.dryRun, "dry-run", false, "list what would be replayed, and change nothing")
	cmd.Flags().Var((*grace)(&flags.wait), "wait", "how long to wait for a running consumer's results")
	return cmd
}

type groupReplay struct {
	deadletter.Listing
	DryRun   bool  `json:"dry_run"`
	Replayed int64 `json:"replayed"`
	deadletter.Progress
}

func (a *app) replayGroup(ctx context.Context, p *pipeline.Pipeline, flags replayFlags) error {
	picked, err := flags.pick(ctx, p)
	if err != nil {
		return err
	}
	result := groupReplay{Listing: picked.Listing, DryRun: flags.dryRun}
	if flags.dryRun || picked.Dead == 0 {
		return show(a, result, func(r groupReplay) string { return previewText(listingText(r.Listing), r.DryRun) })
	}
	if tooOld := picked.TooOld(); tooOld > 0 {
		a.progress("%s\n%d are as old as claims that were pruned. Any that the group applied before will be applied twice.",
			listingText(picked.Listing), tooOld)
		if err := a.confirm(ctx, "Replay them?"); err != nil {
			return err
		}
	}

	if result.Replayed, err = picked.Replay(ctx); err != nil {
		return err
	}
	a.progress("marked %s for replay", lettersText(result.Replayed, picked.Held))
	if result.Progress, err = picked.Await(ctx, flags.wait); err != nil {
		return err
	}
	if err := show(a, result, groupReplayText); err != nil || result.FailedAgain == 0 {
		return err
	}
	return errFound
}

func groupReplayText(r groupReplay) string {
	text := fmt.Sprintf("%d applied, %d failed again, %d waiting\n", r.Applied, r.FailedAgain, r.Waiting)
	switch {
	case r.Running:
		text += fmt.Sprintf("the consumer is still working through %d events\n", r.Releasing)
	case r.Releasing > 0:
		text += fmt.Sprintf("no consumer is running: %d events run when one starts\n", r.Releasing)
	case r.Waiting > 0:
		text += "those wait behind an earlier dead letter of the same aggregate\n"
	}
	if r.FailedAgain > 0 {
		text += "outbox-ctl dlt list shows why\n"
	}
	return text
}

type topicReplay struct {
	*deadletter.Found
	DryRun   bool  `json:"dry_run"`
	Replayed int64 `json:"replayed"`
}

func (a *app) replayTopic(ctx context.Context, p *pipeline.Pipeline, flags replayFlags) error {
	found, err := flags.deadLetterTopic(p).Pick(ctx, flags.selection, flags.again)
	if err != nil {
		return err
	}
	result := topicReplay{Found: found, DryRun: flags.dryRun}
	sendable := found.Dead - found.Incomplete
	if flags.dryRun || sendable == 0 {
		return show(a, result, func(r topicReplay) string { return previewText(foundText(r.Found), r.DryRun) })
	}

	sources := terminal.Line(strings.Join(found.Sources, ", "))
	a.progress("%s\nThese go back to %s, where every group will see them, after newer events of their keys.\n"+
		"A group that does not deduplicate applies them twice. A dedupe group ignores copies of its own dead letters:\n"+
		"replay those without --topic. What was sent is noted in the topic %s.",
		foundText(found), sources, terminal.Line(flags.deadLetterTopic(p).ReceiptTopic()))
	if err := a.confirm(ctx, fmt.Sprintf("Send %s to %s?", lettersText(sendable, 0), sources)); err != nil {
		return err
	}
	bar := terminal.StartProgress("replaying", sendable)
	result.Replayed, err = found.Replay(ctx, bar.Add)
	bar.Finish()
	if err != nil {
		a.progress("sent %d of %d; the same command sends the rest", result.Replayed, sendable)
		return err
	}
	return show(a, result, func(r topicReplay) string { return fmt.Sprintf("sent %s to %s", lettersText(r.Replayed, 0), sources) })
}
