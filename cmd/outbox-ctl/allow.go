package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/plan"
)

// allowed is the value of --allow.
type allowed struct{ known, risks []plan.Risk }

func addAllowFlag(cmd *cobra.Command, known []plan.Risk) *allowed {
	value := &allowed{known: known}
	cmd.Flags().Var(value, "allow", "lift a refusal; may be repeated: "+strings.Join(value.names(), ", "))
	_ = cmd.RegisterFlagCompletionFunc("allow", cobra.FixedCompletions(value.names(), cobra.ShellCompDirectiveNoFileComp))
	return value
}

func (*allowed) String() string { return "" }
func (*allowed) Type() string   { return "risk" }

func (v *allowed) Set(list string) error {
	for name := range strings.SplitSeq(list, ",") {
		if !slices.Contains(v.known, plan.Risk(name)) {
			return errors.New("use " + strings.Join(v.names(), ", "))
		}
		v.risks = append(v.risks, plan.Risk(name))
	}
	return nil
}

func (v *allowed) names() []string {
	names := make([]string, len(v.known))
	for i, risk := range v.known {
		names[i] = string(risk)
	}
	return names
}

// options are those for planning one of the pipelines.
func (v *allowed) options(pipelines []*pipeline.Pipeline) plan.Options {
	options := plan.Options{Allow: v.risks}
	for _, p := range pipelines {
		options.Together = append(options.Together, p.Spec)
	}
	return options
}
