package dedupe_test

import (
	"sync/atomic"
	"testing"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/outbox/outbox/dedupe"
	"github.com/outbox/outbox/internal/record"
)

func (r *rig) claim(group, id string) (fresh bool, err error) {
	err = pgx.BeginFunc(r.Context(), r.pool, func(tx pgx.Tx) error {
		fresh, err = dedupe.Claim(r.Context(), tx, group, id)
		return err
	})
	return fresh, err
}

func TestOneOfManyClaimsWins(t *testing.T) {
	r := newRig(t)
	var wins atomic.Int64
	var claimants errgroup.Group
	for range 8 {
		for _, group := range []string{"a", `b'; --`} {
			claimants.Go(func() error {
				fresh, err := r.claim(group, "order-17")
				if fresh {
					wins.Add(1)
				}
				return err
			})
		}
	}
	require.NoError(t, claimants.Wait())
	assert.Equal(t, int64(2), wins.Load())
}

func TestClaimRollsBackWithItsTransaction(t *testing.T) {
	r := newRig(t)
	db := stdlib.OpenDBFromPool(r.pool)
	defer db.Close()
	var got []bool
	for _, commit := range []bool{false, true, true} {
		tx, err := db.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		fresh, err := dedupe.ClaimSQL(t.Context(), tx, "g", "17")
		require.NoError(t, err)
		if got = append(got, fresh); commit {
			require.NoError(t, tx.Commit())
		} else {
			require.NoError(t, tx.Rollback())
		}
	}
	assert.Equal(t, []bool{true, true, false}, got)
}

func TestClaimsAreSharedWithTheConsumer(t *testing.T) {
	r := newRig(t)
	claimed, consumed := r.eventOf("Step", "elsewhere", `{"n": 1}`), r.event("a")
	assert.Equal(t, []bool{true}, column[bool](r, `select dedupe.claim($1, $2::uuid)`, r.group, uuid.MustParse(string(record.Header(claimed, "id")))))
	r.send(claimed, consumed)
	r.start(apply)
	r.requireOnceInOrder()
	fresh, err := r.claim(r.group, string(record.Header(consumed, "id")))
	require.NoError(t, err)
	assert.False(t, fresh)
}

func TestClaimRefusesWhatItCannotDecide(t *testing.T) {
	r := newRig(t)
	_, err := r.claim("g", "")
	assert.ErrorContains(t, err, "the event id is empty")
	_, err = r.claim("", "17")
	assert.ErrorContains(t, err, "the consumer group is empty")

	r.exec(`insert into dedupe.groups (name, pruned_up_to) values ('g', '2020-01-01')`)
	_, err = r.pool.Exec(t.Context(), `select dedupe.claim('g', '17', sent_at => '2019-12-31')`)
	assert.ErrorContains(t, err, "cannot be told from a duplicate")
	assert.Equal(t, []bool{true}, column[bool](r, `select dedupe.claim('g', '17', sent_at => '2020-01-02')`))

	r.exec(`drop schema dedupe cascade`)
	_, err = r.claim("g", "17")
	assert.ErrorContains(t, err, "call dedupe.Migrate")
}
