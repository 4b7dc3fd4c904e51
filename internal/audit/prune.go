package audit

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/outbox/outbox/internal/cursor"
)

const (
	firstDeleteRows = 100
	// deleteTime is how long one transaction should take. A large event costs a thousand times what a small one does.
	deleteTime = 200 * time.Millisecond
)

// PruneReport is what a prune did. The findings' PastRetention say which old rows it kept, and why.
type PruneReport struct {
	Report
	Deleted int64 `json:"deleted"`
	// Before is the insert time from which rows are within their retention.
	Before time.Time `json:"before"`
}

// Prune verifies, and then deletes the rows that are past their retention and have been read back.
// After an error, the report still counts what was deleted.
func (a *Auditor) Prune(ctx context.Context, o Options) (PruneReport, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	t, err := cursor.Open(ctx, a.pipeline)
	if err != nil {
		return PruneReport{}, err
	}
	if err := t.NeedTime(); err != nil {
		return PruneReport{}, err
	}
	report, err := a.verify(ctx, o)
	if err != nil {
		return PruneReport{}, err
	}
	before := report.CheckedAt.Add(-time.Duration(t.Spec.Database.Retention))
	p := pruner{table: report.Table, batch: firstDeleteRows, onDeleted: o.Deleted}
	err = p.prune(ctx, report.Verified, before)
	return PruneReport{Report: report, Deleted: p.deleted, Before: before}, err
}

type pruner struct {
	table     cursor.Table
	batch     int
	deleted   int64
	onDeleted func(int)
}

// prune walks up from the lowest seq. Insert times rise with it, so it ends at the first page with only young rows.
// After a row that Kafka lacks it keeps the next delivered one of the same aggregate: the proof that it was overtaken.
func (p *pruner) prune(ctx context.Context, verified cursor.Set, before time.Time) error {
	var old []int64
	var sawYoung bool
	lacking := map[int64]bool{} // by a hash of the aggregate
	t, columns := p.table, p.table.Spec.Database.Outbox().Columns
	return t.Walk(ctx, cursor.Through(verified.Last()), cursor.Query{
		Columns: fmt.Sprintf(`%s, coalesce(%s < @before, false), hashtextextended(row(%s, %s)::text, 0)`,
			t.Seq(), t.CreatedAt(), cursor.Column(columns.AggregateType), cursor.Column(columns.AggregateID)),
		Args: pgx.NamedArgs{"before": before},
		Scan: func(row pgx.CollectableRow) (int64, error) {
			var seq, aggregate int64
			var isOld bool
			err := row.Scan(&seq, &isOld, &aggregate)
			switch sawYoung = sawYoung || !isOld; {
			case !verified.Contains(seq):
				lacking[aggregate] = true
			case lacking[aggregate]:
				delete(lacking, aggregate)
			case isOld:
				old = append(old, seq)
			}
			return seq, err
		},
		Paged: func() (bool, error) {
			goOn := len(old) > 0 || !sawYoung
			for sawYoung = false; len(old) > 0; {
				n := min(p.batch, len(old))
				if err := p.delete(ctx, old[:n]); err != nil {
					return false, err
				}
				old = old[n:]
			}
			return goOn, nil
		},
	})
}

// delete removes the rows in one transaction, and sizes the next batch by how long that took.
func (p *pruner) delete(ctx context.Context, seqs []int64) error {
	t := p.table
	args := t.Args(pgx.NamedArgs{"first": seqs[0], "last": seqs[len(seqs)-1], "seqs": cursor.Of(seqs...).String()})
	var batch pgx.Batch
	batch.Queue(cursor.FollowIndex)
	var deleted int64
	batch.Queue(fmt.Sprintf(`delete from %s e where %s between @first::int8 and @last::int8 and %[2]s::int8 <@ @seqs::int8multirange and %s`,
		t.Events(), t.Seq(), cursor.Unchanged), args).Exec(func(tag pgconn.CommandTag) error {
		deleted = tag.RowsAffected()
		return nil
	})

	began := time.Now()
	if err := t.DB.SendBatch(ctx, &batch).Close(); err != nil {
		return fmt.Errorf("delete from %s: %w", t.Events(), err)
	}
	fits := int(int64(len(seqs)) * int64(deleteTime) / max(int64(time.Since(began)), 1))
	p.batch = max(1, min(fits, 4*p.batch, cursor.PageRows/2))
	if p.deleted += deleted; p.onDeleted != nil {
		p.onDeleted(int(deleted))
	}
	return nil
}
