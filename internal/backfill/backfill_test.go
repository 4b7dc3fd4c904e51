package backfill_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/audit"
	"github.com/outbox/outbox/internal/backfill"
	"github.com/outbox/outbox/internal/deliverytest"
	"github.com/outbox/outbox/internal/record"
	"github.com/outbox/outbox/internal/stacktest"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

func run(t *testing.T, o *deliverytest.Outbox, options backfill.Options) backfill.Result {
	t.Helper()
	result, err := backfill.Run(t.Context(), o.Open(), options)
	require.NoError(t, err)
	return result
}

// damage loses the second of three events of aggregate "overtaken", and the last two of aggregate "behind".
func damage(o *deliverytest.Outbox) (overtaken []string) {
	for range 3 {
		overtaken = append(overtaken, o.Insert("overtaken", "{}"))
		o.Insert("behind", "{}")
	}
	o.Lose("seq in (3, 4, 6)", nil)
	return overtaken
}

func TestOvertakenEventsAreSentOnlyWhenThatIsAccepted(t *testing.T) {
	t.Parallel()
	o := deliverytest.Polling(t)
	ids := damage(o)
	pending := o.Insert("overtaken", "{}")

	result := run(t, o, backfill.Options{})
	assert.EqualValues(t, 3, result.Sent)
	assert.Equal(t, []backfill.Aggregate{{Type: "order", ID: "overtaken", Events: 1}}, result.Overtaken.Aggregates)
	arrivals := o.Arrivals()
	assert.Equal(t, o.Committed()["behind"], arrivals["behind"])
	assert.Equal(t, []string{ids[0], ids[2], pending}, arrivals["overtaken"])
	assert.Zero(t, run(t, o, backfill.Options{}).Sent)

	assert.EqualValues(t, 1, run(t, o, backfill.Options{AcceptReorder: true}).Sent)
	assert.Equal(t, []string{ids[0], ids[2], pending, ids[1]}, o.Arrivals()["overtaken"])
}

func TestTheSameKeyOfAnotherTypeOvertakesNothing(t *testing.T) {
	t.Parallel()
	o := deliverytest.Polling(t, "routes: {payment: {topic: $NAME.payment, partitions: 1}}")
	o.Insert("42", "{}")
	o.Exec(`insert into outbox.events (aggregate_type, aggregate_id, event_type, payload) values ('payment', '42', 'Paid', '{}')`)
	o.Lose("seq = 1", nil)
	assert.Zero(t, run(t, o, backfill.Options{}).Overtaken.Events)
	o.RequireDelivered()
}

func TestPruningHidesNoOvertaking(t *testing.T) {
	t.Parallel()
	o := deliverytest.Polling(t)
	o.Fill(3, 1)
	o.Lose("seq = 1", nil)
	o.Age("4 days")
	pruned, err := audit.New(o.Open()).Prune(t.Context(), audit.Options{})
	require.NoError(t, err)
	require.EqualValues(t, 1, pruned.Deleted)

	result := run(t, o, backfill.Options{})
	assert.Zero(t, result.Sent)
	assert.EqualValues(t, 1, result.Overtaken.Events)
}

func TestPruningOtherAggregatesOvertakesNothing(t *testing.T) {
	t.Parallel()
	o := deliverytest.Polling(t)
	late := o.Insert("committed after the slot was lost", "{}")
	o.Insert("another", "{}")
	o.Lose("seq = 1", nil)
	o.Age("4 days")
	pruned, err := audit.New(o.Open()).Prune(t.Context(), audit.Options{})
	require.NoError(t, err)
	require.EqualValues(t, 1, pruned.Deleted)

	assert.Zero(t, run(t, o, backfill.Options{}).Overtaken.Events)
	assert.Equal(t, []string{late}, o.Arrivals()["committed after the slot was lost"])
}

func TestARowThatIsEmittedAgainAfterARestoreIsNotOvertaken(t *testing.T) {
	t.Parallel()
	o := deliverytest.Polling(t)
	first, second := o.Insert("a", "{}"), o.Insert("a", "{}")
	o.Send()
	o.Exec(`create table lost as select * from outbox.events; delete from outbox.events`)
	_, err := audit.New(o.Open()).Verify(t.Context(), audit.Options{})
	require.NoError(t, err)

	// The audit has passed both records, and meets only the second one again.
	o.Exec(`insert into outbox.events (id, aggregate_type, aggregate_id, event_type, payload)
		select id, aggregate_type, aggregate_id, event_type, payload from lost order by seq`)
	o.Lose("seq = 3", nil)

	assert.Zero(t, run(t, o, backfill.Options{}).Overtaken.Events)
	assert.Equal(t, []string{first, second}, o.Arrivals()["a"])
	report, err := audit.New(o.Open()).Verify(t.Context(), audit.Options{})
	require.NoError(t, err)
	assert.Zero(t, report.Missing.Count+report.Pending.Count)
}

func TestExpiredRowsAreSentUnlessThePipelineDeliveredAfterThem(t *testing.T) {
	t.Parallel()
	o := deliverytest.Polling(t)
	o.Fill(6, 6)
	o.Send()
	o.Truncate(o.Topic)
	o.Insert("delivered", "{}")
	last := o.Insert("lost in a long outage", "{}")
	o.Lose("seq = 8", nil)
	o.Age("8 days")

	assert.EqualValues(t, 1, run(t, o, backfill.Options{}).Sent)
	assert.Equal(t, []string{last}, o.Arrivals()["lost in a long outage"])
}

