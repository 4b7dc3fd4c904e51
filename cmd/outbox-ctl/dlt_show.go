package main

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/outbox/outbox/internal/deadletter"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/terminal"
)

func (a *app) dltShowCommand() *cobra.Command {
	var flags letterFlags
	var limit uint16
	cmd := &cobra.Command{
		Use:   "show [ID...]",
		Short: "Print dead, held and discarded events whole, with their errors",
		Example: "  outbox-ctl dlt show --group inventory 0199c1f2-7b3a-7c55-8e11-3a5f0c9d2b41\n" +
			"  outbox-ctl dlt show --group inventory --key 42   # the dead letter, and what waits behind it",
		RunE: a.onPipeline(func(ctx context.Context, p *pipeline.Pipeline, ids []string) error {
			flags.selection.IDs = append(flags.selection.IDs, ids...)
			read := flags.deadLetterTopic(p).Show
			if flags.topic == "" {
				group, err := flags.groupWithDatabase(p)
				if err != nil {
					return err
				}
				read = group.Show
			}
			page, err := read(ctx, flags.selection, int(limit))
			if err != nil {
				return err
			}
			if page.Matched == 0 && len(ids) > 0 {
				return errors.New("no dead, held or discarded event matches; outbox-ctl trace finds any event")
			}
			return show(a, page, pageText)
		}),
	}
	flags.addTo(cmd)
	flags.addTopicTo(cmd)
	cmd.Flags().Uint16Var(&limit, "limit", 20, "print at most this many")
	return cmd
}

func pageText(page deadletter.Page) string {
	var text strings.Builder
	for _, d := range page.Letters {
		text.WriteString(detailText(d) + "\n")
	}
	switch hidden := page.Matched - len(page.Letters); {
	case page.Matched == 0:
		text.WriteString("no events match")
	case hidden > 0:
		fmt.Fprintf(&text, "and %d more; narrow the selection, or raise --limit", hidden)
	}
	return text.String()
}

func detailText(d deadletter.Detail) string {
	var text strings.Builder
	field := func(name, value string) {
		if value != "" {
			indented := strings.ReplaceAll(terminal.Lines(strings.TrimRight(value, "\n")), "\n", "\n"+strings.Repeat(" ", 13))
			fmt.Fprintf(&text, "  %s %s\n", terminal.Faint.Render(fmt.Sprintf("%-10s", name)), indented)
		}
	}
	fmt.Fprintf(&text, "%s  %s since %s\n", terminal.Strong.Render(terminal.Line(d.ID)), d.State, d.At.UTC().Format(time.RFC3339))
	field("type", d.Type)
	field("aggregate", strings.TrimSpace(d.AggregateType+" "+string(d.AggregateID)))
	field("record", fmt.Sprintf("%s, partition %d, offset %d", d.Topic, d.Partition, d.Offset))
	field("reason", d.Reason)
	field("error", d.Error)
	field("stack", d.Stack)
	if d.Attempts > 0 {
		field("attempts", fmt.Sprint(d.Attempts))
	}
	if d.Held > 0 {
		field("holding", fmt.Sprint(d.Held))
	}
	var headers []string
	for _, h := range d.Headers {
		if h.Value != nil {
			headers = append(headers, terminal.Line(string(h.Name)+": "+string(h.Value)))
		}
	}
	field("headers", strings.Join(headers, "\n"))
	if utf8.Valid(d.Value) {
		field("value", string(d.Value))
	} else {
		field("base64", base64.StdEncoding.EncodeToString(d.Value))
	}
	return text.String()
}
