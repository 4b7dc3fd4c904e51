package main

import (
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/outbox/outbox/internal/spec"
)

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print the JSON Schema of outbox.yaml, for editors",
		Example: "  outbox-ctl schema > outbox.schema.json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return show(a, json.RawMessage(spec.JSONSchema), func(schema json.RawMessage) string { return string(schema) })
		},
	}
}
