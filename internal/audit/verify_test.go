package audit_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/audit"
	"github.com/outbox/outbox/internal/deliverytest"
	"github.com/outbox/outbox/internal/stacktest"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

// counts is what a report comes to.
type counts struct{ read, missing, pending, expired int64 }

func countsOf(r audit.Report) counts {
	return counts{r.Read, r.Missing.Count, r.Pending.Count, r.Expired.Count}
}

// verify audits as a new process would, with nothing but the stored checkpoint.
func verify(t *testing.T, o *deliverytest.Outbox) audit.Report {
	t.Helper()
	report, err := audit.New(o.Open()).Verify(t.Context(), audit.Options{})
	require.NoError(t, err)
	return report
}

func withID(topic, id string) *kgo.Record {
	return &kgo.Record{Topic: topic, Key: []byte("key"), Headers: []kgo.RecordHeader{{Key: "id", Value: []byte(id)}}}
}

func produce(t *testing.T, records ...*kgo.Record) {
	t.Helper()
	require.NoError(t, stacktest.Kafka(t).ProduceSync(t.Context(), records...).FirstErr())
}

func TestMissingRowsAreToldFromPendingOnes(t *testing.T) {
	t.Parallel()
	o := deliverytest.Polling(t)
	last, err := audit.Last(t.Context(), o.Open())
	require.NoError(t, err)
	assert.Nil(t, last)

	o.Fill(100, 10)
	o.Lose("seq in (7, 50)", nil)
	o.Fill(5, 5)

	report := verify(t, o)
	assert.Equal(t, counts{read: 98, missing: 2, pending: 5}, countsOf(report))
	assert.Equal(t, deliverytest.Column[string](o, `select id::text from outbox.events where seq in (7, 50) order by seq`), report.Missing.IDs)
	assert.Equal(t, map[string]int64{o.Topic: 2}, report.Missing.Topics)
	assert.True(t, deliverytest.Value[bool](o, `select created_at = $1 from outbox.events where seq = 101`, report.Pending.Oldest))

	last, err = audit.Last(t.Context(), o.Open())
	require.NoError(t, err)
	assert.Equal(t, countsOf(report), countsOf(*last))
}

func TestOnlyNewRecordsAreRead(t *testing.T) {
	t.Parallel()
	o := deliverytest.Polling(t)
	for _, n := range []int{3000, 0, 7} {
		o.Fill(n, 100)
		o.Send()
		assert.Equal(t, counts{read: int64(n)}, countsOf(verify(t, o)))
	}
}

func TestALateCommitIsNotSkipped(t *testing.T) {
	t.Parallel()
	o := deliverytest.Polling(t, deliverytest.At(stacktest.Postgres(t).URL()))
	late, id := o.Begin("late")
	never, _ := o.Begin("never")
	o.Fill(10, 2)
	o.Send() // passes over the open transactions' rows
	assert.Equal(t, counts{read: 10}, countsOf(verify(t, o)))

	require.NoError(t, late.Commit(t.Context()))
	require.NoError(t, never.Rollback(t.Context()))
	assert.Equal(t, []string{id}, verify(t, o).Missing.IDs)

	produce(t, withID(o.Topic, id))
	report := verify(t, o)
	assert.Equal(t, counts{read: 1}, countsOf(report))
	assert.Equal(t, 1, report.Verified.Runs(), "the gap of the rollback is closed")
}

func TestARecordThatArrivesBeforeItsCommitIsVisibleStillCounts(t *testing.T) {
	t.Parallel()
	o := deliverytest.Polling(t, deliverytest.At(stacktest.Postgres(t).URL()))
	waiting, id := o.Begin("waits for a standby")
	produce(t, withID(o.Topic, id))
	verify(t, o)

	require.NoError(t, waiting.Commit(t.Context()))
	assert.Equal(t, counts{read: 1}, countsOf(verify(t, o)))
	orphans, err := audit.New(o.Open()).Orphans(t.Context())
	require.NoError(t, err)
	assert.Empty(t, orphans.Records)
}

func TestOnlyACommittedRecordOnTheRowsOwnTopicCounts(t *testing.T) {
	t.Parallel()
	o := deliverytest.Polling(t, "routes: {payment: {topic: $NAME.payment, partitions: 1}}")
	elsewhere, aborted, committed := o.Insert("a", "{}"), o.Insert("b", "{}"), o.Insert("c", "{}")
	o.Lose("true", nil)
	produce(t, withID(o.Name+".payment", elsewhere), withID(o.Topic, "not a UUID\x00"), &kgo.Record{Topic: o.Topic})

	client := stacktest.Kafka(t, kgo.TransactionalID(o.Name))
	for id, end := range map[string]kgo.TransactionEndTry{aborted: kgo.TryAbort, committed: kgo.TryCommit} {
		require.NoError(t, client.BeginTransaction())
		require.NoError(t, client.ProduceSync(t.Context(), withID(o.Topic, id)).FirstErr())
		require.NoError(t, client.EndTransaction(t.Context(), end))
	}
	assert.Equal(t, []string{elsewhere, aborted}, verify(t, o).Missing.IDs)
}

