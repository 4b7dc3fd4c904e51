package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/outbox/outbox/internal/inspect"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/record"
	"github.com/outbox/outbox/internal/terminal"
)

// shownPayload is how many bytes of a payload text output shows.
const shownPayload = 500

func (a *app) tailCommand() *cobra.Command {
	var filter inspect.Filter
	var since time.Time
	var count uint
	cmd := &cobra.Command{
		Use:     "tail",
		Short:   "Print events as they reach Kafka",
		Long:    "Print events as they reach Kafka, until Ctrl-C. It joins no consumer group. Long payloads are cut, except with -o json.",
		Example: "  outbox-ctl tail\n  outbox-ctl tail --route order --key 42 --since 1h\n  outbox-ctl tail --type OrderCreated --count 1 -o json",
		Args:    cobra.NoArgs,
		RunE: a.onPipeline(func(ctx context.Context, p *pipeline.Pipeline, _ []string) error {
			tail, err := inspect.OpenTail(ctx, p, filter, since)
			if err != nil {
				return err
			}
			defer tail.Close()
			a.progress("reading %s", strings.Join(tail.Topics, ", "))
			return a.printEvents(ctx, tail, count)
		}),
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&filter.Routes, "route", nil, "only this aggregate `type`; may be repeated")
	flags.StringArrayVar(&filter.Types, "type", nil, "only this event `type`; may be repeated")
	flags.StringArrayVar(&filter.Keys, "key", nil, "only this aggregate `id`; may be repeated")
	flags.Var((*moment)(&since), "since", "start in the past: "+momentHelp)
	flags.UintVarP(&count, "count", "n", 0, "stop after this many events")
	return cmd
}

func (a *app) printEvents(ctx context.Context, tail *inspect.Tail, count uint) error {
	for printed := uint(0); ; {
		events, err := tail.Next(ctx)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // Ctrl-C is how a tail ends
		} else if err != nil {
			return err
		}
		for _, event := range events {
			err := show(a, event, eventText)
			if printed++; err != nil || printed == count {
				return err
			}
		}
	}
}

func eventText(e inspect.Event) string {
	return fmt.Sprintf("%s  %s  %s  %s  %s", terminal.Faint.Render(e.SentAt.Local().Format("15:04:05.000")),
		aggregateText(e.AggregateType, e.AggregateID), terminal.Strong.Render(terminal.Line(e.Type)), terminal.Faint.Render(terminal.Line(e.ID)), eventPayloadText(e))
}

func aggregateText(aggregateType, id string) string {
	return terminal.Line(strings.TrimPrefix(aggregateType+"/"+id, "/"))
}

func eventPayloadText(e inspect.Event) string {
	return terminal.Line(record.Excerpt(string(e.Payload)+string(e.PayloadBytes), shownPayload))
}