func TestAnInterruptedBackfillGoesOnInOrder(t *testing.T) {
	t.Parallel()
	o := deliverytest.Polling(t)
	o.Fill(16_000, 40)
	o.Lose("true", nil)

	ctx, interrupt := context.WithCancel(t.Context())
	first, err := backfill.Run(ctx, o.Open(), backfill.Options{Sent: func(int) { interrupt() }})
	require.ErrorIs(t, err, context.Canceled)
	require.Less(t, first.Sent, int64(16_000))

	second := run(t, o, backfill.Options{})
	assert.LessOrEqual(t, second.Sent, 16_000-first.Sent, "what has arrived is not sent again")
	assert.Zero(t, second.Overtaken.Events)
	o.RequireDelivered()
}

func TestThePollingRelayTakesOverAtWhatKafkaLacks(t *testing.T) {
	t.Parallel()
	o := deliverytest.Polling(t)
	ids := damage(o)
	overtaken, err := backfill.HandOver(t.Context(), o.Open(), backfill.Options{})
	require.NoError(t, err)
	assert.EqualValues(t, 1, overtaken.Events)

	last := o.Insert("overtaken", "{}")
	r, _ := o.StartRelay()
	stacktest.Eventually(t, "the relay to send", func() bool { return r.Stats().Published >= 3 })
	assert.Equal(t, map[string][]string{"behind": o.Committed()["behind"], "overtaken": {ids[0], ids[2], last}}, o.Arrivals())
	assert.Len(t, o.Records(o.Topic), 6)
}

func TestRepublishChoosesByTimeRouteAndKey(t *testing.T) {
	t.Parallel()
	o := deliverytest.Polling(t, "routes: {payment: {topic: $NAME.payment, partitions: 1}}")
	o.Fill(6, 3)
	o.Age("2 hours")
	o.Fill(9, 3)
	o.Exec(`insert into outbox.events (aggregate_type, aggregate_id, event_type, payload)
		values ('payment', 'bulk-1', 'Paid', '{}'), ('outbox.ping', '1', 'Ping', '{}')`)
	o.Send()
	o.Insert("bulk-1", "{}")

	hourAgo := time.Now().Add(-time.Hour)
	for name, c := range map[string]struct {
		filter          backfill.Filter
		events, pending int64
	}{
		"all":      {backfill.Filter{}, 16, 1},
		"since":    {backfill.Filter{Since: hourAgo}, 10, 1},
		"until":    {backfill.Filter{Until: hourAgo}, 6, 0},
		"route":    {backfill.Filter{Routes: []string{"payment"}}, 1, 0},
		"keys":     {backfill.Filter{Keys: []string{"bulk-1", "bulk-2", "'; --"}}, 11, 1},
		"together": {backfill.Filter{Since: hourAgo, Routes: []string{"order"}, Keys: []string{"bulk-1"}}, 3, 1},
	} {
		selection, err := backfill.Select(t.Context(), o.Open(), c.filter, 0, backfill.Options{})
		require.NoError(t, err)
		assert.Equal(t, []int64{c.events, c.pending}, []int64{selection.Events, selection.Pending}, name)
		sent, err := selection.Send(t.Context(), nil)
		require.NoError(t, err)
		assert.Equal(t, c.events, sent, name)
	}

	for _, r := range o.Records(o.Name + ".payment") {
		assert.True(t, deliverytest.Value[bool](o, `select id = $1::uuid and created_at = $2::text::timestamptz from outbox.events where seq = 16`,
			deliverytest.ID(r), string(record.Header(r, record.HeaderInsertedAt))))
	}
}

func TestRepublishDoesNotReorderUnasked(t *testing.T) {
	t.Parallel()
	o := deliverytest.Polling(t)
	damage(o)
	for accept, events := range map[bool]int64{false: 5, true: 6} {
		selection, err := backfill.Select(t.Context(), o.Open(), backfill.Filter{}, 0, backfill.Options{AcceptReorder: accept})
		require.NoError(t, err)
		assert.Equal(t, []int64{events, 1}, []int64{selection.Events, selection.Overtaken.Events})
	}
	selection, err := backfill.Select(t.Context(), o.Open(), backfill.Filter{Keys: []string{"behind"}}, 0, backfill.Options{})
	require.NoError(t, err)
	assert.Equal(t, []int64{3, 0}, []int64{selection.Events, selection.Overtaken.Events})
}

func TestRepublishDoesNotJumpAMissingEventThatIsNotChosen(t *testing.T) {
	t.Parallel()
	o := deliverytest.Polling(t)
	o.Insert("a", "{}")
	o.Age("2 hours")
	o.Insert("a", "{}")
	whole := o.Insert("b", "{}")
	o.Lose("true", nil)

	p := o.Open()
	selection, err := backfill.Select(t.Context(), p, backfill.Filter{Since: time.Now().Add(-time.Hour)}, 0, backfill.Options{})
	require.NoError(t, err)
	assert.Equal(t, []backfill.Aggregate{{Type: "order", ID: "a", Events: 1}}, selection.Overtaken.Aggregates)
	_, err = selection.Send(t.Context(), nil)
	require.NoError(t, err)
	assert.Equal(t, map[string][]string{"b": {whole}}, o.Arrivals())

	stored, err := audit.Last(t.Context(), p)
	require.NoError(t, err)
	assert.EqualValues(t, 2, stored.Missing.Count, "the stored report follows the repair")
}
