package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/outbox/outbox/internal/adopt"
	"github.com/outbox/outbox/internal/spec"
)

// loading holds the flags that complete a connector's JSON, which says nothing of where the servers are.
type loading struct {
	overrides map[string]*string // by variable
	options   adopt.Options
}

// loadSpecs reads the pipelines that -f names.
func (a *app) loadSpecs(ctx context.Context) ([]*spec.Pipeline, error) {
	return adopt.Load(ctx, a.loading.variable, a.loading.options, a.files...)
}

func (l *loading) variable(name string) (string, bool) {
	if value := l.overrides[name]; value != nil && *value != "" {
		return *value, true
	}
	return os.LookupEnv(name)
}

func (l *loading) addEndpointFlags(cmd *cobra.Command) {
	if l.overrides == nil {
		l.overrides = map[string]*string{adopt.DatabaseURL: new(""), adopt.KafkaBrokers: new(""), adopt.ConnectURL: new("")}
	}
	for variable, value := range l.overrides {
		cmd.Flags().StringVar(value, adopt.Flag(variable), "", "overrides $"+variable)
	}
}

// takingConnectorJSON adds the flags for -f connector.json to a command.
func (a *app) takingConnectorJSON(cmd *cobra.Command) *cobra.Command {
	a.loading.addEndpointFlags(cmd)
	cmd.Flags().StringSliceVar(&a.loading.options.Accept, "accept", nil, "for a connector's JSON: a lint finding to accept, by `name`")
	cmd.Flags().StringArrayVar(&a.loading.options.AggregateTypes, "aggregate-type", nil,
		"for a connector's JSON: a `type` whose topic to make before the table has a row of it")
	return cmd
}
