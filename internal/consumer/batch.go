package consumer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
)

// The engine's statements cast every parameter, so they also run where pgx may not ask the server for types.
const (
	beginSQL = `begin isolation level read committed`
	fenceSQL = `select dedupe.fence($1::int[], $2::uuid[], $3::uuid, $4::int8[])`
	// The idle timeout frees the locks of a process that has frozen, and the statement's those of a statement whose cancel was lost.
	timeoutsSQL = `select set_config('lock_timeout', $1::text, true), set_config('idle_in_transaction_session_timeout', $2::text, true),
		case when current_setting('statement_timeout')::interval not between '1ms' and ($2::text || 'ms')::interval
			then set_config('statement_timeout', $2::text, true) end`
	laneSQL = `insert into dedupe.lanes (consumer, lane, group_id, serial) values ($1::uuid, $2::int, $3::int, $4::int8)
		on conflict (consumer, lane) do update set serial = excluded.serial, used_at = now(), running = null`
	// A claim is no older than its record, whatever the two clocks say.
	claimSQL = `insert into dedupe.claims (group_id, claimed_at, id)
		select $1::int, greatest(now(), $2::timestamptz), unnest($3::uuid[])`
	claimUnlessDuplicateSQL = claimSQL + ` on conflict do nothing returning id`
	// This follows the claim, so it sees what any transaction that had one of the ids did: parked it, or pruned it.
	groupSQL = `select pruned_up_to, (select true from dedupe.parked where group_id = $1::int order by state, seq limit 1) is not null
		from dedupe.groups where id = $1::int`
	unclaimSQL = `delete from dedupe.claims where group_id = $1::int and id = any($2::uuid[])`
)

// batch is one transaction of a lane.
type batch struct {
	*Engine
	items      []*item
	partitions []*partition // of the items
	group      int32
	fence      fence
	lane       int
	// serial is greater than that of the lane's earlier transactions, even those that may or may not have committed.
	serial int64
	// plainClaim gambles that there is no duplicate, which halves the cost of claiming.
	plainClaim bool
	// watched leaves a record of the batch that outlives a crash.
	watched bool
	// anyParked says whether the group has parked records: as the last batch found, and then as this one does.
	anyParked bool
	begun     time.Time
	cancel    context.CancelFunc

	conn      *pgx.Conn
	steps     []step
	handled   int
	roundTrip time.Duration // that the claim took
	work      time.Duration // that handlers and their statements took, beyond one round trip
	abandoned bool          // to a handler that would not return
	lessons
}

// fence has the arguments of dedupe.fence.
type fence struct {
	positions []int32
	owners    []pgtype.UUID
	consumer  pgtype.UUID
	serials   []int64
}

func (f fence) queue(statements *pgx.Batch) {
	statements.Queue(fenceSQL, f.positions, f.owners, f.consumer, f.serials)
}

// sqlUUID makes the zero UUID NULL.
func sqlUUID(id uuid.UUID) pgtype.UUID { return pgtype.UUID{Bytes: id, Valid: id != uuid.Nil} }

// sqlClaim never gives NULL, since an event's id may be the zero UUID.
func sqlClaim(ev *Event) pgtype.UUID { return pgtype.UUID{Bytes: ev.claim, Valid: true} }

// sqlTime keeps a record's timestamp, which may be any number, in a range that every client can read back.
func sqlTime(t time.Time) time.Time {
	const year9999 = 253_370_764_800_000
	return time.UnixMilli(min(max(t.UnixMilli(), -1), year9999))
}

// byIndex queues statements on tables that can grow a thousandfold between two ANALYZEs, while a plan stays cached. It also
// keeps PostgreSQL from planning them again for each small batch, which takes ten times as long as running them.
func byIndex(statements *pgx.Batch, queue func()) {
	statements.Queue(forceIndexSQL)
	queue()
	statements.Queue(restorePlannerSQL)
}

// Handlers get the connection's own settings back, which a reset would lose if they were made with SET.
const (
	forceIndexSQL = `select set_config('dedupe.enable_seqscan', current_setting('enable_seqscan'), true),
		set_config('dedupe.plan_cache_mode', current_setting('plan_cache_mode'), true),
		set_config('enable_seqscan', 'off', true), set_config('plan_cache_mode', 'force_generic_plan', true)`
	restorePlannerSQL = `select set_config('enable_seqscan', current_setting('dedupe.enable_seqscan'), true),
		set_config('plan_cache_mode', current_setting('dedupe.plan_cache_mode'), true)`
)

// run returns nil if the batch committed. With a fault it may have too, if the connection was lost during COMMIT: the
// events run again, and their claims decide.
func (b *batch) run(ctx context.Context) *fault {
	acquireCtx, cancel := context.WithTimeout(ctx, serverTimeout)
	pooled, err := b.pool.Acquire(acquireCtx)
	cancel()
	if err != nil {
		return ownFault(fmt.Errorf("get a connection from the pool: %w", err))
	}
	b.conn = pooled.Conn()
	f := b.transact(ctx, pooled)
	if f != nil && !b.abandoned {
		b.rollBack(ctx, f)
	}
	pooled.Release()
	return f
}

