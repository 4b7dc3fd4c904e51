package main

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/outbox/outbox/internal/connectors"
	"github.com/outbox/outbox/internal/observe"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/plan"
	"github.com/outbox/outbox/internal/terminal"
)

type connectorDocument struct {
	Pipeline  string `json:"pipeline"`
	Connector string `json:"connector"`
}

func (a *app) connectorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "connector",
		Short: "Print the connector for those who run it",
		Long: "Print the connector as the JSON to POST to Connect, or as a KafkaConnector if the file has connect.strimzi.\n" +
			"It holds no secret. The database is read, because the producer must take the largest event ever admitted.",
		Example: "  outbox-ctl connector > connector.json\n  outbox-ctl connector | kubectl apply -f -",
		Args:    cobra.NoArgs,
		RunE: a.onPipeline(func(ctx context.Context, p *pipeline.Pipeline, _ []string) error {
			if !p.Spec.UsesDebezium() {
				return usageError{errors.New("this file has no connector: it needs a database, and relay: debezium")}
			}
			if lint := connectors.Lint(p.Spec); lint.Failed() {
				return errors.New("the config is refused; for the reasons, run: outbox-ctl plan")
			}
			o := &observe.Observation{Database: observe.ReadDatabase(ctx, p)}
			if err := o.Err(); err != nil {
				return err
			}
			document, err := connectors.Export(plan.Sized(p.Spec, o))
			if err != nil {
				return err
			}
			if a.format == formatJSON {
				return show(a, connectorDocument{p.Spec.Name, string(document)}, nil)
			}
			return printDocument(string(document))
		}),
	}
}

// printDocument prints text that a program will read: exactly, unless it goes to a terminal.
func printDocument(text string) error {
	if terminal.Interactive(os.Stdout) {
		text = terminal.Lines(text)
	}
	_, err := io.WriteString(os.Stdout, text)
	return err
}
