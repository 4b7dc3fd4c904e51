package outbox

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/outbox/outbox/internal/cause"
)

// Tx is an open transaction: a pgx.Tx or a dedupe.Tx, also when it is held as sqlc's DBTX.
// A pool has this method too, and Emit refuses it.
type Tx interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
}

// SQLTx is an open transaction of database/sql: a *sql.Tx, also when it is held as sqlc's DBTX or
// as GORM's tx.Statement.ConnPool. A *sql.DB has this method too, and EmitSQL refuses it.
type SQLTx interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// Schema is an outbox, named by the schema that holds it: database.schema in outbox.yaml.
type Schema string

// DefaultSchema is the outbox that [Emit] and [EmitSQL] write to.
const DefaultSchema Schema = "outbox"

// Emit inserts the events, in order and in one round trip. They are published if tx commits.
//
// In a dedupe handler the INSERT is queued with the handler's other statements. If the table refuses
// it, the handler's event fails although Emit returned nil.
func Emit(ctx context.Context, tx Tx, events ...Event) error {
	return DefaultSchema.Emit(ctx, tx, events...)
}

// EmitSQL is [Emit] for database/sql, with any PostgreSQL driver.
func EmitSQL(ctx context.Context, tx SQLTx, events ...Event) error {
	return DefaultSchema.EmitSQL(ctx, tx, events...)
}

// Emit is [Emit] for the outbox in schema s.
func (s Schema) Emit(ctx context.Context, tx Tx, events ...Event) error {
	if handler, ok := tx.(cause.Tx); ok {
		rows, err := newRows(ctx, events, handler.HandlerCall())
		if len(rows) > 0 {
			statement, args := s.insert(rows)
			handler.Queue(statement, args...)
		}
		return err
	}
	if !inTransaction(tx) {
		return notATransaction(tx, "the pgx.Tx that makes the change, or a handler's dedupe.Tx with nothing wrapped around it")
	}
	rows, err := newRows(ctx, events, nil)
	if len(rows) == 0 {
		return err
	}
	statement, args := s.insert(rows)
	_, err = tx.Exec(ctx, statement, args...)
	return s.explain(err)
}

// EmitSQL is [EmitSQL] for the outbox in schema s.
func (s Schema) EmitSQL(ctx context.Context, tx SQLTx, events ...Event) error {
	if _, ok := tx.(interface{ Commit() error }); !ok {
		return notATransaction(tx, "the *sql.Tx that makes the change; with GORM, tx.Statement.ConnPool inside db.Transaction")
	}
	rows, err := newRows(ctx, events, nil)
	if len(rows) == 0 {
		return err
	}
	statement, args := s.insert(rows)
	if len(rows) > 1 {
		if err := spellOutArrays(args); err != nil {
			return err
		}
	}
	_, err = tx.ExecContext(ctx, statement, args...)
	return s.explain(err)
}

// inTransaction accepts only what shows itself to be one, since a wrapped pool could look like anything.
func inTransaction(tx Tx) bool {
	const idle = 'I'
	switch tx := tx.(type) {
	case interface{ Commit(context.Context) error }:
		return true
	case interface{ PgConn() *pgconn.PgConn }:
		return tx.PgConn().TxStatus() != idle
	case interface{ Conn() *pgx.Conn }:
		return tx.Conn().PgConn().TxStatus() != idle
	}
	return false
}

func notATransaction(given any, want string) error {
	return fmt.Errorf("outbox: %T is not an open transaction, so the event could be published without the change "+
		"that it reports, or be lost after it: pass %s", given, want)
}
