package audit

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/cursor"
	"github.com/outbox/outbox/internal/observe"
	"github.com/outbox/outbox/internal/record"
)

// matcher finds the rows of records.
type matcher struct {
	table   cursor.Table
	catalog *observe.Table
}

func newMatcher(ctx context.Context, t cursor.Table) (matcher, error) {
	if t.Spec.OwnsTable() {
		return matcher{t, &observe.Table{Columns: map[string]string{"id": "uuid"}}}, nil
	}
	db := observe.ReadDatabase(ctx, t.Pipeline)
	if db.Err == nil && db.Table == nil {
		return matcher{}, fmt.Errorf("%w: %s is no table", cursor.ErrUnsupported, t.Events())
	}
	return matcher{t, db.Table}, db.Err
}

func idOf(r *kgo.Record) string { return string(record.Header(r, record.HeaderID)) }

// hasID returns the SQL condition for the run's rows, and those of its ids that a row could have.
func (m matcher) hasID(run []*kgo.Record) (string, []string) {
	ids := make([]string, 0, len(run))
	for _, r := range run {
		if id := idOf(r); id != "" {
			ids = append(ids, id)
		}
	}
	return m.catalog.HasID(m.table.Spec, ids)
}

// match returns the rows of the runs' records, and for each run whether one of its ids has no row.
// A record counts only on its row's topic, since a later step may pass the id on to another.
func (m matcher) match(ctx context.Context, runs [][]*kgo.Record) (cursor.Set, []bool, error) {
	t := m.table
	var seqs []int64
	strays := make([]bool, len(runs))
	var batch pgx.Batch
	batch.Queue(cursor.FollowIndex)
	for i, run := range runs {
		condition, ids := m.hasID(run)
		sql := fmt.Sprintf(`select %s, array_agg(%s::int8) from %s e where %s group by 1`, t.Route(), t.Seq(), t.Events(), condition)
		batch.Queue(sql, pgx.NamedArgs{"ids": ids}).Query(func(rows pgx.Rows) error {
			var route string
			var found []int64
			var known int
			_, err := pgx.ForEachRow(rows, []any{&route, &found}, func() error {
				if known += len(found); t.TopicOf(route) == run[0].Topic {
					seqs = append(seqs, found...)
				}
				return nil
			})
			if known < len(ids) { // or an event was sent twice
				slices.Sort(ids)
				strays[i] = known < len(slices.Compact(ids))
			}
			return err
		})
	}
	if err := t.DB.SendBatch(ctx, &batch).Close(); err != nil {
		return cursor.Set{}, nil, fmt.Errorf("look ids up in %s: %w", t.Events(), err)
	}
	return cursor.Of(seqs...), strays, nil
}

// rowless returns the ids of the run that no row has.
func (m matcher) rowless(ctx context.Context, run []*kgo.Record) (map[string]bool, error) {
	condition, ids := m.hasID(run)
	rowless := map[string]bool{}
	for _, id := range ids {
		rowless[id] = true
	}
	rows, _ := m.table.DB.Query(ctx, fmt.Sprintf(`select %s from %s e where %s`, m.table.ID(), m.table.Events(), condition), pgx.NamedArgs{"ids": ids})
	var id string
	if _, err := pgx.ForEachRow(rows, []any{&id}, func() error { delete(rowless, id); return nil }); err != nil {
		return nil, fmt.Errorf("look ids up in %s: %w", m.table.Events(), err)
	}
	return rowless, nil
}
