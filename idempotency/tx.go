package idempotency

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Tx is the transaction that holds a request's key. outbox.Emit and code from sqlc take it as it is.
// It has no Commit, since the guard commits it with the response, and it ends when the handler returns.
type Tx interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
	CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error)
	SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults

	// Undo takes back everything that the handler has written and emitted so far, and keeps the key. Call it before
	// refusing a request that is half done. If it fails, nothing is committed and the client gets 500.
	Undo(ctx context.Context) error

	// ProviderKey returns the idempotency key for a call to another system: a UUID that depends only on the scope,
	// the caller's key and purpose. So it is the same when a retry runs the handler again after a crash.
	// Give each call a purpose of its own, such as "authorize" and "capture".
	ProviderKey(purpose string) string
}

type handlerTx struct {
	pgx.Tx
	id      keyID
	undoErr error
}

var errNotYours = errors.New("idempotency: the guard ends this transaction, by the response's status")

// Commit stops code that has found the pgx.Tx behind a Tx.
func (*handlerTx) Commit(context.Context) error { return errNotYours }

// Rollback is remembered: whoever asked for it does not want these writes committed.
func (tx *handlerTx) Rollback(context.Context) error {
	tx.undoErr = errNotYours
	return errNotYours
}

func (tx *handlerTx) Undo(ctx context.Context) error {
	if _, err := tx.Exec(ctx, undoSQL); err != nil {
		tx.undoErr = fmt.Errorf("undo the handler's writes: %w", err)
	}
	return tx.undoErr
}

// ProviderKey must give the same result in every release: a retry may reach a newer instance.
func (tx *handlerTx) ProviderKey(purpose string) string {
	const customVersion = 8
	return uuid.NewHash(sha256.New(), uuid.Nil, append(tx.id[:], purpose...), customVersion).String()
}
