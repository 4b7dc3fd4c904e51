package cursor

import (
	"cmp"
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// PageRows is the most rows that one statement reads.
const PageRows = 20_000

// pageRuns is the most runs of seqs that Walk puts into one statement.
const pageRuns = 10_000

// FollowIndex makes the statements after it in a batch use the table's indexes. An outbox swings between empty and
// huge faster than its statistics, and a plan that was made for an empty one would read the whole table for every page.
const FollowIndex = `select set_config('enable_seqscan', 'off', true), set_config('enable_sort', 'off', true),
	set_config('enable_bitmapscan', 'off', true), set_config('jit', 'off', true)`

// Batcher is a pool or a connection.
type Batcher interface {
	SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults
}

// Query reads rows of the table in seq order.
type Query struct {
	// Columns is the select list. Where is a further condition, or empty. Both may use Args.
	Columns, Where string
	Args           pgx.NamedArgs
	// Scan is called for each row, while the rest are still coming, and returns the row's seq.
	Scan func(pgx.CollectableRow) (int64, error)
	// Paged, if set, is called by Walk after each page, and says whether to go on.
	Paged func() (bool, error)
}

// Seqs is a query that only collects the seqs of its rows.
func (t Table) Seqs(into *Builder) Query {
	return Query{Columns: t.Seq(), Scan: func(row pgx.CollectableRow) (int64, error) {
		seq, err := pgx.RowTo[int64](row)
		into.Add(seq)
		return seq, err
	}}
}

// Page reads the first PageRows rows that are in the set, in one snapshot.
// It returns the seq of the last one, and whether there may be more. A replaced table has no rows.
func (t Table) Page(ctx context.Context, db Batcher, in Set, q Query) (last int64, more bool, err error) {
	// Sorting the result again would hold a whole page in the server, so the order of the join is checked instead.
	sql := fmt.Sprintf(`select e.* from unnest(@in::int8multirange) run, lateral (
			select %[1]s from %[2]s e where %[3]s >= lower(run) and %[3]s < upper(run) and (%[4]s) order by %[3]s limit %[5]d
		) e where %[6]s limit %[5]d`, q.Columns, t.Events(), t.Seq(), cmp.Or(q.Where, "true"), PageRows, Unchanged)
	args := t.Args(q.Args)
	args["in"] = in.String()

	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	var count int
	var batch pgx.Batch
	batch.Queue(FollowIndex)
	batch.Queue(sql, args).Query(func(rows pgx.Rows) error {
		for ; rows.Next(); count++ {
			seq, err := q.Scan(rows)
			if err != nil {
				abandon() // or pgx would read the rest of the page, which may be gigabytes
				return err
			}
			if count > 0 && seq <= last {
				return fmt.Errorf("%s gave seq %d after %d: the order column must be unique", t.Events(), seq, last)
			}
			last = seq
		}
		return rows.Err()
	})
	if err := db.SendBatch(ctx, &batch).Close(); err != nil {
		return 0, false, fmt.Errorf("read %s: %w", t.Events(), err)
	}
	return last, count == PageRows, nil
}

// Walk reads every row that is in the set. Each page has its own snapshot, so a row that commits meanwhile may be
// passed over. No row is passed over and followed by a later one of its aggregate if the set ends at a seq that
// was visible beforehand: the later row's writer had waited for the earlier one's commit.
func (t Table) Walk(ctx context.Context, in Set, q Query) error {
	for in.Runs() > 0 {
		head := in.Head(pageRuns)
		last, more, err := t.Page(ctx, t.DB, head, q)
		if err != nil {
			return err
		}
		if q.Paged != nil {
			if goOn, err := q.Paged(); err != nil {
				return err
			} else if !goOn {
				break
			}
		}
		if !more {
			last = head.Last()
		}
		in = in.After(last)
	}
	return t.Check(ctx)
}

// Vacant returns the runs of the set in which no row is visible.
func (t Table) Vacant(ctx context.Context, in Set) (Set, error) {
	sql := fmt.Sprintf(`select coalesce(range_agg(run), '{}')::text from unnest($1::int8multirange) run
		where (select %[2]s from %[1]s e where %[2]s >= lower(run) and %[2]s < upper(run) order by %[2]s limit 1) is null`,
		t.Events(), t.Seq())
	var vacant Builder
	for in.Runs() > 0 {
		head := in.Head(pageRuns)
		var found Set
		var batch pgx.Batch
		batch.Queue(FollowIndex)
		batch.Queue(sql, head.String()).QueryRow(func(row pgx.Row) error { return row.Scan(&found) })
		if err := t.DB.SendBatch(ctx, &batch).Close(); err != nil {
			return Set{}, fmt.Errorf("read %s: %w", t.Events(), err)
		}
		vacant.spans = append(vacant.spans, found.spans...)
		in = in.After(head.Last())
	}
	return vacant.Set(), nil
}
