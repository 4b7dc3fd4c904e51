package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/outbox/outbox/internal/check"
	"github.com/outbox/outbox/internal/doctor"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/plan"
)

func (a *app) applyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply",
		Short: "Make PostgreSQL, Kafka and Connect match the file",
		Long: "Check the prerequisites, show the plan, ask, run it, and return once events flow.\n" +
			"It deletes no data, and can be killed and run again. A change that could lose or reorder events is refused.",
		Example: `  outbox-ctl apply
  outbox-ctl apply -f pipelines/ --yes
  outbox-ctl apply --allow more-partitions
  outbox-ctl apply -f connector.json --aggregate-type order`,
		Args: cobra.NoArgs,
	}
	allow := addAllowFlag(cmd, plan.ApplyRisks)
	c := change{question: "Apply this plan?"}
	addTimeoutFlag(cmd, &c.patience)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return a.withPipelines(cmd.Context(), func(pipelines []*pipeline.Pipeline) error {
			options := allow.options(pipelines)
			c.plan = func(ctx context.Context, p *pipeline.Pipeline) (*plan.Plan, error) {
				checks := doctor.Run(ctx, p)
				fmt.Fprint(a.stderr, checksText(checks.With(check.Warning)))
				if checks.Failed() {
					return plan.Unready(p.Spec.Name, checks), ctx.Err()
				}
				return plan.ForApply(ctx, p, options)
			}
			c.run = func(ctx context.Context, r plan.Runner, p *plan.Plan) error {
				if err := r.Apply(ctx, p, options); err != nil || p.Connector == "" || a.format == formatJSON {
					return err
				}
				a.progress("All else is in place. Deploy this connector (outbox-ctl connector prints it alone), and then run: outbox-ctl status")
				return printDocument(p.Connector)
			}
			return a.change(cmd.Context(), pipelines, c)
		})
	}
	return cmd
}
