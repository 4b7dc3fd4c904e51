package observe

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/outbox/outbox/internal/schema"
)

// Consumer is the state of one group's database.
type Consumer struct {
	Err error
	// Migrations is the number of dedupe migrations that have run.
	Migrations int
	// Retention is how long the group's claims are kept at least; 0 until apply has recorded it.
	Retention time.Duration
}

func readConsumer(ctx context.Context, db *pgxpool.Pool, group string) (c Consumer) {
	var err error
	if c.Migrations, err = schema.Dedupe(schema.DedupeName).Version(ctx, db); err == nil && c.Migrations > 0 {
		err = db.QueryRow(ctx, "select coalesce(max(retention), '0') from dedupe.groups where name = $1", group).Scan(&c.Retention)
	}
	if err != nil {
		return Consumer{Err: DatabaseError("the database of group "+group, err)}
	}
	return c
}
