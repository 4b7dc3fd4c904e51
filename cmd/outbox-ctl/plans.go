package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/plan"
	"github.com/outbox/outbox/internal/terminal"
)

// plans is the result of plan, apply and destroy.
type plans struct {
	Pipelines []*plan.Plan `json:"pipelines"`
	// Done says that the servers now are as the plans would have them.
	Done bool `json:"done"`
}

func (r plans) text() string {
	texts := make([]string, len(r.Pipelines))
	for i, p := range r.Pipelines {
		texts[i] = p.Text()
	}
	return strings.Join(texts, "\n")
}

func (r plans) empty() bool {
	return !slices.ContainsFunc(r.Pipelines, func(p *plan.Plan) bool { return !p.Empty() })
}

// planner makes one pipeline's plan.
type planner func(context.Context, *pipeline.Pipeline) (*plan.Plan, error)

func makePlans(ctx context.Context, pipelines []*pipeline.Pipeline, makePlan planner) (result plans, err error) {
	result.Pipelines = make([]*plan.Plan, len(pipelines))
	for i, p := range pipelines {
		if result.Pipelines[i], err = makePlan(ctx, p); err != nil {
			return result, about(p, pipelines, err)
		}
	}
	return result, nil
}

// about names the pipeline in its error, where there are several.
func about(p *pipeline.Pipeline, all []*pipeline.Pipeline, err error) error {
	if err == nil || len(all) == 1 {
		return err
	}
	return fmt.Errorf("pipeline %s: %w", p.Spec.Name, err)
}

// change is a command that plans, asks and runs.
type change struct {
	question string
	patience time.Duration
	plan     planner
	run      func(context.Context, plan.Runner, *plan.Plan) error
}

func addTimeoutFlag(cmd *cobra.Command, patience *time.Duration) {
	*patience = plan.DefaultPatience
	cmd.Flags().Var((*period)(patience), "timeout", "how long to wait for any one thing, such as a lock or a group")
}

func (a *app) runner(p *pipeline.Pipeline, patience time.Duration) plan.Runner {
	return plan.Runner{Pipeline: p, Patience: patience, Progress: func(line string) { a.progress("%s", terminal.Line(line)) }}
}

// change holds every pipeline's lock from before its plan is made, and runs none unless all can run.
func (a *app) change(ctx context.Context, pipelines []*pipeline.Pipeline, c change) error {
	locked := func(ctx context.Context) error {
		result, err := makePlans(ctx, pipelines, c.plan)
		if err != nil {
			return err
		}
		if a.format == formatText {
			fmt.Fprint(a.stdout, result.text())
		} else if !a.yes {
			fmt.Fprint(a.stderr, result.text())
		}
		err = a.runPlans(ctx, pipelines, result, c)
		if result.Done = err == nil; a.format == formatJSON {
			return errors.Join(err, show(a, result, nil))
		}
		return err
	}
	// Two calls take their locks in the same order, so neither waits for the other forever.
	byName := slices.SortedFunc(slices.Values(pipelines), func(a, b *pipeline.Pipeline) int { return strings.Compare(a.Spec.Name, b.Spec.Name) })
	for _, p := range byName {
		inner := locked
		locked = func(ctx context.Context) error { return a.runner(p, c.patience).Locked(ctx, inner) }
	}
	return locked(ctx)
}

func (a *app) runPlans(ctx context.Context, pipelines []*pipeline.Pipeline, result plans, c change) error {
	for i, p := range result.Pipelines {
		if len(p.Refusals) > 0 {
			return about(pipelines[i], pipelines, errors.New("refused, so nothing was changed: "+terminal.Line(p.Refusals[0].Reason)))
		}
	}
	if !result.empty() {
		if err := a.confirm(ctx, c.question); err != nil {
			return err
		}
	}
	for i, p := range pipelines {
		if len(pipelines) > 1 && !result.Pipelines[i].Empty() {
			a.progress("pipeline %s", p.Spec.Name)
		}
		if err := c.run(ctx, a.runner(p, c.patience), result.Pipelines[i]); err != nil {
			return about(p, pipelines, err)
		}
	}
	return nil
}
