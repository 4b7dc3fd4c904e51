package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/outbox/outbox/internal/deadletter"
	"github.com/outbox/outbox/internal/pipeline"
)

func (a *app) dltCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dlt",
		Short: "List, show, replay and discard dead letters",
		Long: "A dead letter is an event that a group could not apply. Later events of its aggregate are held\n" +
			"behind it until it is replayed with success, or discarded.",
		Example: "  outbox-ctl dlt list --group inventory\n  outbox-ctl dlt replay --group inventory --error 'no such sku'",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(a.dltListCommand(), a.dltShowCommand(), a.dltReplayCommand(), a.dltDiscardCommand())
	return cmd
}

// letterFlags say whose dead letters a command works on, and which.
type letterFlags struct {
	group, topic string
	selection    deadletter.Selection
}

func (f *letterFlags) addTo(cmd *cobra.Command) {
	flags, s := cmd.Flags(), &f.selection
	flags.SortFlags = false
	flags.StringVarP(&f.group, "group", "g", "", "the consumer group; not needed when the file has only one")
	flags.StringArrayVar(&s.IDs, "id", nil, "only the event with this id; may be repeated")
	flags.StringArrayVar(&s.Keys, "key", nil, "only this aggregate id; may be repeated")
	flags.StringArrayVar(&s.Types, "type", nil, "only this event type; may be repeated")
	flags.StringVar(&s.Error, "error", "", "only those whose reason or error contains this text, in any case")
	flags.Var((*moment)(&s.Since), "since", "only those that failed at or after this time: "+momentHelp)
	flags.Var((*moment)(&s.Until), "until", "only those that failed before this time")

	// An unset shell variable must not widen a selection, or point it elsewhere.
	cmd.PreRunE = func(*cobra.Command, []string) error {
		for _, name := range []string{"group", "topic", "error"} {
			if flag := flags.Lookup(name); flag != nil && flag.Changed && flag.Value.String() == "" {
				return usageError{fmt.Errorf("--%s is empty", name)}
			}
		}
		return nil
	}
}

func (f *letterFlags) addTopicTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.topic, "topic", "", "use this dead-letter topic, such as one that Spring wrote, and no group's database")
}

func (f *letterFlags) deadLetterTopic(p *pipeline.Pipeline) deadletter.Topic {
	return deadletter.Topic{Name: f.topic, Group: f.group, Pipeline: p}
}

// pick selects among the group's dead letters.
func (f *letterFlags) pick(ctx context.Context, p *pipeline.Pipeline) (*deadletter.Picked, error) {
	group, err := f.groupWithDatabase(p)
	if err != nil {
		return nil, err
	}
	return group.Pick(ctx, f.selection)
}

// groupWithDatabase returns the group whose database holds the dead letters.
func (f *letterFlags) groupWithDatabase(p *pipeline.Pipeline) (deadletter.Group, error) {
	group, err := namedGroup(p, f.group)
	if err == nil && group.DB == nil {
		err = usageError{fmt.Errorf("dead letters live in the group's database: set consumers.%s.database in the file, "+
			"or read a dead-letter topic with --topic", group.Name)}
	}
	return group, err
}

// namedGroup returns the file's consumer of that name, or its only one.
func namedGroup(p *pipeline.Pipeline, name string) (deadletter.Group, error) {
	names := slices.Sorted(maps.Keys(p.Spec.Consumers))
	if name == "" && len(names) == 1 {
		name = names[0]
	}
	if !slices.Contains(names, name) {
		return deadletter.Group{}, usageError{fmt.Errorf("--group must name one of the file's consumers: %s",
			cmp.Or(strings.Join(names, ", "), "it has none"))}
	}
	return deadletter.Group{Name: name, DB: p.ConsumerDBs[name]}, nil
}
