package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/outbox/outbox/internal/deadletter"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/terminal"
)

func (a *app) dltListCommand() *cobra.Command {
	var flags letterFlags
	cmd := &cobra.Command{
		Use:   "list",
		Short: "Count dead letters by error, with their ages and the events that they hold",
		Example: "  outbox-ctl dlt list --group inventory\n" +
			"  outbox-ctl dlt list --group inventory --type OrderCreated --since 2h\n" +
			"  outbox-ctl dlt list --topic order-events-dlt",
		Args: cobra.NoArgs,
		RunE: a.onPipeline(func(ctx context.Context, p *pipeline.Pipeline, _ []string) error {
			if flags.topic != "" {
				found, err := flags.deadLetterTopic(p).Pick(ctx, flags.selection, false)
				if err != nil {
					return err
				}
				return show(a, found, foundText)
			}
			picked, err := flags.pick(ctx, p)
			if err != nil {
				return err
			}
			return show(a, picked.Listing, listingText)
		}),
	}
	flags.addTo(cmd)
	flags.addTopicTo(cmd)
	return cmd
}

func listingText(listing deadletter.Listing) string {
	const mostShown = 30
	if listing.Dead == 0 {
		return "no dead letters match\n"
	}
	var text strings.Builder
	for _, e := range listing.Errors[:min(len(listing.Errors), mostShown)] {
		fmt.Fprintf(&text, "%s  %s  %s\n", terminal.Bad.Render(lettersText(e.Dead, e.Held)),
			terminal.Strong.Render(terminal.Line(e.Type)), terminal.Line(e.Reason))
		fmt.Fprintf(&text, "  %s\n", terminal.Line(e.Error))
		text.WriteString(terminal.Faint.Render(fmt.Sprintf("  oldest %s, newest %s; first id %s",
			humanize.Time(e.Oldest), humanize.Time(e.Newest), terminal.Line(e.IDs[0]))) + "\n\n")
	}
	if hidden := len(listing.Errors) - mostShown; hidden > 0 {
		fmt.Fprintf(&text, "and %s; narrow the selection, or use -o json\n", english.Plural(hidden, "rarer error", ""))
	}
	return text.String() + "in all: " + lettersText(listing.Dead, listing.Held) + "\n"
}

func lettersText(dead, held int64) string {
	text := english.Plural(int(dead), "dead letter", "")
	if held > 0 {
		text += " holding " + english.Plural(int(held), "event", "")
	}
	return text
}

func foundText(found *deadletter.Found) string {
	var notes strings.Builder
	for _, note := range []struct {
		count int64
		what  string
	}{
		{found.ReplayedBefore, "left out: replayed before (dlt replay --again includes them)"},
		{found.Unreadable, "left out: no Spring Kafka headers that say where they came from"},
		{found.Incomplete, "cannot be replayed from this topic: too big to be copied into it"},
	} {
		if note.count > 0 {
			fmt.Fprintf(&notes, "%d %s\n", note.count, note.what)
		}
	}
	return listingText(found.Listing) + notes.String()
}
