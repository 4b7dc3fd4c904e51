package operations_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/check"
	"github.com/outbox/outbox/internal/health"
	"github.com/outbox/outbox/internal/stacktest"
)

func printed(words string) func(stacktest.Result) bool {
	return func(r stacktest.Result) bool { return strings.Contains(r.Stdout+r.Stderr, words) }
}

// lines decodes each complete line of the output.
func lines[T any](t *testing.T, r stacktest.Result) (values []T) {
	t.Helper()
	for line := range strings.Lines(r.Stdout[:strings.LastIndex(r.Stdout, "\n")+1]) {
		var value T
		require.NoError(t, json.Unmarshal([]byte(line), &value), line)
		values = append(values, value)
	}
	return values
}

func TestIdlePipelineStaysGreen(t *testing.T) {
	t.Parallel()
	o := streaming(t, withGroup)
	o.consume(refusePoison)
	o.until("the group to catch up", caughtUp)

	// Everything grows several times older than the limit, while another table is written.
	report := o.until("a long silence", func(r health.Report) bool {
		o.sql("create table if not exists busy (n int); insert into busy values (1)")
		if !answered(r) {
			return false
		}
		require.Empty(t, r.Failures())
		return *r.Table.Oldest > 10
	}, impatient)
	assert.EqualValues(t, 6, report.Table.Rows)
	assert.Positive(t, report.Table.Bytes)
	assert.Zero(t, *report.Lag.Events)
	assert.Zero(t, *report.Lag.Oldest)

	text := o.text(o.Name + " is healthy").Stdout
	for _, want := range []string{
		"about 6 rows", "active, reserved", "retained", "unconfirmed", "RUNNING, task RUNNING",
		"0 events unpublished", "6 records", "1 member · lag 0 events · 0 dead letters, 0 held keys",
	} {
		assert.Contains(t, text, want)
	}
	assert.Less(t, strings.Count(text, "\n"), 24, "one screen")
}

// Overlapping, slow and rolled-back transactions leave the gaps and late rows that could pass for a loss.
func TestBusyPipelineStaysGreen(t *testing.T) {
	t.Parallel()
	o := streaming(t, onOwnServer(stacktest.Postgres(t).URL()))
	watch := o.start("status", "--watch", "--interval=100ms", "-o", "json")
	const insert = `insert into outbox.events (aggregate_type, aggregate_id, event_type, payload) values ('order', gen_random_uuid(), 'OrderCreated', '{}')`
	for round := range 4 {
		slow, err := o.DB.Begin(t.Context())
		require.NoError(t, err)
		_, err = slow.Exec(t.Context(), insert)
		require.NoError(t, err)
		for began := time.Now(); time.Since(began) < 2500*time.Millisecond; time.Sleep(50 * time.Millisecond) {
			o.write(20)
		}
		end := slow.Commit
		if round == 1 {
			end = slow.Rollback
		}
		require.NoError(t, end(t.Context()))
	}
	o.whole()
	watch.Signal(os.Interrupt)
	result := watch.Wait()
	assert.Zero(t, result.Status)

	var fastest float64
	for _, frame := range lines[struct {
		health.Report
		Published float64 `json:"published_per_second"`
	}](t, result) {
		if fastest = max(fastest, frame.Published); answered(frame.Report) {
			assert.Empty(t, frame.Failures())
		}
	}
	assert.Positive(t, fastest)
}

func TestStatusBeforeApply(t *testing.T) {
	t.Parallel()
	o := operate(t, stacktest.NewPipeline(t, withGroup))
	for _, failure := range o.status().Failures() {
		assert.Equal(t, "outbox-ctl apply -f "+o.File, failure.Fix, failure)
	}
	o.runFix(o.diagnosis("table", "has not been set up"), "outbox-ctl apply")
	o.whole()
}

func TestExternalConnector(t *testing.T) {
	t.Parallel()
	o := streaming(t)
	o.Edit("connect: {url: null, external: true}")
	report := o.until("health", func(r health.Report) bool { return r.Healthy && published(r) })
	assert.Equal(t, health.External, report.Relay)
	assert.Nil(t, report.Connector)

	// A paused connector keeps its slot, so only the rows can tell.
	require.NoError(t, o.clients.Connect.Pause(t.Context(), o.Name))
	o.write(6)
	assert.Contains(t, o.diagnosis("flow", "6 events unpublished", impatient).Fix, "where it runs")
	o.stopConnector()
	o.diagnosis("slot", "the connector is not attached")

	require.NoError(t, o.clients.Connect.Resume(t.Context(), o.Name))
	o.whole()
}

