package audit

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/cursor"
	"github.com/outbox/outbox/internal/record"
)

// matcher finds the rows of records. A record counts only on its row's topic: a later step may pass the id on.
type matcher struct {
	table cursor.Table
	// idType is what ids are cast to, so that the table's index serves.
	idType string
	routes map[string][]string
}

func newMatcher(ctx context.Context, t cursor.Table) (*matcher, error) {
	m := &matcher{table: t, idType: "uuid", routes: map[string][]string{}}
	if t.Spec.OwnsTable() {
		return m, nil
	}
	name := t.Spec.Database.Table.Columns.ID
	var columnType string
	err := t.DB.QueryRow(ctx, `select coalesce((select typname::text from pg_attribute join pg_type on pg_type.oid = atttypid
		where attrelid = $1::text::regclass and attname = $2), 'missing')`, t.Events(), name).Scan(&columnType)
	if err != nil {
		return nil, fmt.Errorf("read the columns of %s: %w", t.Events(), err)
	}
	if m.idType = idTypes[columnType]; m.idType == "" {
		return nil, fmt.Errorf("%w: the type of id column %s is %s; the audit reads uuid, integer and text ids", cursor.ErrUnsupported, name, columnType)
	}
	return m, nil
}

var idTypes = map[string]string{"uuid": "uuid", "int4": "int8", "int8": "int8", "text": "text", "varchar": "text"}

// idOf returns the record's id, if it has one that a row could have.
func (m *matcher) idOf(r *kgo.Record) (string, bool) {
	header := record.Header(r, record.HeaderID)
	id := string(header)
	switch m.idType {
	case "uuid":
		return id, len(id) == 36 && uuid.Validate(id) == nil
	case "int8":
		_, err := strconv.ParseInt(id, 10, 64)
		return id, err == nil
	}
	return id, id != "" && utf8.Valid(header) && bytes.IndexByte(header, 0) < 0
}

func (m *matcher) idsOf(run []*kgo.Record) []string {
	ids := make([]string, 0, len(run))
	for _, r := range run {
		if id, ok := m.idOf(r); ok {
			ids = append(ids, id)
		}
	}
	return ids
}

func (m *matcher) routesOf(topic string) []string {
	if m.routes[topic] == nil {
		m.routes[topic] = m.table.RoutesOf(topic)
	}
	return m.routes[topic]
}

func (m *matcher) idColumn() string { return cursor.Column(m.table.Spec.Database.Outbox().Columns.ID) }

// match returns the rows of the runs' records, and for each run whether one of its ids has no row.
func (m *matcher) match(ctx context.Context, runs [][]*kgo.Record) (cursor.Set, []bool, error) {
	t := m.table
	sql := fmt.Sprintf(`select coalesce(array_agg(%s::int8), '{}') from %s e where %s = any($1::text[]::%s[]) and %s = any($2)`,
		t.Seq(), t.Events(), m.idColumn(), m.idType, t.Route())
	var seqs []int64
	strays := make([]bool, len(runs))
	var batch pgx.Batch
	batch.Queue(cursor.FollowIndex)
	for i, run := range runs {
		ids := m.idsOf(run)
		batch.Queue(sql, ids, m.routesOf(run[0].Topic)).QueryRow(func(row pgx.Row) error {
			var found []int64
			err := row.Scan(&found)
			seqs = append(seqs, found...)
			if len(found) < len(ids) { // or an event was sent twice
				slices.Sort(ids)
				strays[i] = len(found) < len(slices.Compact(ids))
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
func (m *matcher) rowless(ctx context.Context, run []*kgo.Record) (map[string]bool, error) {
	rows, _ := m.table.DB.Query(ctx, fmt.Sprintf(`select wanted from unnest($1::text[]) wanted
		where not exists (select from %s e where %s = wanted::%s)`, m.table.Events(), m.idColumn(), m.idType), m.idsOf(run))
	ids := map[string]bool{}
	var id string
	if _, err := pgx.ForEachRow(rows, []any{&id}, func() error { ids[id] = true; return nil }); err != nil {
		return nil, fmt.Errorf("look ids up in %s: %w", m.table.Events(), err)
	}
	return ids, nil
}
