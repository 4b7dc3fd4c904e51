package main

import (
	"github.com/spf13/cobra"

	"github.com/outbox/outbox/internal/check"
	"github.com/outbox/outbox/internal/doctor"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/terminal"
)

type doctorReport struct {
	Pipeline string        `json:"pipeline"`
	Ready    bool          `json:"ready"`
	Checks   check.Results `json:"checks"`
}

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check the servers' settings, roles, plugins and ACLs, and print each fix",
		Long: "Check what the pipeline needs from PostgreSQL, Kafka and Connect, and print the fix for whatever is missing.\n" +
			"It changes nothing. It exits with 3 if a check fails; warnings leave the status at 0.",
		Example: "  outbox-ctl doctor\n  outbox-ctl doctor -f pipelines/ -o json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			return a.withPipelines(ctx, func(pipelines []*pipeline.Pipeline) (found error) {
				for _, p := range pipelines {
					a.progress("checking %s", p.Spec.Name)
					checks := doctor.RunAll(ctx, p)
					if ctx.Err() != nil {
						return ctx.Err()
					}
					if err := show(a, doctorReport{p.Spec.Name, !checks.Failed(), checks}, doctorText); err != nil {
						return err
					}
					if checks.Failed() {
						found = errFound
					}
				}
				return found
			})
		},
	}
}

func doctorText(r doctorReport) string {
	verdict := terminal.Good.Render("has what it needs")
	if !r.Ready {
		verdict = terminal.Bad.Render("is not ready")
	}
	return checksText(r.Checks) + "\n" + terminal.Strong.Render(terminal.Line(r.Pipeline)) + " " + verdict
}
