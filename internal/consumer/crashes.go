package consumer

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// An event that kills its process leaves no error behind. So a session that takes over from an owner that never let go
// commits, before each batch, which events it is about to handle. Each such record that a dead process left is a strike
// against those events.
const (
	// watchTime is how long that goes on.
	watchTime = 5 * time.Minute
	// With this many strikes an event runs while nothing else does, so that any further strike is its own.
	strikesToIsolate = 2
	// With this many it is a dead letter.
	strikesToCondemn = 4
)

const (
	watchSQL = `insert into dedupe.lanes (consumer, lane, group_id, running) values ($1::uuid, $2::int, $3::int, $4::uuid[])
		on conflict (consumer, lane) do update set running = excluded.running, used_at = now()`
	unwatchSQL = `update dedupe.lanes set running = null where consumer = $1::uuid and lane = $2::int`
	strikesSQL = `select id, count(*) from (select distinct consumer, unnest(running) as id from dedupe.lanes where group_id = $1::int) strikes
		group by id having count(*) >= $2::int`
	// pardonSQL gives a replay a fresh start.
	pardonSQL = `update dedupe.lanes set running = array_remove(running, $2::uuid)
		where (consumer, lane) in (select consumer, lane from dedupe.lanes where group_id = $1::int and $2::uuid = any(running) for update skip locked)`
	// A consumer that was idle for so long takes this for a restore, which costs it a rebalance.
	forgetLanesSQL = `delete from dedupe.lanes where consumer in (
		select consumer from dedupe.lanes where group_id = $1::int group by consumer having max(used_at) < now() - interval '7 days')`
)

var verdictCrashed = newVerdict(reasonCrashed, fmt.Sprintf(
	"the process died %d times while it handled this event, the last %d with nothing else running",
	strikesToCondemn, strikesToCondemn-strikesToIsolate), "")

// queueWatch records the batch in a transaction of its own, which need only outlive this process. The batch's commit
// clears the record.
func (b *batch) queueWatch(statements *pgx.Batch) {
	var ids []pgtype.UUID
	for _, it := range b.items {
		if it.Value.verdict == nil {
			ids = append(ids, sqlClaim(&it.Value))
		}
	}
	statements.Queue(beginSQL)
	statements.Queue(`set local synchronous_commit = off`)
	statements.Queue(watchSQL, b.fence.consumer, b.lane, b.group, ids)
	statements.Queue("commit")
}

// unwatch clears the record of a batch that failed without killing anything. If that fails too, the lane's next batch clears it.
func (b *batch) unwatch(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, serverTimeout)
	defer cancel()
	_, _ = b.pool.Exec(ctx, unwatchSQL, b.fence.consumer, b.lane)
}

func readStrikes(ctx context.Context, tx pgx.Tx, group int32) (map[uuid.UUID]int, error) {
	if _, err := tx.Exec(ctx, forgetLanesSQL, group); err != nil {
		return nil, err
	}
	strikes := map[uuid.UUID]int{}
	var id pgtype.UUID
	var count int
	rows, _ := tx.Query(ctx, strikesSQL, group, strikesToIsolate)
	_, err := pgx.ForEachRow(rows, []any{&id, &count}, func() error { strikes[id.Bytes] = count; return nil })
	return strikes, err
}

// suspect applies an event's strikes.
func suspect(it *item, strikes int) {
	switch {
	case it.Value.verdict != nil:
	case strikes >= strikesToCondemn:
		it.Value.verdict, it.Value.attempts = verdictCrashed, strikes
	case strikes >= strikesToIsolate:
		it.Exclusive = true
	}
}