func TestMappedTable(t *testing.T) {
	t.Parallel()
	o := operate(t, stacktest.NewPipeline(t, "database: {table: {name: outbox}}"))
	o.sql(`create table outbox (id uuid primary key default gen_random_uuid(), aggregatetype text, aggregateid text, type text, payload jsonb,
		n bigint generated always as identity unique, at timestamptz default now())`)
	const insert = `insert into outbox (aggregatetype, aggregateid, type, payload) values ('order', '1', 'OrderCreated', '{}')`
	o.sql(insert) // older than the connector, and never sent
	o.Must("apply", "--yes")
	o.sql(insert)

	report := o.until("a position", func(r health.Report) bool { return r.Healthy && r.Lag.Seconds != nil })
	promises := named(report, "promises")
	assert.Equal(t, check.Warning, promises.Severity)
	assert.Contains(t, promises.Cause, "no guard")
	assert.Contains(t, promises.Cause, "without an order column")
	assert.Nil(t, report.Lag.Events)
	assert.Equal(t, 2, o.Ctl("ping").Status)

	o.Edit("database: {table: {columns: {seq: n, created_at: at}}}")
	report = o.until("a count", func(r health.Report) bool { return r.Healthy && published(r) }, impatient)
	assert.NotContains(t, named(report, "promises").Cause, "without an order column")
	require.NoError(t, o.clients.Connect.Pause(t.Context(), o.Name))
	o.sql(insert)
	o.runFix(o.diagnosis("flow", "1 event unpublished", impatient), "outbox-ctl resume")

	var id string
	require.NoError(t, o.DB.QueryRow(t.Context(), "select id::text from outbox where n = 3").Scan(&id))
	stacktest.Eventually(t, "the event in Kafka", func() bool { return o.trace(id).Record != nil })
}

// The group has no database in the file, and commits to Kafka as one in any language would.
func TestConsumingTeamsFile(t *testing.T) {
	t.Parallel()
	o := operate(t, stacktest.NewPipeline(t, "{database: null, routes: null, consumers: {$NAME: {topics: [$NAME.order]}}}"))
	o.diagnosis("topics", "which a group reads")
	stacktest.CreateTopic(t, o.clients.Admin, o.Topic, 1, nil)

	// The transaction's marker takes the last offset, and no consumer ever commits past it.
	producer := stacktest.Kafka(t, kgo.TransactionalID(o.Name))
	require.NoError(t, producer.BeginTransaction())
	require.NoError(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: o.Topic, Value: []byte("{}")}).FirstErr())
	require.NoError(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	o.diagnosis("consumer", "has no running consumer", impatient)

	member := stacktest.Kafka(t, kgo.ConsumerGroup(o.Name), kgo.ConsumeTopics(o.Topic), kgo.DisableAutoCommit())
	require.NoError(t, member.CommitRecords(t.Context(), member.PollRecords(t.Context(), 1).Records()...))
	report := o.until("the group to catch up", caughtUp, impatient)
	assert.Nil(t, report.Table)
	assert.Nil(t, report.Groups[0].Store)
	assert.NotContains(t, o.text("is healthy").Stdout, "slot")
}

func TestStatusReadsFewRowsOfALargeTable(t *testing.T) {
	t.Parallel()
	const rows = 100_000
	o := streaming(t)
	o.stopConnector()
	o.write(rows)

	// A session reports what it has read when it ends.
	rowsRead := func() int64 {
		stacktest.Eventually(t, "the sessions of status to end", func() bool {
			return o.count("select count(*) from pg_stat_activity where datname = current_database() and application_name = 'outbox-ctl'") == 0
		})
		return o.count(`select pg_stat_get_tuples_returned('outbox.events'::regclass) + sum(pg_stat_get_tuples_returned(indexrelid))::bigint
			from pg_index where indrelid = 'outbox.events'::regclass`)
	}
	var report health.Report
	var read int64
	stacktest.Eventually(t, "an answer from every server", func() bool {
		before := rowsRead()
		report = o.look()
		read = rowsRead() - before
		return answered(report)
	})
	assert.EqualValues(t, rows, *report.Lag.Events)
	assert.EqualValues(t, rows+6, report.Table.Rows)
	assert.Positive(t, read)
	assert.Less(t, read, int64(rows/5))
}
