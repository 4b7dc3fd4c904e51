package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/outbox/outbox/internal/spec"
	"github.com/outbox/outbox/internal/terminal"
)

type initResult struct {
	Name   string `json:"name"`
	File   string `json:"file"`
	Schema string `json:"schema"`
}

func (a *app) initCommand() *cobra.Command {
	var starter spec.Starter
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write a first outbox.yaml",
		Long:  "Write a first outbox.yaml, and beside it the JSON Schema that gives editors completion.\nAn existing outbox.yaml is never overwritten.",
		Example: `  outbox-ctl init
  outbox-ctl init --name payments --relay polling -f deploy/payments.yaml`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if len(a.files) != 1 || a.files[0] == "-" {
				return usageError{errors.New("init writes one file: give -f one path")}
			}
			folder, err := os.Getwd()
			if err != nil {
				return err
			}
			starter.Name = cmp.Or(starter.Name, spec.NameFrom(filepath.Base(folder)))
			schema, err := starter.Write(a.files[0])
			if err != nil {
				return err
			}
			return show(a, initResult{starter.Name, a.files[0], schema}, func(r initResult) string {
				return fmt.Sprintf("wrote %s and %s\nnext: edit its routes, then run outbox-ctl apply (outbox-ctl dev starts local servers)",
					terminal.Line(r.File), terminal.Line(r.Schema))
			})
		},
	}
	cmd.Flags().StringVar(&starter.Name, "name", "", "the pipeline's name (default: the current folder's)")
	cmd.Flags().StringVar((*string)(&starter.Relay), "relay", string(spec.Debezium), "debezium, or polling to do without Connect")
	return cmd
}
