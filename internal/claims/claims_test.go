package claims_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/outbox/outbox/internal/claims"
	"github.com/outbox/outbox/internal/schema"
	"github.com/outbox/outbox/internal/stacktest"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

const day = 24 * time.Hour

type database struct {
	*testing.T
	pool *pgxpool.Pool
}

// newDatabase gives the groups g and other that many claims of each age from 0.5 to 29.5 days.
func newDatabase(t *testing.T, perDay int) database {
	t.Parallel()
	db := database{t, stacktest.Pool(t, stacktest.Database(t))}
	require.NoError(t, schema.Dedupe("dedupe").Migrate(t.Context(), db.pool))
	db.exec(`select dedupe.group_id('g'), dedupe.group_id('other')`)
	db.exec(`insert into dedupe.claims select now() - (n % 30 + 0.5) * interval '24h', gen_random_uuid(), id
		from generate_series(1, 30 * $1) n, dedupe.groups`, perDay)
	return db
}

func (db database) exec(sql string, args ...any) {
	_, err := db.pool.Exec(db.Context(), sql, args...)
	require.NoError(db, err)
}

func (db database) number(sql string) (n int) {
	require.NoError(db, db.pool.QueryRow(db.Context(), sql).Scan(&n))
	return n
}

func (db database) position(topic string, partition int, reachedAgo time.Duration) {
	db.exec(`select dedupe.seek('g', $1, $2, 0)`, topic, partition)
	db.exec(`update dedupe.positions set reached_at = now() - $3::interval where topic = $1 and partition = $2`, topic, partition, reachedAgo)
}

// prune sweeps, whether or not that is due.
func (db database) prune(policy claims.Policy) int64 {
	db.exec(`update dedupe.groups set swept_at = null`)
	policy.Group = "g"
	pruned, err := claims.Prune(db.Context(), db.pool, policy)
	require.NoError(db, err)
	return pruned
}

func TestGoAndSQLDeriveTheSameID(t *testing.T) {
	db := newDatabase(t, 0)
	const id = "0190f000-0000-7000-8000-00000000abcd"
	seen := map[uuid.UUID]bool{}
	for _, eventID := range []string{
		id, "0190F000-0000-7000-8000-00000000ABCD", id + "\n", "{" + id + "}", "0190f00000007000800000000000abcd", id[:35] + "g", "17", "é",
	} {
		var inSQL uuid.UUID
		require.NoError(t, db.pool.QueryRow(t.Context(), `select dedupe.claim_id($1, 'orders')`, eventID).Scan(&inSQL))
		assert.Equal(t, inSQL, claims.ID(eventID, "orders"), eventID)
		seen[inSQL] = true
	}
	assert.Len(t, seen, 7, "only the letters' case makes no difference")
	assert.Equal(t, id, claims.ID(id, "orders").String())
}

func TestPruningStaysBehindTheSlowestPartition(t *testing.T) {
	db := newDatabase(t, 1)
	assert.Zero(t, db.prune(claims.Policy{}), "nothing says how far the group is")
	db.position("orders", 0, 0)
	db.position("orders", 1, 10*day)
	db.position("retired", 0, 100*day)
	assert.Zero(t, db.prune(claims.Policy{ReachedAt: time.Now()}))

	current := claims.Policy{Topics: []string{"orders"}}
	assert.Equal(t, int64(30-10-14), db.prune(current))
	assert.Equal(t, 24, db.number(`select extract(day from now() - pruned_up_to)::int from dedupe.groups where name = 'g'`))

	db.exec(`select dedupe.seek('g', 'orders', 1, 0)`)
	assert.Zero(t, db.prune(current), "a seek leaves it unknown")
	db.position("orders", 1, 0)
	assert.Equal(t, int64(10), db.prune(current))
	assert.Equal(t, 30, db.number(`select count(*) from dedupe.claims where group_id = dedupe.group_id('other')`))
}

func TestTheLongerRetentionWins(t *testing.T) {
	db := newDatabase(t, 1)
	db.exec(`update dedupe.groups set retention = '20 days'`)
	assert.Equal(t, int64(5), db.prune(claims.Policy{ReachedAt: time.Now(), Retention: 25 * day}))
	assert.Equal(t, int64(5), db.prune(claims.Policy{ReachedAt: time.Now(), Retention: day}))
	db.exec(`update dedupe.groups set retention = '10 days'`)
	assert.Equal(t, int64(10), db.prune(claims.Policy{ReachedAt: time.Now()}))
}

func TestPrunersTakeSmallStepsInTurnAndThenRest(t *testing.T) {
	db := newDatabase(t, 500)
	db.exec(`create table steps (deleted bigint);
		create function count_step() returns trigger language plpgsql as $$ begin insert into steps select count(*) from gone; return null; end $$;
		create trigger count_step after delete on dedupe.claims referencing old table as gone execute function count_step()`)
	policy := claims.Policy{Group: "g", ReachedAt: time.Now()}
	var total atomic.Int64
	var pruners errgroup.Group
	for range 3 {
		pruners.Go(func() error {
			pruned, err := claims.Prune(t.Context(), db.pool, policy)
			total.Add(pruned)
			return err
		})
	}
	require.NoError(t, pruners.Wait())
	assert.Equal(t, int64(16*500), total.Load())
	assert.Equal(t, 4, db.number(`select count(*) from steps`), "each part of the table was swept once")

	policy.Retention = day
	pruned, err := claims.Prune(t.Context(), db.pool, policy)
	require.NoError(t, err)
	assert.Zero(t, pruned, "the next sweep is not due")
}

func TestOnlyDiscardedRecordsArePruned(t *testing.T) {
	db := newDatabase(t, 0)
	db.exec(`insert into dedupe.parked (group_id, claim_id, state, parked_at, discarded_at, event_id, event_type, aggregate_type, aggregate_id,
			topic, partition, "offset", sent_at, header_keys, header_values)
		select dedupe.group_id('g'), gen_random_uuid(), state, '2001-01-01', now() - age::interval, '', '', '', '', 't', 0, 0, now(), '{}', '{}'
		from (values ('dead', '99 days', 1), ('held', '99 days', 1), ('discarded', '1 day', 1), ('discarded', '15 days', 1001)) kinds (state, age, n),
			generate_series(1, n)`)
	assert.Equal(t, int64(1001), db.prune(claims.Policy{ReachedAt: time.Now()}))
	assert.Equal(t, 3, db.number(`select count(*) from dedupe.parked`))
	assert.Equal(t, 1, db.number(`select count(pruned_up_to) from dedupe.groups`))
}
