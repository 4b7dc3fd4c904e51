package main

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/outbox/outbox/internal/adopt"
	"github.com/outbox/outbox/internal/health"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/spec"
	"github.com/outbox/outbox/internal/terminal"
)

func (a *app) slotsCommand() *cobra.Command {
	var given string
	cmd := &cobra.Command{
		Use:   "slots",
		Short: "List every replication slot on a server, with its lag",
		Long: "List every replication slot on a PostgreSQL server, whoever made it, and mark those that nothing reads.\n" +
			"The URL is that of --database-url, or else the file's, or with no file $" + adopt.DatabaseURL + ".",
		Example: "  outbox-ctl slots\n  outbox-ctl slots --database-url postgres://admin@db.internal/postgres",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			url, err := a.databaseURL(cmd, given)
			if err != nil {
				return err
			}
			db, err := pipeline.OpenDatabase(cmd.Context(), url)
			if err != nil {
				return err
			}
			defer db.Close()
			slots, err := health.Slots(cmd.Context(), db)
			if err != nil {
				return err
			}
			return show(a, slots, slotsText)
		},
	}
	cmd.Flags().StringVar(&given, "database-url", "", "any database of the server; no file is read then")
	return cmd
}

func (a *app) databaseURL(cmd *cobra.Command, given string) (url spec.Secret, err error) {
	if _, noFile := os.Stat(spec.DefaultFile); given != "" || noFile != nil && !cmd.Flags().Changed("file") {
		url = spec.Secret(cmp.Or(given, os.Getenv(adopt.DatabaseURL)))
	} else {
		err = a.onPipeline(func(_ context.Context, p *pipeline.Pipeline, _ []string) error {
			if p.Spec.Database != nil {
				url = p.Spec.Database.URL
			}
			return nil
		})(cmd, nil)
	}
	if err == nil && url == "" {
		err = usageError{errors.New("no database to ask: pass --database-url, set " + adopt.DatabaseURL + ", or give a file that names one")}
	}
	return url, err
}

const orphanAdvice = "\n\nNothing reads an orphan, and it holds WAL until it is dropped. Once you know that its reader will not return,\n" +
	"run outbox-ctl destroy if it is a pipeline's, or else: select pg_drop_replication_slot('NAME');"

func slotsText(slots []health.ListedSlot) string {
	if len(slots) == 0 {
		return "the server has no replication slots"
	}
	var rows [][]string
	var advice string
	for _, s := range slots {
		reader, room := terminal.Good.Render("active"), "-"
		switch {
		case s.Orphan:
			reader, advice = terminal.Bad.Render("ORPHAN"), orphanAdvice
		case !s.Active:
			reader = "synced"
		}
		if s.Inactive != nil {
			reader += " for " + s.Inactive.String()
		}
		if s.Room != nil {
			room = s.Room.String()
		}
		rows = append(rows, []string{
			s.Name, terminal.Line(cmp.Or(s.Database, "-")), terminal.Line(cmp.Or(s.Plugin, "physical")), reader, cmp.Or(s.WALStatus, "-"),
			s.Retained.String(), s.Unconfirmed.String(), room,
		})
	}
	return terminal.Table([]string{"SLOT", "DATABASE", "PLUGIN", "READER", "WAL", "RETAINED", "UNCONFIRMED", "ROOM"}, rows) + advice
}
