package main

import (
	"context"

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
	addTimeoutFlag(cmd, &c.patience)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return a.withPipelines(cmd.Context(), func(pipelines []*pipeline.Pipeline) error {
			options := allow.options(pipelines)
			removals, err := plan.Removals(options.Together, *topics, *tables)
			if err != nil {
				return usageError{err}
			}
			c.plan = func(ctx context.Context, p *pipeline.Pipeline) (*plan.Plan, error) {
				return plan.ForDestroy(ctx, p, removals[p.Spec], options)
			}
			c.run = func(ctx context.Context, r plan.Runner, p *plan.Plan) error { return r.Run(ctx, p.Steps...) }
			return a.change(cmd.Context(), pipelines, c)
		})
	}
	return cmd
}
