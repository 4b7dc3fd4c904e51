package relay

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/outbox/outbox/internal/cursor"
	"github.com/outbox/outbox/internal/pipeline"
)

// countedRows bounds the work of counting a backlog. Beyond it, seqs stand in for rows.
const countedRows = 50_000

// State is the polling relay as the database records it. It is up to half a second behind.
type State struct {
	// Leader names the instance that holds or last held the lease, and is empty once that has let go.
	Leader string
	// Alive says that the lease is held.
	Alive bool
	// SeenAt is the last sign of life, and zero if no instance has ever published.
	SeenAt time.Time
	// Failure is why the last attempt failed, and empty once one has succeeded.
	Failure string
	// Pending counts committed rows that are not published. A large number includes rolled-back ones.
	Pending int64
	// OldestPending is the insert time of the first of them, or zero.
	OldestPending time.Time
}

// Observe reads the relay's state in one round trip, whatever the size of the table.
func Observe(ctx context.Context, p *pipeline.Pipeline) (State, error) {
	sql := fmt.Sprintf(`select coalesce(leader, ''), %[3]s, seen_at, coalesce(failure, ''), pending.oldest,
			pending.count + case when pending.count = %[4]d
				then (select max(seq) from %[2]s) - greatest(pending.last, upper(published) - 1) else 0 end
		from %[1]s, lateral (
			select count(*), min(created_at) oldest, max(seq) last from (
				select e.* from unnest(@all::int8multirange - published) run, lateral (
					select seq, created_at from %[2]s where seq >= lower(run) and seq < upper(run) order by seq limit %[4]d
				) e limit %[4]d
			) e
		) pending`, p.Table("relay"), p.Events(), leasedSQL, countedRows)

	var s State
	var seenAt, oldest pgtype.Timestamptz
	var batch pgx.Batch
	batch.Queue(cursor.FollowIndex)
	batch.Queue(sql, pgx.NamedArgs{"all": cursor.Set{}.Complement().String()}).QueryRow(func(row pgx.Row) error {
		return row.Scan(&s.Leader, &s.Alive, &seenAt, &s.Failure, &oldest, &s.Pending)
	})
	if err := p.DB.SendBatch(ctx, &batch).Close(); err != nil {
		return s, fmt.Errorf("read the polling relay's state: %w", err)
	}
	s.SeenAt, s.OldestPending = seenAt.Time, oldest.Time
	return s, nil
}
