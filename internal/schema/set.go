// Package schema makes and upgrades the product's tables from the embedded migrations.
package schema

import (
	"context"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/tern/v2/migrate"

	"github.com/outbox/outbox/migrations"
)

// Set is one folder of migrations, bound to the schema that it fills.
type Set struct {
	Folder      string // under migrations/
	Schema      string // unquoted
	PayloadType string // of the outbox table's payload column
}

// Outbox is the set for a pipeline's source database. payloadType is jsonb or bytea.
func Outbox(schema, payloadType string) Set {
	return Set{Folder: "outbox", Schema: schema, PayloadType: payloadType}
}

// DedupeName is the schema that holds a consumer's tables.
const DedupeName = "dedupe"

// Dedupe is the set for a consumer's database.
func Dedupe(schema string) Set { return Set{Folder: "dedupe", Schema: schema} }

// Idempotency is the set for the database behind the HTTP middleware.
func Idempotency(schema string) Set { return Set{Folder: "idempotency", Schema: schema} }

// Migration is one numbered step of a set, ready to run.
type Migration struct {
	Version int
	Name    string
	SQL     string
}

// VersionTable is the quoted name of the one-row table that says how far the set has run.
// It is named after the set, so that several sets can share a schema.
func (s Set) VersionTable() string {
	return pgx.Identifier{s.Schema, s.Folder + "_version"}.Sanitize()
}

// Migrations returns the set's steps in order.
func (s Set) Migrations(ctx context.Context) ([]Migration, error) {
	migrator, err := s.migrator(ctx, nil)
	if err != nil {
		return nil, err
	}
	steps := make([]Migration, len(migrator.Migrations))
	for i, m := range migrator.Migrations {
		steps[i] = Migration{Version: int(m.Sequence), Name: m.Name, SQL: m.UpSQL}
	}
	return steps, nil
}

// migrator loads the set. Without a connection it can only list the steps.
func (s Set) migrator(ctx context.Context, conn *pgx.Conn) (*migrate.Migrator, error) {
	migrator, err := migrate.NewMigratorEx(ctx, conn, s.VersionTable(), &migrate.MigratorOptions{DisableTx: true})
	if err != nil {
		return nil, fmt.Errorf("create %s: %w", s.VersionTable(), err)
	}
	migrator.Data["Schema"] = pgx.Identifier{s.Schema}.Sanitize()
	migrator.Data["PayloadType"] = s.PayloadType

	files, err := fs.Sub(migrations.Files, s.Folder)
	if err == nil {
		err = migrator.LoadMigrations(files)
	}
	if err != nil {
		return nil, fmt.Errorf("load the %s migrations: %w", s.Folder, err)
	}
	return migrator, nil
}
