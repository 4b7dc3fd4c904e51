package outbox

import (
	"cmp"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/outbox/outbox/internal/sqlstate"
)

// Every parameter is cast and of a plain type, so the statement also runs where the driver does not
// ask the server for types, as it must not behind some poolers. The caller's text goes as bytes,
// because pgx leaves client_encoding at the database's, under which UTF-8 would be misread.
const (
	oneRow   = `(values ($1::text, $2::bytea, $3::bytea, $4::bytea, $5::bytea, $6::int4, $7::text, $8::text, $9::bytea, $10::bool, 1))`
	manyRows = `unnest($1::text[], $2::bytea[], $3::bytea[], $4::bytea[], $5::bytea[], $6::int4[], $7::text[], $8::text[], $9::bytea[], $10::bool[])
with ordinality`
)

// insert returns the one statement that inserts the rows, and its arguments.
func (s Schema) insert(rows []row) (string, []any) {
	if len(rows) == 1 {
		r := rows[0]
		return s.insertFrom(oneRow), []any{
			r.id, []byte(r.aggregateType), []byte(r.aggregateID), []byte(r.eventType), r.payload,
			r.version, r.occurredAt, r.traceparent, []byte(r.metadata), r.derived,
		}
	}
	return s.insertFrom(manyRows), []any{
		column(rows, func(r *row) string { return r.id }),
		column(rows, func(r *row) []byte { return []byte(r.aggregateType) }),
		column(rows, func(r *row) []byte { return []byte(r.aggregateID) }),
		column(rows, func(r *row) []byte { return []byte(r.eventType) }),
		column(rows, func(r *row) []byte { return r.payload }),
		column(rows, func(r *row) int32 { return r.version }),
		column(rows, func(r *row) string { return r.occurredAt }),
		column(rows, func(r *row) string { return r.traceparent }),
		column(rows, func(r *row) []byte { return []byte(r.metadata) }),
		column(rows, func(r *row) bool { return r.derived }),
	}
}

func (s Schema) insertFrom(source string) string {
	schema := s.quoted()
	return `insert into ` + schema + `.events
(id, aggregate_type, aggregate_id, event_type, payload, version, occurred_at, traceparent, metadata)
select id::uuid, convert_from(aggregate_type, 'UTF8'), convert_from(aggregate_id, 'UTF8'), convert_from(event_type, 'UTF8'),
			` + schema + `.payload_from_bytes(payload), version,
coalesce(nullif(occurred_at, '')::timestamptz, now()), nullif(traceparent, ''), nullif(convert_from(metadata, 'UTF8'), '')::jsonb
from ` + source + ` e (id, aggregate_type, aggregate_id, event_type, payload, version, occurred_at, traceparent, metadata, derived, n)
where case when derived then not ` + schema + `.event_exists(id::uuid) else true end order by n`
}

func (s Schema) quoted() string {
	return pgx.Identifier{string(cmp.Or(s, DefaultSchema))}.Sanitize()
}

func column[T any](rows []row, field func(*row) T) []T {
	values := make([]T, len(rows))
	for i := range rows {
		values[i] = field(&rows[i])
	}
	return values
}

// spellOutArrays replaces each slice with its literal, since database/sql has no array arguments.
func spellOutArrays(args []any) error {
	types := pgtype.NewMap()
	for i, slice := range args {
		const byGoType = 0
		literal, err := types.Encode(byGoType, pgtype.TextFormatCode, slice, nil)
		if err != nil {
			return fmt.Errorf("outbox: encode the events: %w", err)
		}
		args[i] = string(literal)
	}
	return nil
}

// explain adds the way out to errors whose PostgreSQL wording does not give one.
func (s Schema) explain(err error) error {
	if err == nil {
		return nil
	}
	var hint string
	switch sqlstate.Of(err) {
	case sqlstate.InvalidSchemaName, sqlstate.UndefinedTable, sqlstate.UndefinedFunction:
		hint = "; run outbox-ctl apply, or name the outbox's schema with outbox.Schema"
	case sqlstate.InsufficientPrivilege:
		hint = "; add this role to database.writers in outbox.yaml and run outbox-ctl apply"
	case sqlstate.InvalidTextRepresentation, sqlstate.UntranslatableCharacter, sqlstate.CharacterNotInRepertoire:
		hint = `; text must be UTF-8 with no NUL, and a payload must be JSON unless outbox.yaml says "payload: bytes"`
	default:
	}
	return fmt.Errorf("outbox: insert into %s.events: %w%s", s.quoted(), err, hint)
}
