package schema

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// SetLockTimeout makes the current transaction's DDL give up quickly. DDL that waits for a lock makes every later
// INSERT wait behind it.
const SetLockTimeout = "set local lock_timeout = '1s'"

// Querier is a pool, a connection or a transaction.
type Querier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// Version returns the number of the set's migrations that have run: 0 in a new database.
func (s Set) Version(ctx context.Context, db Querier) (int, error) {
	var exists bool
	var version int
	err := db.QueryRow(ctx, "select to_regclass($1) is not null", s.VersionTable()).Scan(&exists)
	if err == nil && exists {
		err = db.QueryRow(ctx, "select coalesce(max(version), 0) from "+s.VersionTable()).Scan(&version)
	}
	if err != nil {
		return 0, fmt.Errorf("read the version of schema %s: %w", s.Schema, err)
	}
	return version, nil
}

// Migrate runs the migrations that are missing, all or none. It is safe to repeat and to run concurrently, and needs
// no DDL rights when nothing is missing. A schema that is ahead of this build is left alone, so that an old instance
// can restart during a deploy.
func (s Set) Migrate(ctx context.Context, pool *pgxpool.Pool) error {
	steps, err := s.Migrations(ctx)
	if err != nil {
		return err
	}
	if version, err := s.Version(ctx, pool); err != nil || version >= len(steps) {
		return err
	}

	pooled, err := pool.Acquire(ctx)
	if err != nil {
		return fmt.Errorf("migrate schema %s: %w", s.Schema, err)
	}
	// tern resets the session's settings, and keeps a session lock after a failure: the pool must not get this
	// connection back. Closing it also rolls a failed run back.
	conn := pooled.Hijack()
	err = s.migrateLocked(ctx, conn, len(steps))
	if err := errors.Join(err, conn.Close(context.WithoutCancel(ctx))); err != nil {
		return fmt.Errorf("migrate schema %s: %w", s.Schema, err)
	}
	return nil
}

// migrateLocked runs in a single transaction, which keeps it on one server connection behind PgBouncer.
func (s Set) migrateLocked(ctx context.Context, conn *pgx.Conn, latest int) error {
	tx, err := conn.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.ReadCommitted})
	if err != nil {
		return err
	}
	// One lock for all sets, since two of them may create the same schema.
	if _, err := tx.Exec(ctx, "select pg_advisory_xact_lock(hashtextextended('outbox migrations', 0))"); err != nil {
		return err
	}
	if version, err := s.Version(ctx, tx); err != nil || version >= latest {
		return errors.Join(err, tx.Rollback(ctx))
	}
	if err := s.createSchema(ctx, tx); err != nil {
		return err
	}

	migrator, err := s.migrator(ctx, conn)
	if err != nil {
		return err
	}
	for _, m := range migrator.Migrations {
		m.UpSQL = SetLockTimeout + ";\n" + m.UpSQL
	}
	if err := migrator.Migrate(ctx); err != nil {
		return err
	}
	return tx.Commit(ctx)
}

// createSchema looks first because CREATE SCHEMA IF NOT EXISTS needs the right to create one even when it exists.
func (s Set) createSchema(ctx context.Context, tx pgx.Tx) error {
	var exists bool
	err := tx.QueryRow(ctx, "select exists (select from pg_namespace where nspname = $1)", s.Schema).Scan(&exists)
	if err == nil && !exists {
		_, err = tx.Exec(ctx, "create schema "+pgx.Identifier{s.Schema}.Sanitize())
	}
	return err
}
