package idempotency

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	pruneBatch = 1000

	// SKIP LOCKED lets every instance prune at once, and passes over a key that is being used again.
	pruneSQL = `
		delete from idempotency.keys where id = any (array(
			select id from idempotency.keys where expires_at <= now() order by expires_at limit $1 for update skip locked))`
)

// keepPruning only frees space: an expired key counts as new whether or not its row is still there.
func (g *Guard) keepPruning(ctx context.Context) {
	ticker := time.NewTicker(min(g.config.TTL, time.Minute))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if err := g.prune(ctx); err != nil && ctx.Err() == nil {
			g.config.Logger.WarnContext(ctx, "idempotency: expired keys were not deleted", "error", adviseMigration(err))
		}
	}
}

func (g *Guard) prune(ctx context.Context) error {
	for deleted := int64(pruneBatch); deleted == pruneBatch; {
		// At a stricter level, pruning would make requests fail to serialize.
		err := pgx.BeginTxFunc(ctx, g.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
			tag, err := tx.Exec(ctx, pruneSQL, pruneBatch)
			deleted = tag.RowsAffected()
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
