package main

import (
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/outbox/outbox/internal/adopt"
	"github.com/outbox/outbox/internal/terminal"
)

func (a *app) importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import NAME",
		Short: "Print an outbox.yaml for a connector that already runs",
		Long: `Print an outbox.yaml that describes a running outbox connector, its table and its topics as they are.

Nothing is changed, the file's plan is empty, and the connector keeps its position.
Secrets are replaced by variables. What we would improve goes to standard error.`,
		Example: `  outbox-ctl import outbox-connector > outbox.yaml
  outbox-ctl import outbox-connector --connect-url http://localhost:8083 --kafka-brokers localhost:9092`,
		Args: oneArgument("the connector's name"),
		RunE: func(cmd *cobra.Command, args []string) error {
			imported, err := adopt.Import(cmd.Context(), a.loading.variable, args[0])
			if err != nil {
				return err
			}
			return show(a, imported, func(imported adopt.Imported) string {
				a.advise(imported)
				return imported.File
			})
		},
	}
	a.loading.addEndpointFlags(cmd)
	return cmd
}

func (a *app) advise(imported adopt.Imported) {
	for _, f := range imported.Findings {
		label := terminal.Warning.Render("advice:")
		if f.Refused {
			label = terminal.Bad.Render("danger:")
		}
		a.progress("%s %s\n   fix: %s", label, terminal.Line(f.Cause), terminal.Line(f.Fix))
	}
	for _, key := range slices.Sorted(maps.Keys(imported.Variables)) {
		a.progress("the file holds no secret: set %s to the connector's %s", imported.Variables[key], terminal.Line(key))
	}
}
