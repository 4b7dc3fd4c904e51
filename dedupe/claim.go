package dedupe

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/outbox/outbox/internal/sqlstate"
)

const claimSQL = `select dedupe.claim($1::text, $2::text)`

// Claim reports whether the group has yet to apply the event, and if so records in tx that it has. Call it before the event's
// effects, skip them if it returns false, and acknowledge the event after tx commits. It waits for another transaction that is
// claiming the same id.
//
// The id must be unique among all the events that the group reads. Order, retries and positions are then the caller's job,
// and pruning is outbox-ctl serve's.
func Claim(ctx context.Context, tx pgx.Tx, group, id string) (bool, error) {
	return scanClaim(tx.QueryRow(ctx, claimSQL, group, id))
}

// ClaimSQL is [Claim] for database/sql, with any PostgreSQL driver.
func ClaimSQL(ctx context.Context, tx *sql.Tx, group, id string) (bool, error) {
	return scanClaim(tx.QueryRowContext(ctx, claimSQL, group, id))
}

func scanClaim(row pgx.Row) (fresh bool, err error) {
	if err := row.Scan(&fresh); err != nil {
		var hint string
		if sqlstate.Of(err) == sqlstate.InvalidSchemaName {
			hint = "; call dedupe.Migrate, or run outbox-ctl apply"
		}
		return false, fmt.Errorf("dedupe: claim an event: %w%s", err, hint)
	}
	return fresh, nil
}