func TestATopicThatLostRecordsIsVerifiedAgain(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*testing.T, *deliverytest.Outbox){
		"truncated": func(_ *testing.T, o *deliverytest.Outbox) { o.Truncate(o.Topic) },
		"deleted":   func(_ *testing.T, o *deliverytest.Outbox) { o.DeleteTopic(o.Topic) },
		"re-created, and grown past the checkpoint": func(t *testing.T, o *deliverytest.Outbox) {
			o.DeleteTopic(o.Topic)
			stacktest.CreateTopic(t, o.Open().Admin, o.Topic, 3, nil)
			o.Fill(300, 30)
			o.Send()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := deliverytest.Polling(t, "routes: {payment: {topic: $NAME.payment, partitions: 1}}")
			o.Fill(5, 5)
			o.Age("8 days") // Kafka would have removed these by now anyway
			o.Fill(30, 30)
			o.Exec(`insert into outbox.events (aggregate_type, aggregate_id, event_type, payload) values ('payment', '1', 'Paid', '{}')`)
			o.Send()
			require.Equal(t, counts{read: 36}, countsOf(verify(t, o)))

			lose(t, o)
			for range 2 {
				report := verify(t, o)
				assert.Equal(t, map[string]int64{o.Topic: 30}, report.Missing.Topics)
				assert.Zero(t, report.Expired.Count+report.Pending.Count)
			}
		})
	}
}

func TestRowsWhoseRecordsExpiredUnreadAreNotCalledMissing(t *testing.T) {
	t.Parallel()
	o := deliverytest.Polling(t)
	o.Fill(20, 20)
	o.Send()
	o.Age("8 days")
	o.Truncate(o.Topic)
	o.Fill(10, 10)
	o.Lose("seq = 25", nil)
	assert.Equal(t, counts{read: 9, missing: 1, expired: 20}, countsOf(verify(t, o)))
	assert.Equal(t, counts{missing: 1, expired: 20}, countsOf(verify(t, o)))
}

func TestAnOldRowIsMissingIfNoRecordWentUnread(t *testing.T) {
	t.Parallel()
	o := deliverytest.Polling(t)
	o.Fill(20, 20)
	o.Lose("seq = 3", nil)
	o.Age("8 days")
	assert.Equal(t, counts{read: 19, missing: 1}, countsOf(verify(t, o)))
}

func TestTheRowsOfARemovedRouteAreStillAudited(t *testing.T) {
	t.Parallel()
	o := deliverytest.Polling(t, "routes: {payment: {topic: $NAME.payment, partitions: 1}}")
	o.Fill(10, 10)
	o.Lose("seq = 3", nil)
	o.Edit("routes: {order: null}")
	o.Apply()
	assert.Equal(t, counts{read: 9, missing: 1}, countsOf(verify(t, o)))

	o.DeleteTopic(o.Topic)
	assert.Equal(t, counts{missing: 1}, countsOf(verify(t, o)), "a topic without a route may be deleted")
}

func TestAuditsBesideWritersAndEachOtherFindNothingMissing(t *testing.T) {
	t.Parallel()
	o := deliverytest.Polling(t)
	o.StartRelay()
	writers := o.StartWriters()
	t.Run("auditors", func(t *testing.T) {
		for i := range 2 {
			t.Run(strconv.Itoa(i), func(t *testing.T) {
				t.Parallel()
				auditor := audit.New(o.Open())
				for range 10 {
					report, err := auditor.Verify(t.Context(), audit.Options{Wait: time.Minute})
					require.NoError(t, err)
					require.Zero(t, report.Missing.Count)
					writers.Await(3)
				}
			})
		}
	})
	writers.Stop()
	o.RequireDelivered()
	report := verify(t, o)
	assert.Equal(t, counts{read: report.Read}, countsOf(report))
	assert.Equal(t, 1, report.Verified.Runs())
}

func TestAnInterruptedAuditSkipsNothing(t *testing.T) {
	t.Parallel()
	o := deliverytest.Polling(t)
	o.Fill(10_000, 100)
	o.Lose("seq % @every = 0", pgx.NamedArgs{"every": 1000})

	auditor := audit.New(o.Open())
	ctx, interrupt := context.WithCancel(t.Context())
	_, err := auditor.Verify(ctx, audit.Options{Read: func(int) { interrupt() }})
	require.ErrorIs(t, err, context.Canceled)

	report, err := auditor.Verify(t.Context(), audit.Options{})
	require.NoError(t, err)
	assert.Equal(t, counts{read: report.Read, missing: 10}, countsOf(report))
}

func TestARestoredDatabaseIsAuditedAfreshAndItsOrphansAreListed(t *testing.T) {
	t.Parallel()
	postgres := stacktest.Postgres(t)
	o := deliverytest.Polling(t, deliverytest.At(postgres.URL()))
	p := o.Open()
	auditor := audit.New(p)
	o.Fill(10, 5)
	o.Send()
	backup, err := postgres.Backup(t.Context())
	require.NoError(t, err)
	o.Fill(100, 5)
	o.Send()
	lost := deliverytest.Column[string](o, `select id::text from outbox.events where seq > 10`)
	_, err = auditor.Verify(t.Context(), audit.Options{})
	require.NoError(t, err)

	require.NoError(t, postgres.Restore(t.Context(), backup))
	o.DB.Reset()
	p.DB.Reset()
	o.Fill(20, 5) // with seqs that were verified before the restore
	report, err := auditor.Verify(t.Context(), audit.Options{})
	require.NoError(t, err)
	assert.Equal(t, counts{read: 110, pending: 20}, countsOf(report))

	orphans, err := audit.New(p).Orphans(t.Context())
	require.NoError(t, err)
	var ids []string
	for _, orphan := range orphans.Records {
		ids = append(ids, orphan.ID)
	}
	assert.ElementsMatch(t, lost, ids)
}
