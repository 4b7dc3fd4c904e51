// Package drivers_test checks that Emit fits the transactions of libraries that the product does not import.
package drivers_test

import (
	"database/sql"
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"
	_ "github.com/lib/pq"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/outbox/outbox"
	"github.com/outbox/outbox/internal/schema"
	"github.com/outbox/outbox/internal/stacktest"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

// newOutbox returns a database's URL, and a function that reads its payloads.
func newOutbox(t *testing.T) (string, func() []string) {
	url := stacktest.Database(t)
	pool := stacktest.Pool(t, url)
	require.NoError(t, schema.Outbox("outbox", "jsonb").Migrate(t.Context(), pool))
	_, err := pool.Exec(t.Context(), "insert into outbox.routes (aggregate_type, topic, max_event_bytes) values ('order', 'orders', 1000)")
	require.NoError(t, err)
	return url, func() []string {
		rows, _ := pool.Query(t.Context(), "select payload #>> '{}' from outbox.events order by seq")
		payloads, err := pgx.CollectRows(rows, pgx.RowTo[string])
		require.NoError(t, err)
		return payloads
	}
}

func order(payload string) outbox.Event {
	return outbox.Event{AggregateType: "order", AggregateID: "42", Type: "OrderCreated", Payload: payload}
}

func TestGORM(t *testing.T) {
	for _, prepare := range []bool{false, true} {
		url, payloads := newOutbox(t)
		db, err := gorm.Open(postgres.Open(url), &gorm.Config{PrepareStmt: prepare})
		require.NoError(t, err)
		pool, err := db.DB()
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, pool.Close()) })

		undo := errors.New("undo")
		require.NoError(t, db.Transaction(func(tx *gorm.DB) error {
			require.Equal(t, undo, tx.Transaction(func(nested *gorm.DB) error {
				require.NoError(t, outbox.EmitSQL(t.Context(), nested.Statement.ConnPool, order("undone")))
				return undo
			}))
			return outbox.EmitSQL(t.Context(), tx.Statement.ConnPool, order("a"), order("b"))
		}))
		require.ErrorContains(t, outbox.EmitSQL(t.Context(), db.Statement.ConnPool, order("alone")), "not an open transaction")
		assert.Equal(t, []string{"a", "b"}, payloads())
	}
}

func TestLibPQ(t *testing.T) {
	url, payloads := newOutbox(t)
	db, err := sql.Open("postgres", url)
	require.NoError(t, err)
	defer db.Close()

	tx, err := db.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	require.NoError(t, outbox.EmitSQL(t.Context(), tx, order(`a\é`)))
	require.NoError(t, outbox.EmitSQL(t.Context(), tx, order(`"b"`), order("{c,}")))
	require.NoError(t, tx.Commit())
	assert.Equal(t, []string{`a\é`, `"b"`, "{c,}"}, payloads())
}
