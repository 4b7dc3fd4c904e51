package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/plan"
)

func (a *app) destroyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "destroy",
		Short: "Remove the connector, its offsets, the slot and the publication",
		Long: "Remove the connector, its offsets, the slot and the publication, unless events are still unpublished.\n" +
			"Topics and tables stay unless they are named. It also works when Connect is gone for good.",
		Example: `  outbox-ctl destroy
  outbox-ctl destroy --allow unpublished
  outbox-ctl destroy --topic order-events --table outbox.events`,
		Args: cobra.NoArgs,
	}
	topics := cmd.Flags().StringSlice("topic", nil, "also delete this `topic` of the pipeline, with its records; may be repeated")
	tables := cmd.Flags().StringArray("table", nil, "also drop the outbox table, given as `schema.events`, with its rows")
	allow := addAllowFlag(cmd, plan.DestroyRisks)
	c := change{question: "Destroy this?"}
	c.addFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return a.withPipelines(cmd.Context(), func(pipelines []*pipeline.Pipeline) error {
			removals, err := removalsOf(pipelines, *topics, *tables)
			if err != nil {
				return err
			}
			c.plan = func(ctx context.Context, p *pipeline.Pipeline) (*plan.Plan, error) {
				return plan.ForDestroy(ctx, p, removals[p], allow.options(pipelines))
			}
			c.run = func(ctx context.Context, r plan.Runner, p *plan.Plan) error { return r.Run(ctx, p.Steps...) }
			return a.change(cmd.Context(), pipelines, c)
		})
	}
	return cmd
}

// removalsOf gives each name to the pipelines that it belongs to.
func removalsOf(pipelines []*pipeline.Pipeline, topics, tables []string) (map[*pipeline.Pipeline]plan.Removal, error) {
	removals := map[*pipeline.Pipeline]plan.Removal{}
	strayTopics, strayTables := slices.Clone(topics), slices.Clone(tables)
	for _, p := range pipelines {
		own, table := plan.Removable(p.Spec)
		removals[p] = plan.Removal{
			Topics: slices.DeleteFunc(own, func(topic string) bool { return !slices.Contains(topics, topic) }),
			Table:  table != "" && slices.Contains(tables, table),
		}
		strayTopics = slices.DeleteFunc(strayTopics, func(topic string) bool { return slices.Contains(removals[p].Topics, topic) })
		strayTables = slices.DeleteFunc(strayTables, func(name string) bool { return removals[p].Table && name == table })
	}
	switch {
	case len(strayTopics) > 0:
		return nil, usageError{fmt.Errorf("--topic %s: the file provisions no such topic", strayTopics[0])}
	case len(strayTables) > 0:
		return nil, usageError{fmt.Errorf("--table %s: give the file's own table as schema.events; a mapped table is never dropped", strayTables[0])}
	}
	return removals, nil
}
