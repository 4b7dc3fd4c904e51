package claims

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
)

// DefaultRetention covers an outbox's default retention and a topic's, with days to spare.
const DefaultRetention = 14 * 24 * time.Hour

const (
	// A step reads 512 kB of the table, and so deletes at most about 9,000 claims.
	pagesPerStep = 64
	// The table has no index on time, which every event would pay for. It is swept this often in a retention instead, so
	// it is at most 5% larger than it need be.
	sweepsPerRetention = 20
	// discardsPerStep bounds the deletion of discarded records, which may be large.
	discardsPerStep = 1000
)

// Policy says which of a group's claims may go.
type Policy struct {
	Group string
	// Topics are those that the group reads now. Positions in other topics do not hold pruning back. None means all.
	Topics []string
	// Retention is how long to keep claims. The one that outbox-ctl apply recorded wins if it is longer, and
	// DefaultRetention applies if there is neither.
	Retention time.Duration
	// ReachedAt is for a group that keeps no positions in the database, as one in another language does not: the group
	// has dealt with everything that was sent before this time. Zero prunes nothing of such a group.
	ReachedAt time.Time
}

// Prune deletes the claims and discarded records that are a retention older than the point that the group has reached
// in every partition, and returns how many. So a stalled group keeps its claims, however long it stalls.
//
// It works in short transactions, and resumes where it was interrupted. It returns at once if a sweep is not due, or if
// another process is at it.
func Prune(ctx context.Context, pool *pgxpool.Pool, policy Policy) (int64, error) {
	var total int64
	for more := true; more; {
		var deleted int64
		err := pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) (err error) {
			deleted, more, err = policy.step(ctx, tx)
			return err
		})
		if err != nil {
			return total, fmt.Errorf("prune the claims of group %s: %w", policy.Group, err)
		}
		total += deleted
	}
	return total, nil
}

// lockGroup returns no row unless a sweep is due, nobody else is taking a step, and every position has a time.
const lockGroup = `
select g.id, coalesce(g.sweep_page, 0), least(now(), progress.reached_at) - policy.retention,
       pg_relation_size('dedupe.claims') / current_setting('block_size')::int
from dedupe.groups g,
lateral (select coalesce(greatest(g.retention, nullif($2::int8, 0) * interval '1 microsecond'), $3::int8 * interval '1 microsecond')
         as retention) policy,
lateral (select case when count(*) = 0 then $4::timestamptz when every(reached_at is not null) then min(reached_at) end as reached_at
         from dedupe.positions where group_id = g.id and (topic = any($5::text[]) or coalesce(cardinality($5::text[]), 0) = 0)) progress
where g.name = $1::text and progress.reached_at is not null
  and (g.sweep_page is not null or g.swept_at is null or g.swept_at < now() - policy.retention / $6::int)
for no key update of g skip locked`

// deletePages raises pruned_up_to in the transaction that deletes, so no consumer sees a claim gone without it.
const deletePages = `
with old_claims as (
    delete from dedupe.claims
    where ctid >= format('(%s,0)', $3::int8)::tid and ctid < format('(%s,0)', $4::int8)::tid
      and group_id + 0 = $1::int and claimed_at < $2::timestamptz -- "+ 0" keeps the planner off the index
    returning claimed_at as at
), old_discards as (
    delete from dedupe.parked where seq in (
        select seq from dedupe.parked where $5::bool and group_id = $1::int and state = 'discarded' and discarded_at < $2::timestamptz
        limit $6::int for update skip locked)
    returning discarded_at as at
), step as (
    select (select count(*) from old_claims) + count(*) as deleted, $5::bool and count(*) < $6::int as ended,
           greatest((select max(at) from old_claims), max(at)) as newest
    from old_discards
)
update dedupe.groups
set pruned_up_to = greatest(pruned_up_to, newest),
    sweep_page = case when not ended then $4::int8 end,
    swept_at = case when ended then now() else swept_at end
from step where id = $1::int
returning deleted, not ended`

func (p Policy) step(ctx context.Context, tx pgx.Tx) (deleted int64, more bool, err error) {
	var group int32
	var page, pages int64
	var cutoff time.Time
	reached := pgtype.Timestamptz{Time: p.ReachedAt, Valid: !p.ReachedAt.IsZero()}
	err = tx.QueryRow(ctx, lockGroup,
		p.Group, p.Retention.Microseconds(), DefaultRetention.Microseconds(), reached, p.Topics, sweepsPerRetention,
	).Scan(&group, &page, &cutoff, &pages)
	if errors.Is(err, pgx.ErrNoRows) {
		return 0, false, nil
	} else if err != nil {
		return 0, false, err
	}
	// A plan that was made while the table was small would read all of it at each step. A step that a crash undoes is
	// simply taken again.
	if _, err := tx.Exec(ctx, `select set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true),
		set_config('synchronous_commit', 'off', true)`); err != nil {
		return 0, false, err
	}
	end := page + pagesPerStep
	err = tx.QueryRow(ctx, deletePages, group, cutoff, page, end, end >= pages, discardsPerStep).Scan(&deleted, &more)
	return deleted, more, err
}
