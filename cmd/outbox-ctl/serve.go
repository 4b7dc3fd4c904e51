package main

import (
	"fmt"
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/serve"
)

type serving struct {
	URL string `json:"url"`
}

func (a *app) serveCommand() *cobra.Command {
	options := serve.Options{Interval: 5 * time.Second}
	var address string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Keep pipelines audited and pruned, and serve their metrics and status page",
		Long: "Run until stopped: verify and prune, prune the consumers' claims, restart failed connectors, and run the polling\n" +
			"relay where a pipeline uses it. Serve a status page at /, and /metrics, /healthz and /livez.\n" +
			"Several instances may run at once. Delivery through Debezium never depends on it.",
		Example: "  outbox-ctl serve\n  outbox-ctl serve -f pipelines/ --listen :9780 -o json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options.Log = slog.New(slog.NewTextHandler(os.Stderr, nil))
			if a.format == formatJSON {
				options.Log = slog.New(slog.NewJSONHandler(os.Stderr, nil))
			}
			return a.withPipelines(cmd.Context(), func(pipelines []*pipeline.Pipeline) error {
				listener, err := net.Listen("tcp", address)
				if err != nil {
					return fmt.Errorf("%w; give another address with --listen", err)
				}
				defer listener.Close()
				err = show(a, serving{"http://" + listener.Addr().String()}, func(s serving) string { return "serving on " + s.URL })
				if err != nil {
					return err
				}
				return serve.Run(cmd.Context(), listener, pipelines, options)
			})
		},
	}
	cmd.Flags().StringVar(&address, "listen", "127.0.0.1:9780", "the `host:port` for HTTP, which has no login; port 0 takes a free one")
	cmd.Flags().Var((*period)(&options.Interval), "interval", "the pause between two looks, and between two audits")
	addMaxLagFlag(cmd, &options.MaxLag)
	return cmd
}
