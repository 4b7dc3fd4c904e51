package schema_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/schema"
	"github.com/outbox/outbox/internal/stacktest"
)

// guardedTable makes an outbox whose one route, order, takes events of up to 1,000 bytes.
func guardedTable(t *testing.T, payloadType string) *pgxpool.Pool {
	t.Helper()
	pool := stacktest.Pool(t, stacktest.Database(t))
	require.NoError(t, schema.Outbox("outbox", payloadType).Migrate(t.Context(), pool))
	_, err := pool.Exec(t.Context(), "insert into outbox.routes values ('order', 'orders', 1000)")
	require.NoError(t, err)
	return pool
}

// columns maps a column to the SQL for its value.
type columns map[string]string

// insert is the statement for a valid event with some columns changed.
func (changed columns) insert() string {
	row := columns{"aggregate_type": "'order'", "aggregate_id": "'42'", "event_type": "'Created'", "payload": "'{}'"}
	maps.Copy(row, changed)
	names := slices.Sorted(maps.Keys(row))
	values := make([]string, len(names))
	for i, name := range names {
		values[i] = row[name]
	}
	return fmt.Sprintf("insert into outbox.events (%s) values (%s)", strings.Join(names, ", "), strings.Join(values, ", "))
}

func TestGuardRefusesUndeliverableRows(t *testing.T) {
	t.Parallel()
	pool := guardedTable(t, "jsonb")
	for _, c := range []struct{ column, value, message string }{
		{"aggregate_type", "'Order'", "aggregate type 'Order' has no route: add it under routes"},
		{"aggregate_type", "null", "aggregate type NULL has no route"},
		{"aggregate_id", "''", "aggregate_id is empty"},
		{"aggregate_id", "null", "aggregate_id is empty"},
		{"aggregate_id", "repeat('k', 1000)", "the limit is 1000"},
		{"event_type", "''", "event_type is empty"},
		{"payload", "null", "payload is NULL"},
		{"payload", "'1e2000'", "the limit is 1000"},
		{"version", "null", "version is NULL"},
		{"metadata", "'[]'", "metadata is a JSON array"},
		{"metadata", "jsonb_build_object('k', repeat('v', 1000))", "the limit is 1000"},
		{"traceparent", "repeat('t', 1000)", "the limit is 1000"},
		{"occurred_at", "null", "RFC 3339"},
		{"occurred_at", "'infinity'", "RFC 3339"},
		{"occurred_at", "'-infinity'", "RFC 3339"},
		{"occurred_at", "'9999-12-31 23:00:00-01'", "RFC 3339"},
		{"occurred_at", "'0044-03-15 BC'", "RFC 3339"},
	} {
		_, err := pool.Exec(t.Context(), columns{c.column: c.value}.insert())
		assert.ErrorContains(t, err, c.message, "%s = %s", c.column, c.value)
	}
}

func TestGuardCountsEveryByte(t *testing.T) {
	t.Parallel()
	// The id, occurred_at, the version, the key, the aggregate type and the event type.
	const room = 1000 - 36 - 27 - len("1") - len("42") - len("order") - len("Created")
	for payloadType, payloadOfSize := range map[string]string{
		"jsonb": `to_jsonb('é' || repeat('x', %d - 4))`,
		"bytea": `decode(repeat('ff', %d), 'hex')`,
	} {
		pool := guardedTable(t, payloadType)
		_, err := pool.Exec(t.Context(), columns{"payload": fmt.Sprintf(payloadOfSize, room)}.insert())
		require.NoError(t, err, payloadType)
		_, err = pool.Exec(t.Context(), columns{"payload": fmt.Sprintf(payloadOfSize, room+1)}.insert())
		assert.ErrorContains(t, err, "the event is 1001 bytes", payloadType)
	}
}

func TestGuardFillsInWhatWritersLeaveOut(t *testing.T) {
	t.Parallel()
	pool := guardedTable(t, "jsonb")
	var id uuid.UUID
	var seq int64
	var topic string
	var created time.Time
	forged := columns{"seq": "99", "topic": "'elsewhere'", "created_at": "'2001-01-01'"}
	require.NoError(t, pool.QueryRow(t.Context(), forged.insert()+" returning id, seq, topic, created_at").
		Scan(&id, &seq, &topic, &created))

	assert.Equal(t, uuid.Version(7), id.Version())
	assert.Equal(t, uuid.RFC4122, id.Variant())
	assert.WithinDuration(t, created, time.Unix(id.Time().UnixTime()), time.Millisecond)
	assert.Greater(t, created.Year(), 2001)
	assert.Equal(t, int64(1), seq)
	assert.Equal(t, "orders", topic)

	_, err := pool.Exec(t.Context(), "update outbox.events set event_type = 'Changed'")
	assert.ErrorContains(t, err, "events cannot be updated")
}

func TestWriterNeedsOnlyInsert(t *testing.T) {
	t.Parallel()
	writer := stacktest.Name(t)
	pool := guardedTable(t, "jsonb")
	tx, err := pool.Begin(t.Context())
	require.NoError(t, err)
	defer func() { require.NoError(t, tx.Rollback(t.Context())) }()

	_, err = tx.Exec(t.Context(), fmt.Sprintf(`create role %[1]s; grant usage on schema outbox to %[1]s;
		grant insert on outbox.events to %[1]s; set local role %[1]s;
		create temporary table routes (aggregate_type text, topic text, max_event_bytes int)`, pgx.Identifier{writer}.Sanitize()))
	require.NoError(t, err)

	_, err = tx.Exec(t.Context(), columns{}.insert())
	assert.NoError(t, err)
}
