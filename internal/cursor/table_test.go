package cursor_test

import (
	"errors"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/cursor"
	"github.com/outbox/outbox/internal/deliverytest"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/spec"
	"github.com/outbox/outbox/internal/stacktest"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

func TestAFenceWaitsOnlyForTheWritersOfItsMoment(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	o := deliverytest.Polling(t, deliverytest.At(stacktest.Postgres(t, "max_prepared_transactions=1").URL()))
	table := o.Table()
	passed := func(f cursor.Fence) bool {
		passed, err := table.Passed(ctx, f)
		require.NoError(t, err)
		return passed
	}

	unrelated, err := o.DB.Begin(ctx)
	require.NoError(t, err)
	defer unrelated.Rollback(ctx)
	_, err = unrelated.Exec(ctx, `create table other as select count(*) from outbox.events`)
	require.NoError(t, err)

	early, _ := o.Begin("early")
	o.Insert("visible", "{}")
	fence, err := table.Fence(ctx)
	require.NoError(t, err)
	assert.EqualValues(t, 2, fence.Seq)
	assert.False(t, passed(fence))

	o.Begin("after the fence")
	_, err = early.Exec(ctx, `prepare transaction 'early'`)
	require.NoError(t, err)
	assert.False(t, passed(fence), "a prepared transaction can still commit")

	o.Exec(`commit prepared 'early'`)
	assert.True(t, passed(fence))
}

func TestAFenceWaitsForWritersOfAPartition(t *testing.T) {
	t.Parallel()
	ctx, url := t.Context(), stacktest.Database(t)
	s, err := spec.Parse("outbox.yaml", []byte(`{name: orders, database: {url: "`+url+`", table: {name: outbox, columns: {seq: seq}}},
  kafka: {brokers: localhost}, connect: {external: true}, routes: {order: {}}}`))
	require.NoError(t, err)
	db := stacktest.Pool(t, url)
	_, err = db.Exec(ctx, `create table outbox (seq bigserial primary key) partition by range (seq); create table rest partition of outbox default`)
	require.NoError(t, err)
	writer, err := db.Begin(ctx)
	require.NoError(t, err)
	defer writer.Rollback(ctx)
	_, err = writer.Exec(ctx, `insert into rest default values`)
	require.NoError(t, err)

	table := cursor.Named(&pipeline.Pipeline{Spec: s, DB: db})
	fence, err := table.Fence(ctx)
	require.NoError(t, err)
	passed, err := table.Passed(ctx, fence)
	require.NoError(t, err)
	assert.False(t, passed)
}

func TestTheCrashOfOneServerProcessEndsTheEpoch(t *testing.T) {
	t.Parallel()
	o := deliverytest.Polling(t, deliverytest.At(stacktest.Postgres(t).URL()))
	table := o.Table()
	require.NoError(t, table.Check(t.Context()))

	open, _ := o.Begin("lost")
	require.NoError(t, syscall.Kill(int(open.Conn().PgConn().PID()), syscall.SIGKILL))
	stacktest.Eventually(t, "the table to count as replaced", func() bool { return errors.Is(table.Check(t.Context()), cursor.ErrReplaced) })
}

func TestWalkReadsEachRowOfTheSetOnceAcrossPages(t *testing.T) {
	t.Parallel()
	o := deliverytest.Polling(t)
	const rows = 2*cursor.PageRows + 4000
	o.Fill(rows, 7)
	var scattered cursor.Builder
	for seq := int64(1); seq <= rows; seq++ {
		if seq%2 == 0 || seq > cursor.PageRows+2000 { // more runs than one statement takes, then more rows
			scattered.Add(seq)
		}
	}

	table := o.Table()
	var read cursor.Builder
	require.NoError(t, table.Walk(t.Context(), scattered.Set().Union(cursor.Through(rows).Complement()), table.Seqs(&read)))
	assert.Equal(t, scattered.Set(), read.Set())

	o.Exec(`delete from outbox.events where seq in (1, 3, 21001)`)
	vacant, err := table.Vacant(t.Context(), scattered.Set().Complement())
	require.NoError(t, err)
	assert.Equal(t, cursor.Through(1).Union(cursor.Of(3, 21001)).Union(cursor.Through(rows).Complement()), vacant)
}

func TestAReplacedTableIsNoticed(t *testing.T) {
	t.Parallel()
	postgres := stacktest.Postgres(t)
	o := deliverytest.Polling(t, deliverytest.At(postgres.URL()))
	for what, replace := range map[string]func(){
		"truncated": func() { o.Exec(`truncate outbox.events restart identity`) },
		"restarted": func() {
			require.NoError(t, postgres.Stop())
			require.NoError(t, postgres.Start(t.Context()))
			o.DB.Reset()
		},
	} {
		table := o.Table()
		replace()
		table.DB.Reset()
		o.Insert("a", "{}")

		var read cursor.Builder
		assert.ErrorIs(t, table.Walk(t.Context(), cursor.Through(100), table.Seqs(&read)), cursor.ErrReplaced, what)
		assert.Zero(t, read.Set().Runs(), what)
	}
}

func TestAMappedTableKnowsItsTopicsUnopened(t *testing.T) {
	s, err := spec.Parse("outbox.yaml", []byte(`name: orders
database: {url: "postgres://app@db/shop", table: {name: outbox}}
kafka: {brokers: k:9092}
connect: {url: "http://localhost:8083"}
routes: {order: {topic: order-events}}
`))
	require.NoError(t, err)
	table := cursor.Named(&pipeline.Pipeline{Spec: s})
	assert.Equal(t, "order-events", table.TopicOf("order"))
	assert.Equal(t, "outbox.event.payment", table.TopicOf("payment"))
}
