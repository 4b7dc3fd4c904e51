package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/outbox/outbox/internal/deadletter"
	"github.com/outbox/outbox/internal/pipeline"
)

type discardResult struct {
	deadletter.Listing
	DryRun        bool  `json:"dry_run"`
	Discarded     int64 `json:"discarded"`
	DiscardedHeld int64 `json:"discarded_held"`
}

func (a *app) dltDiscardCommand() *cobra.Command {
	var flags letterFlags
	var all, withHeld, dryRun bool
	cmd := &cobra.Command{
		Use:   "discard",
		Short: "Give dead letters up, and let the events that they hold go on",
		Long: "Give dead letters up: the group never applies them, and the events that they hold go on without them.\n" +
			"dlt show still prints them until they are pruned with the group's claims.",
		Example: "  outbox-ctl dlt discard --group inventory --id 0199c1f2-7b3a-7c55-8e11-3a5f0c9d2b41\n" +
			"  outbox-ctl dlt discard --group inventory --key test-order --with-held --dry-run",
		Args: cobra.NoArgs,
		RunE: a.onPipeline(func(ctx context.Context, p *pipeline.Pipeline, _ []string) error {
			if flags.selection.IsZero() != all {
				return usageError{errors.New("say which to discard: either --all, or any of --id, --key, --type, --error, --since and --until")}
			}
			picked, err := flags.pick(ctx, p)
			if err != nil {
				return err
			}
			result := discardResult{Listing: picked.Listing, DryRun: dryRun}
			if dryRun || picked.Dead == 0 {
				return show(a, result, func(r discardResult) string { return previewText(listingText(r.Listing), r.DryRun) })
			}

			a.progress("%s", listingText(picked.Listing))
			if err := a.confirm(ctx, discardQuestion(picked.Listing, withHeld)); err != nil {
				return err
			}
			if result.Discarded, result.DiscardedHeld, err = picked.Discard(ctx, withHeld); err != nil {
				return err
			}
			return show(a, result, func(r discardResult) string {
				return fmt.Sprintf("discarded %d dead and %d held events", r.Discarded, r.DiscardedHeld)
			})
		}),
	}
	flags.addTo(cmd)
	cmd.Flags().BoolVar(&all, "all", false, "discard every dead letter of the group")
	cmd.Flags().BoolVar(&withHeld, "with-held", false, "also discard the events that they hold")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "list what would be discarded, and change nothing")
	return cmd
}

func discardQuestion(listing deadletter.Listing, withHeld bool) string {
	switch dead := lettersText(listing.Dead, 0); {
	case listing.Held == 0:
		return fmt.Sprintf("Discard %s for good?", dead)
	case withHeld:
		return fmt.Sprintf("Discard %s and the %d held behind, for good?", dead, listing.Held)
	default:
		return fmt.Sprintf("Discard %s for good, and let the %d held behind go on?", dead, listing.Held)
	}
}
