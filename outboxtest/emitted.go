package outboxtest

import (
	"context"
	"database/sql"
	"encoding/json"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/outbox/outbox"
	"github.com/outbox/outbox/internal/payload"
	"github.com/outbox/outbox/internal/record"
)

// ownRows is true of the rows that this transaction wrote, within savepoints too: no other visible
// row's writer is still in progress. xmin has only the low half of a transaction id, and this
// transaction's are at or after its first.
const ownRows = `(
	select case when after_first < 1 << 30 then pg_xact_status((first + after_first)::text::xid8) = 'in progress' end
	from (select pg_current_xact_id_if_assigned()::text::bigint as first) this,
	lateral (select (events.xmin::text::bigint - first) & 4294967295 as after_first) writer)`

// Emitted returns, in order, the events that tx has emitted, and none of other tests that share the
// database. Each Payload is a json.RawMessage, or a []byte with Config.Bytes.
func (o *Outbox) Emitted(t testing.TB, tx pgx.Tx) []outbox.Event {
	t.Helper()
	rows, _ := tx.Query(t.Context(), o.selectRows(ownRows))
	found, err := pgx.CollectRows(rows, record.ScanRow)
	must(t, "read the outbox", err)
	return o.events(found)
}

// EmittedSQL is [Outbox.Emitted] for database/sql: a *sql.Tx, or GORM's tx.Statement.ConnPool.
func (o *Outbox) EmittedSQL(t testing.TB, tx interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
},
) []outbox.Event {
	t.Helper()
	if _, ok := tx.(interface{ Commit() error }); !ok {
		t.Fatalf("outboxtest: %T is not a transaction; Committed returns the events of those that have ended", tx)
	}
	rows, err := tx.QueryContext(t.Context(), o.selectRows(ownRows))
	must(t, "read the outbox", err)
	defer rows.Close()
	var found []record.Row
	for rows.Next() {
		var row record.Row
		must(t, "read the outbox", rows.Scan(row.Fields()...))
		found = append(found, row)
	}
	must(t, "read the outbox", rows.Err())
	return o.events(found)
}

// Committed returns every committed event in the table, in the order of their inserts. It suits code
// that begins its own transactions, in a [Database] of the test's own.
func (o *Outbox) Committed(t testing.TB) []outbox.Event {
	t.Helper()
	rows, err := o.committed(t.Context(), nil)
	must(t, "read the outbox", err)
	return o.events(rows)
}

func (o *Outbox) committed(ctx context.Context, exceptSeqs []int64) ([]record.Row, error) {
	rows, _ := o.pool.Query(ctx, o.selectRows(`seq not in (select unnest($1::bigint[]))`), exceptSeqs)
	return pgx.CollectRows(rows, record.ScanRow)
}

func (o *Outbox) selectRows(condition string) string {
	return `select ` + record.Columns + ` from ` + o.table("events") + ` where ` + condition + ` order by seq`
}

func (o *Outbox) events(rows []record.Row) []outbox.Event {
	events := make([]outbox.Event, len(rows))
	for i, row := range rows {
		events[i] = outbox.Event{
			ID: row.ID, AggregateType: row.AggregateType, AggregateID: row.AggregateID, Type: row.EventType,
			Payload: json.RawMessage(row.Payload), Version: row.Version, OccurredAt: row.OccurredAt,
		}
		if o.config.Bytes {
			events[i].Payload = row.Payload
		}
		if row.Metadata != nil {
			events[i].Metadata = json.RawMessage(row.Metadata)
		}
	}
	return events
}

// All returns the payloads of the events of that type, decoded from JSON, or as they are if T is []byte.
func All[T any](t testing.TB, events []outbox.Event, eventType string) []T {
	t.Helper()
	var payloads []T
	for _, e := range events {
		if e.Type != eventType {
			continue
		}
		var decoded T
		encoded, err := payload.Encode(e.Payload)
		if raw, ok := any(&decoded).(*[]byte); ok {
			*raw = encoded
		} else if err == nil {
			err = json.Unmarshal(encoded, &decoded)
		}
		must(t, "decode the payload of "+eventType, err)
		payloads = append(payloads, decoded)
	}
	return payloads
}

// One fails the test unless exactly one of the events has that type, and returns its payload as [All] does.
func One[T any](t testing.TB, events []outbox.Event, eventType string) T {
	t.Helper()
	payloads := All[T](t, events, eventType)
	if len(payloads) != 1 {
		types := make([]string, len(events))
		for i, e := range events {
			types[i] = e.Type
		}
		t.Fatalf("outboxtest: want one %s event, and the events are %q", eventType, types)
	}
	return payloads[0]
}
