package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/plan"
)

func (a *app) planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Show what apply would change",
		Long:  "Show how PostgreSQL, Kafka and Connect differ from the file, and change nothing. The exit status is 3 if they differ.",
		Example: `  outbox-ctl plan
  outbox-ctl plan -f pipelines/ -o json
  outbox-ctl plan --allow more-partitions`,
		Args: cobra.NoArgs,
	}
	allow := addAllowFlag(cmd, plan.ApplyRisks)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return a.withPipelines(cmd.Context(), func(pipelines []*pipeline.Pipeline) error {
			result, err := makePlans(cmd.Context(), pipelines, func(ctx context.Context, p *pipeline.Pipeline) (*plan.Plan, error) {
				return plan.ForApply(ctx, p, allow.options(pipelines))
			})
			if err != nil {
				return err
			}
			result.Done = result.empty()
			if err := show(a, result, plans.text); err != nil || result.Done {
				return err
			}
			return errFound
		})
	}
	return cmd
}
