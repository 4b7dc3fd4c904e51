package audit_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/audit"
	"github.com/outbox/outbox/internal/cursor"
	"github.com/outbox/outbox/internal/deliverytest"
	"github.com/outbox/outbox/internal/stacktest"
)

func prune(t *testing.T, o *deliverytest.Outbox, options audit.Options) audit.PruneReport {
	t.Helper()
	report, err := audit.New(o.Open()).Prune(t.Context(), options)
	require.NoError(t, err)
	return report
}

func seqs(o *deliverytest.Outbox) string {
	return cursor.Of(deliverytest.Column[int64](o, `select seq from outbox.events`)...).String()
}

func TestOnlyOldRowsThatWereReadBackAreDeleted(t *testing.T) {
	t.Parallel()
	o := deliverytest.Polling(t)
	o.Fill(3, 3) // 1-3: expired
	o.Send()
	o.Age("4 days")
	o.Truncate(o.Topic)
	o.Fill(10, 10) // 4-13: delivered, but for 6
	o.Lose("seq = 6", nil)
	o.Fill(2, 2) // 14-15: pending
	o.Age("4 days")
	o.Fill(2, 2) // 16-17: young, and delivered
	for _, id := range deliverytest.Column[string](o, `select id::text from outbox.events where seq > 15`) {
		produce(t, withID(o.Topic, id))
	}

	report := prune(t, o, audit.Options{})
	assert.EqualValues(t, 6, report.Deleted)
	assert.Equal(t, "{[1,7),[13,18)}", seqs(o), "4, 5 and 13 are the next delivered rows of aggregates that Kafka lacks a row of")
	assert.Equal(t, []int64{1, 2, 3}, []int64{report.Missing.PastRetention, report.Pending.PastRetention, report.Expired.PastRetention})
	assert.Zero(t, prune(t, o, audit.Options{}).Deleted)
}

func TestPruneGoesInBatchesAndBlocksNoWriter(t *testing.T) {
	t.Parallel()
	o := deliverytest.Polling(t, deliverytest.At(stacktest.Postgres(t).URL()))
	const rows = cursor.PageRows + 5000
	open, _ := o.Begin("open throughout")
	o.Fill(rows, 100)
	o.Send()
	o.Age("4 days")

	var batches int
	report := prune(t, o, audit.Options{Deleted: func(n int) {
		batches++
		assert.LessOrEqual(t, n, 10_000)
		o.Insert("between batches", "{}")
	}})
	assert.EqualValues(t, rows, report.Deleted)
	assert.Greater(t, batches, 3)

	require.NoError(t, open.Commit(t.Context()))
	o.Age("4 days")
	assert.Zero(t, prune(t, o, audit.Options{}).Deleted, "the late row lies among pruned ones, and was never read back")
}

func TestNothingIsDeletedOnAVerdictFromBeforeARestore(t *testing.T) {
	t.Parallel()
	postgres := stacktest.Postgres(t)
	o := deliverytest.Polling(t, deliverytest.At(postgres.URL()))
	backup, err := postgres.Backup(t.Context())
	require.NoError(t, err)
	o.Fill(1000, 10)
	o.Send()
	o.Age("4 days")

	p := o.Open()
	var restored bool
	_, err = audit.New(p).Prune(t.Context(), audit.Options{Deleted: func(int) {
		if !restored {
			restored = true
			require.NoError(t, postgres.Restore(t.Context(), backup))
			p.DB.Reset() // as a pooler would hide it
			o.DB.Reset()
			o.Fill(1000, 10)
		}
	}})
	assert.ErrorIs(t, err, cursor.ErrReplaced)
	assert.Equal(t, "{[1,1001)}", seqs(o))
}

func TestACanaryIsNoEvent(t *testing.T) {
	t.Parallel()
	o := deliverytest.Polling(t)
	o.Exec(`insert into outbox.events (aggregate_type, aggregate_id, event_type, payload) values ('outbox.ping', '1', 'Ping', '{}')`)
	o.Lose("true", nil)
	o.Age("4 days")
	report := prune(t, o, audit.Options{})
	assert.Equal(t, counts{}, countsOf(report.Report))
	assert.EqualValues(t, 1, report.Deleted)
}

func TestPruneWorksThroughPgBouncer(t *testing.T) {
	t.Parallel()
	o := deliverytest.Polling(t)
	o.Edit(deliverytest.At(stacktest.PgBouncer(t, o.DatabaseURL)))
	o.Fill(50, 5)
	o.Lose("seq = 9", nil)
	o.Age("4 days")
	assert.EqualValues(t, 1, prune(t, o, audit.Options{}).Missing.Count)
	assert.Equal(t, "{[9,10),[14,15)}", seqs(o), "the missing row, and the one that overtook it")
}
