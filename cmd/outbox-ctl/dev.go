package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"github.com/spf13/cobra"

	"github.com/outbox/outbox/internal/devstack"
	"github.com/outbox/outbox/internal/terminal"
)

const devEnvPrefix = "OUTBOX_"

func (a *app) devCommand() *cobra.Command {
	options := devstack.SessionOptions{Progress: func(step string) { a.progress("%s", terminal.Line(step)) }}
	cmd := &cobra.Command{
		Use:   "dev [flags] [-- CMD [ARG...]]",
		Short: "Run PostgreSQL, Kafka and Connect with Debezium on this machine",
		Long: `Run PostgreSQL, Kafka and Connect with Debezium as child processes on loopback.

It prints OUTBOX_DATABASE_URL, OUTBOX_KAFKA_BROKERS and OUTBOX_CONNECT_URL and runs until
Ctrl-C, or runs CMD with them set and exits with its status. Data survives a restart.
A second dev in the same directory uses the servers of the first.

It needs Java 17 or later, PostgreSQL's server binaries, and once Maven, to fetch the jars.`,
		Example: `  outbox-ctl dev
  eval "$(outbox-ctl dev)"            # in a second terminal, while the first runs
  outbox-ctl dev --reset -- go test ./...`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				if _, err := exec.LookPath(args[0]); err != nil {
					return usageError{fmt.Errorf("cannot run %s: %w", args[0], errors.Unwrap(err))}
				}
			}
			return a.dev(cmd.Context(), options, args)
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVar(&options.Dir, "dir", ".outbox-dev", "where the stack keeps its data and logs")
	flags.StringVar(&options.PostgresBin, "pg-bin", "", "directory of PostgreSQL's binaries (default $"+devstack.EnvPostgresBin+", or the newest installed)")
	flags.BoolVar(&options.Reset, "reset", false, "delete the stack's data first")
	return cmd
}

func (a *app) dev(ctx context.Context, options devstack.SessionOptions, command []string) error {
	session, err := devstack.OpenSession(ctx, options)
	if err != nil {
		return err
	}
	status := 0
	if len(command) == 0 {
		err = a.showStack(ctx, session)
	} else if status, err = devstack.RunCommand(ctx, command, session.Endpoints.Env(devEnvPrefix), session.Watch); err == nil {
		session.AwaitGuests(ctx)
	}
	// A server that had to be ended by force does not change the outcome of the work.
	if stopErr := session.Close(); stopErr != nil {
		a.progress("%s %s", terminal.Warning.Render("warning:"), terminal.Lines(stopErr.Error()))
	}
	if err == nil && status != 0 {
		return exitStatusError(status)
	}
	return err
}

func (a *app) showStack(ctx context.Context, session *devstack.Session) error {
	err := show(a, session.Endpoints, func(endpoints devstack.Endpoints) string {
		var text strings.Builder
		for _, variable := range endpoints.Env(devEnvPrefix) {
			name, value, _ := strings.Cut(variable, "=")
			fmt.Fprintf(&text, "export %s='%s'\n", name, strings.ReplaceAll(value, `'`, `'\''`))
		}
		return text.String()
	})
	if err != nil || !session.Hosting() {
		return err
	}
	a.progress("%s; Ctrl-C stops the servers", terminal.Good.Render("ready"))
	return session.Watch(ctx)
}
