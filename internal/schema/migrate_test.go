package schema_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/outbox/outbox/internal/schema"
	"github.com/outbox/outbox/internal/stacktest"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

func assertCurrent(t *testing.T, pool *pgxpool.Pool, set schema.Set) {
	t.Helper()
	steps, err := set.Migrations(t.Context())
	require.NoError(t, err)
	version, err := set.Version(t.Context(), pool)
	require.NoError(t, err)
	assert.Equal(t, len(steps), version, set.Folder)
}

func TestMigrateRunsConcurrentlyInOneSchemaOfAnyName(t *testing.T) {
	t.Parallel()
	const name = `My "odd"; $$schema'.x`
	pool := stacktest.Pool(t, stacktest.Database(t))
	sets := []schema.Set{schema.Outbox(name, "jsonb"), schema.Dedupe(name), schema.Idempotency(name)}

	var runs errgroup.Group
	for range 4 {
		for _, set := range sets {
			runs.Go(func() error { return set.Migrate(t.Context(), pool) })
		}
	}
	require.NoError(t, runs.Wait())
	for _, set := range sets {
		assertCurrent(t, pool, set)
	}

	quoted := pgx.Identifier{name}.Sanitize()
	_, err := pool.Exec(t.Context(), `insert into `+quoted+`.routes values ('order', 'orders', 1000);
		insert into `+quoted+`.events (aggregate_type, aggregate_id, event_type, payload) values ('order', '1', 'Created', '{}')`)
	assert.NoError(t, err)
}

// A hand-made Debezium connector leaves such a publication, under which PostgreSQL refuses to update or delete from a
// table with no replica identity.
func TestEveryTableWorksUnderAPublicationOfAllTables(t *testing.T) {
	t.Parallel()
	pool := stacktest.Pool(t, stacktest.Database(t))
	_, err := pool.Exec(t.Context(), "create publication dbz_publication for all tables")
	require.NoError(t, err)
	for _, set := range []schema.Set{schema.Outbox("ours", "jsonb"), schema.Dedupe("ours"), schema.Idempotency("ours")} {
		require.NoError(t, set.Migrate(t.Context(), pool))
	}

	rows, _ := pool.Query(t.Context(), "select tablename from pg_tables where schemaname = 'ours'") // CollectRows returns the error
	tables, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(t, err)
	require.Contains(t, tables, "pipeline")
	for _, table := range tables {
		_, err := pool.Exec(t.Context(), "delete from ours."+table+" where false")
		assert.NoError(t, err)
	}
}

func TestFailedMigrationLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	pool := stacktest.Pool(t, stacktest.Database(t))
	set := schema.Outbox("outbox", "jsonb")
	_, err := pool.Exec(t.Context(), "create schema outbox; create table outbox.events ()")
	require.NoError(t, err)

	require.ErrorContains(t, set.Migrate(t.Context(), pool), `"events" already exists`)

	_, err = pool.Exec(t.Context(), "drop table outbox.events; drop schema outbox restrict")
	require.NoError(t, err)
	require.NoError(t, set.Migrate(t.Context(), pool))
	assertCurrent(t, pool, set)
}

func TestMigrateLeavesANewerSchemaAlone(t *testing.T) {
	t.Parallel()
	pool := stacktest.Pool(t, stacktest.Database(t))
	set := schema.Outbox("outbox", "jsonb")
	require.NoError(t, set.Migrate(t.Context(), pool))
	_, err := pool.Exec(t.Context(), "update "+set.VersionTable()+" set version = 1000")
	require.NoError(t, err)

	require.NoError(t, set.Migrate(t.Context(), pool))

	version, err := set.Version(t.Context(), pool)
	require.NoError(t, err)
	assert.Equal(t, 1000, version)
}
