package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/outbox/outbox/internal/deadletter"
	"github.com/outbox/outbox/internal/inspect"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/record"
	"github.com/outbox/outbox/internal/terminal"
	"github.com/outbox/outbox/internal/words"
)

const traceTime = "2006-01-02 15:04:05.000 MST"

func (a *app) traceCommand() *cobra.Command {
	var limit uint32
	cmd := &cobra.Command{
		Use:   "trace ID",
		Short: "Show where one event is",
		Long: "Show an event's row, its partition and offset, and whether each group has applied it, waits for it, holds it or\n" +
			"has it as a dead letter. The exit status is 3 if it is found nowhere.",
		Example: "  outbox-ctl trace 019b7c3e-5a10-7cc2-9d41-6f0e8a2b7d55",
		Args:    oneArgument("the event's id"),
		RunE: a.onPipeline(func(ctx context.Context, p *pipeline.Pipeline, args []string) error {
			id := strings.TrimSpace(args[0])
			if id == "" || !utf8.ValidString(id) {
				return usageError{errors.New("give the event's id, as in its row or its id header")}
			}
			progress := terminal.StartProgress("searching Kafka", -1)
			trace, err := inspect.Follow(ctx, p, id, int64(limit), progress.Add)
			progress.Finish()
			if err == nil {
				err = show(a, trace, traceText)
			}
			switch {
			case err != nil || trace.Found():
				return err
			case len(trace.Unseen) > 0:
				return errors.New("the event may be in a part that could not be seen")
			}
			return errFound
		}),
	}
	cmd.Flags().Uint32Var(&limit, "limit", 5_000_000, "the most records to read in looking for it")
	return cmd
}

func traceText(t inspect.Trace) string {
	rows := [][]string{{"row", rowText(t)}}
	if r := t.Record; r != nil {
		rows = append(rows,
			[]string{"kafka", fmt.Sprintf("%s, partition %d, offset %d, sent %s", r.Topic, r.Partition, r.Offset, r.SentAt.Format(traceTime))},
			[]string{"payload", eventPayloadText(*r)})
	} else if t.NoRecord {
		rows = append(rows, []string{"kafka", "not among the " + words.Count(t.Searched, "record") + " that were read"})
	} else {
		rows = append(rows, []string{"kafka", "unknown"})
	}
	for _, group := range t.Groups {
		rows = append(rows, []string{"group " + terminal.Line(group.Group), fateText(group)})
	}
	for _, unseen := range t.Unseen {
		rows = append(rows, []string{terminal.Warning.Render("not seen"), terminal.Line(unseen)})
	}
	text := terminal.Table([]string{"event", terminal.Line(t.ID)}, rows)
	if t.Row != nil && t.NoRecord {
		text += "\n\nIt is on its way, or it was lost; to tell which, run: outbox-ctl verify"
	}
	return text
}

func rowText(t inspect.Trace) string {
	row := t.Row
	if t.NoRow {
		return "none: it never committed, was pruned, or is in another outbox"
	} else if row == nil {
		return "unknown"
	}
	text := aggregateText(row.AggregateType, row.AggregateID) + " " + terminal.Line(row.Type)
	if row.Seq != nil {
		text += fmt.Sprintf(", seq %d", *row.Seq)
	}
	if row.CreatedAt != nil {
		text += ", inserted " + row.CreatedAt.UTC().Format(traceTime)
	}
	return text
}

func fateText(g inspect.GroupFate) string {
	since := g.Since.UTC().Format(traceTime)
	switch g.State {
	case deadletter.Applied:
		return terminal.Good.Render("applied") + " " + since
	case deadletter.Dead:
		return fmt.Sprintf("%s since %s (%s): %s", terminal.Bad.Render("dead"), since, g.Reason, terminal.Line(record.Excerpt(g.Error, shownPayload)))
	case deadletter.Held:
		if g.HeldBy == "" {
			return terminal.Warning.Render("held") + " behind earlier events of its aggregate"
		}
		return terminal.Warning.Render("held") + " behind dead letter " + terminal.Line(g.HeldBy)
	case deadletter.Replaying:
		return "dead, and waiting for its replay"
	case deadletter.Discarded:
		return "discarded " + since
	case inspect.Waiting:
		if g.Ahead == 0 {
			return "waiting"
		}
		return "waiting behind " + words.Count(g.Ahead, "record")
	case inspect.Passed:
		return "passed, with no claim to be seen: it was ignored, its claim was pruned, or the file names no database for the group"
	default:
		return "unknown"
	}
}
