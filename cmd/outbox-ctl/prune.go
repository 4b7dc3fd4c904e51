package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/outbox/outbox/internal/audit"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/terminal"
	"github.com/outbox/outbox/internal/words"
)

func (a *app) pruneCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "prune",
		Short: "Delete rows that are past their retention and were read back from Kafka",
		Long: "Verify, and then delete the rows that are older than database.retention and were read back from Kafka.\n" +
			"It deletes in small batches, blocks no writer, and can be stopped at any time. serve does the same continuously.",
		Example: "  outbox-ctl prune\n  outbox-ctl prune -o json",
		Args:    cobra.NoArgs,
		RunE: a.onPipeline(func(ctx context.Context, p *pipeline.Pipeline, _ []string) error {
			progress := terminal.StartProgress("reading Kafka and deleting rows", -1)
			report, err := audit.New(p).Prune(ctx, audit.Options{Read: progress.Add, Deleted: progress.Add})
			progress.Finish()
			if err != nil {
				if report.Deleted > 0 {
					a.progress("deleted %s", words.Count(report.Deleted, "row"))
				}
				return err
			}
			if err := show(a, report, pruneText); err != nil {
				return err
			}
			return foundMissing(report.Report)
		}),
	}
}

func pruneText(r audit.PruneReport) string {
	var text strings.Builder
	fmt.Fprintf(&text, "deleted %s\nkept the rows from %s on: they are within their retention\n",
		words.Count(r.Deleted, "row"), r.Before.Format(time.RFC3339))
	for _, kept := range []struct {
		rows int64
		why  string
	}{
		{r.Pending.PastRetention, "still on the way to Kafka; see: outbox-ctl status"},
		{r.Expired.PastRetention, "never read back, and past Kafka's retention; to send and so verify them, see: outbox-ctl republish"},
		{r.Missing.PastRetention, "missing from Kafka"},
	} {
		if kept.rows > 0 {
			fmt.Fprintf(&text, "kept %s: %s\n", words.Count(kept.rows, "older row"), kept.why)
		}
	}
	if r.Missing.Count > 0 {
		fmt.Fprintf(&text, "%s; run: outbox-ctl recover", terminal.Bad.Render(words.Count(r.Missing.Count, "event")+" missing"))
	}
	return text.String()
}
