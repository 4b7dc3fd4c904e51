package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/outbox/outbox/internal/deadletter"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/terminal"
)

var seekDestinations = map[string]deadletter.Destination{
	"to-time": deadletter.ToTime, "to-offset": deadletter.ToOffset, "to-start": deadletter.ToStart,
	"to-end": deadletter.ToEnd, "accept-gap": deadletter.PastGap,
}

type seekResult struct {
	*deadletter.Seek
	DryRun bool `json:"dry_run"`
}

func (a *app) seekCommand() *cobra.Command {
	var groupName string
	var target deadletter.Target
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "seek",
		Short: "Move a group to a time or an offset, or accept a gap",
		Long: "Move a consumer group to a time or an offset, or past records that Kafka has deleted.\n" +
			"A dedupe consumer may be running. Events that it has applied stay duplicates when it reads them again.",
		Example: "  outbox-ctl seek --group inventory --accept-gap\n" +
			"  outbox-ctl seek --group inventory --to-time 2h --dry-run\n" +
			"  outbox-ctl seek --group inventory --topic order-events --partition 3 --to-offset 1200",
		Args: cobra.NoArgs,
	}
	cmd.RunE = a.onPipeline(func(ctx context.Context, p *pipeline.Pipeline, _ []string) error {
		group, err := namedGroup(p, groupName)
		if err != nil {
			return err
		}
		if err := completeTarget(&target, cmd, p.Spec.Consumers[group.Name].Topics); err != nil {
			return usageError{err}
		}
		seek, err := group.PlanSeek(ctx, p.Admin, target)
		if err != nil {
			return err
		}
		result := seekResult{Seek: seek, DryRun: dryRun}
		if dryRun || len(seek.Moves) == 0 {
			return show(a, result, func(r seekResult) string { return previewText(seekText(r.Seek), r.DryRun) })
		}

		a.progress("%s", seekText(seek))
		if err := a.confirm(ctx, fmt.Sprintf("Move group %s?", terminal.Line(group.Name))); err != nil {
			return err
		}
		if err := seek.Apply(ctx); err != nil {
			return err
		}
		return show(a, result, func(r seekResult) string {
			return fmt.Sprintf("moved group %s in %d of its partitions", terminal.Line(group.Name), len(r.Moves))
		})
	})

	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&groupName, "group", "g", "", "the consumer group; not needed when the file has only one")
	flags.StringArrayVar(&target.Topics, "topic", nil, "only this one of the group's topics; may be repeated")
	flags.Int32SliceVar(&target.Partitions, "partition", nil, "only these partitions")
	flags.Var((*moment)(&target.Time), "to-time", "to the first record sent at or after this time: "+momentHelp)
	flags.Int64Var(&target.Offset, "to-offset", 0, "to this offset of one partition")
	flags.Bool("to-start", false, "to the oldest record")
	flags.Bool("to-end", false, "past the newest record")
	flags.Bool("accept-gap", false, "where Kafka no longer has the group's position, to the oldest record that it does have")
	flags.BoolVar(&dryRun, "dry-run", false, "print the moves, and change nothing")
	return cmd
}

// completeTarget fills in the destination and the default topics.
func completeTarget(target *deadletter.Target, cmd *cobra.Command, groupTopics []string) error {
	var given int
	for name, destination := range seekDestinations {
		if flag := cmd.Flags().Lookup(name); flag.Changed && flag.Value.String() != "false" {
			target.Destination, given = destination, given+1
		}
	}
	if len(target.Topics) == 0 {
		target.Topics = groupTopics
	}
	switch {
	case given != 1:
		return errors.New("say where to: one of --to-time, --to-offset, --to-start, --to-end and --accept-gap")
	case slices.ContainsFunc(target.Topics, func(topic string) bool { return !slices.Contains(groupTopics, topic) }):
		return fmt.Errorf("--topic must name one of the group's topics: %s", strings.Join(groupTopics, ", "))
	case target.Destination == deadletter.ToOffset && (len(target.Topics) != 1 || len(target.Partitions) != 1):
		return errors.New("an offset belongs to one partition: name it with --topic and --partition")
	}
	return nil
}

func seekText(seek *deadletter.Seek) string {
	if len(seek.Moves) == 0 {
		return "nothing to move\n"
	}
	var rows [][]string
	for _, m := range seek.Moves {
		var effects []string
		note := func(applies bool, effect string) {
			if applies {
				effects = append(effects, effect)
			}
		}
		note(m.Replaced, terminal.Bad.Render("the topic was re-created or cut short: unread events of the old log are gone"))
		note(m.Lost > 0, terminal.Bad.Render(fmt.Sprintf("%d were deleted unread", m.Lost)))
		note(m.Skipped > 0, terminal.Warning.Render(fmt.Sprintf("skips %d", m.Skipped)))
		note(m.Reread > 0, fmt.Sprintf("reads %d again", m.Reread))
		from := fmt.Sprint(m.From)
		if m.From < 0 {
			from = "none"
		}
		rows = append(rows, []string{terminal.Line(m.Topic), fmt.Sprint(m.Partition), from, fmt.Sprint(m.To), strings.Join(effects, ", ")})
	}
	text := terminal.Table([]string{"TOPIC", "PARTITION", "FROM", "TO", "RECORDS"}, rows) + "\n"
	if seek.Store == deadletter.InKafka {
		text += "These are Kafka's committed offsets. A dedupe group that has run goes by its database instead, which the file must name.\n"
	}
	return text
}