func (b *batch) transact(ctx context.Context, pooled *pgxpool.Conn) *fault {
	found, err := b.open(ctx)
	if b.plainClaim && sqlState(err) == stateUniqueViolation {
		return &fault{kind: duplicated, err: err}
	} else if err != nil {
		return ownFault(err)
	}
	b.steps = triage(b.items, found, !b.config.LetLaterEventsPass)
	if f := b.handle(ctx, pooled); f != nil {
		return f
	}
	return b.commit(ctx)
}

// open begins, fences, claims and consults the parked records in one round trip. Finding some unexpectedly takes a second.
func (b *batch) open(ctx context.Context) (findings, error) {
	ctx, cancel := context.WithTimeout(ctx, serverTimeout+b.lockTimeout())
	defer cancel()
	ids := make(pgtype.FlatArray[pgtype.UUID], len(b.items))
	var newest time.Time
	for i, it := range b.items {
		ids[i] = sqlClaim(&it.Value)
		if it.Value.InsertedAt.After(newest) {
			newest = it.Value.InsertedAt
		}
	}
	// In this order neighbours share an index page, and two batches with the same ids cannot deadlock.
	slices.SortFunc(ids, func(a, b pgtype.UUID) int { return bytes.Compare(a.Bytes[:], b.Bytes[:]) })

	var statements pgx.Batch
	if b.watched {
		b.queueWatch(&statements)
	}
	statements.Queue(beginSQL)
	statements.Queue(timeoutsSQL, milliseconds(b.lockTimeout()), milliseconds(b.handlerTimeout()+serverTimeout))
	var found findings
	expectParked := b.anyParked
	byIndex(&statements, func() {
		b.fence.queue(&statements)
		statements.Queue(laneSQL, b.fence.consumer, b.lane, b.group, b.serial)
		if b.plainClaim {
			statements.Queue(claimSQL, b.group, sqlTime(newest), ids)
		} else {
			statements.Queue(claimUnlessDuplicateSQL, b.group, sqlTime(newest), ids).Query(collectIDs(&found.fresh))
		}
		statements.Queue(groupSQL, b.group).QueryRow(func(row pgx.Row) error {
			var pruned pgtype.Timestamptz
			err := row.Scan(&pruned, &b.anyParked)
			found.prunedUpTo = pruned.Time
			return err
		})
		if expectParked {
			b.queueLookups(&statements, ids, &found)
		}
	})
	sent := time.Now()
	err := b.conn.SendBatch(ctx, &statements).Close()
	b.roundTrip = time.Since(sent)
	if err == nil && b.anyParked && !expectParked {
		var lookups pgx.Batch
		byIndex(&lookups, func() { b.queueLookups(&lookups, ids, &found) })
		err = b.conn.SendBatch(ctx, &lookups).Close()
	}
	return found, err
}

// collectIDs reads a column of UUIDs into a new set.
func collectIDs(set *map[uuid.UUID]bool) func(pgx.Rows) error {
	return func(rows pgx.Rows) error {
		*set = map[uuid.UUID]bool{}
		var id pgtype.UUID
		_, err := pgx.ForEachRow(rows, []any{&id}, func() error {
			(*set)[id.Bytes] = true
			return nil
		})
		return err
	}
}

func milliseconds(d time.Duration) string { return strconv.FormatInt(max(1, d.Milliseconds()), 10) }

// lockTimeout ends a deadlock long before PostgreSQL would look for one. An event that stands alone waits longer each time,
// so that it gets its turn at a lock that is always busy.
func (b *batch) lockTimeout() time.Duration {
	waits := 0
	if len(b.items) == 1 {
		waits = 1 + b.items[0].Value.waits
	}
	return doubled(50*time.Millisecond, min(5*time.Second, b.handlerTimeout()/2), waits)
}

func (b *batch) handlerTimeout() time.Duration {
	if len(b.items) > 1 {
		return b.config.sharedTimeout()
	}
	return b.config.HandlerTimeout
}

var errRolledBack = errors.New("COMMIT rolled the transaction back")

func (b *batch) commit(ctx context.Context) *fault {
	// Deferred triggers are handlers' work.
	ctx, cancel := context.WithTimeout(ctx, serverTimeout+b.config.HandlerTimeout)
	defer cancel()
	var statements pgx.Batch
	b.queueParking(&statements)
	committing := statements.Len() == 0
	if !committing {
		statements.QueuedQueries[statements.Len()-1].Exec(func(pgconn.CommandTag) error { committing = true; return nil })
	}
	statements.Queue("commit").Exec(func(tag pgconn.CommandTag) error {
		if tag.String() != "COMMIT" {
			return errRolledBack
		}
		return nil
	})
	err := b.conn.SendBatch(ctx, &statements).Close()
	switch {
	case err == nil:
		return nil
	case committing && b.handled > 0 && sqlState(err) != "" && !b.conn.IsClosed():
		return &fault{kind: serverKind(err), err: fmt.Errorf("COMMIT failed: %w", err)}
	}
	return ownFault(err)
}

// rollBack keeps the connection, unless it may lead to a server that is no longer the primary.
func (b *batch) rollBack(ctx context.Context, f *fault) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abandonAfter)
	defer cancel()
	var err error
	if f.kind != outage && b.conn.PgConn().TxStatus() != statusIdle {
		_, err = b.conn.Exec(ctx, "rollback")
	}
	if f.kind == outage || err != nil {
		_ = b.conn.Close(ctx) // it is being thrown away
	}
}
