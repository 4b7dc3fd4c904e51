package operations_test

import (
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/health"
	"github.com/outbox/outbox/internal/stacktest"
)

// server is a running outbox-ctl serve.
type server struct {
	*stacktest.Process
	t   *testing.T
	url string
}

func (o operator) serve(args ...string) server {
	o.t.Helper()
	process := o.start(append([]string{"serve", "--listen=127.0.0.1:0", "--interval=500ms", "-o", "json"}, args...)...)
	process.Await("its address", func(r stacktest.Result) bool { return strings.HasSuffix(r.Stdout, "\n") })
	return server{process, o.t, decode[struct{ URL string }](o.t, process.Output()).URL}
}

func (s server) get(path string) (status int, body string) {
	s.t.Helper()
	response, err := http.Get(s.url + path)
	require.NoError(s.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	return response.StatusCode, string(text)
}

func (s server) await(path string, status int, words string) {
	s.t.Helper()
	stacktest.Eventually(s.t, path+" to say "+words, func() bool {
		got, body := s.get(path)
		return got == status && strings.Contains(body, words)
	})
}

// sum adds up the series of a metric.
func (s server) sum(name string) (sum float64) {
	s.t.Helper()
	_, metrics := s.get("/metrics")
	for _, series := range regexp.MustCompile(`(?m)^`+name+`\{.*\} (\S+)$`).FindAllStringSubmatch(metrics, -1) {
		value, err := strconv.ParseFloat(series[1], 64)
		require.NoError(s.t, err)
		sum += value
	}
	return sum
}

func (s server) stop() {
	s.t.Helper()
	s.Signal(syscall.SIGTERM)
	result := s.Wait()
	assert.Zero(s.t, result.Status, result)
}

func TestTwoServesKeepTwoPipelines(t *testing.T) {
	t.Parallel()
	pruned := operate(t, stacktest.Apply(t, "database: {retention: 1s}"))
	polled := operate(t, stacktest.Apply(t, "relay: polling"))
	polled.write(6)
	assert.Equal(t, "outbox-ctl serve -f "+polled.File, polled.diagnosis("relay", "no instance").Fix)
	polled.diagnosis("flow", "6 events unpublished", impatient)

	first, second := pruned.serve("-f", polled.File), pruned.serve("-f", polled.File)
	both := func(metric string) float64 { return first.sum(metric) + second.sum(metric) }
	first.await("/healthz", http.StatusOK, pruned.Name+": healthy\n"+polled.Name+": healthy")
	polled.whole()
	report := polled.status()
	assert.Equal(t, health.Polling, report.Relay)
	assert.Nil(t, report.Slot)
	stacktest.Eventually(t, "one relay to lead", func() bool { return both("outbox_relay_leading") == 1 })
	assert.GreaterOrEqual(t, both("outbox_relay_published_events_total"), 12.0)
	assert.Positive(t, both("outbox_relay_attempts_total"))

	pruned.write(30)
	stacktest.Eventually(t, "each row to be pruned once", func() bool { return both("outbox_pruned_events_total") == 30 })
	assert.Len(t, pruned.records(), 30)

	// One pipeline's trouble is not the other's, and rows that Kafka lacks outlive their retention.
	pruned.sql("alter publication $NAME drop table outbox.events")
	pruned.write(6)
	second.await("/healthz", http.StatusServiceUnavailable, "publication")
	second.await("/healthz?pipeline="+polled.Name, http.StatusOK, "healthy")
	second.await("/livez", http.StatusOK, "alive")
	stacktest.Eventually(t, "the audit to miss the rows", func() bool { return pruned.count("select (report->'missing'->>'count')::int from outbox.audit") == 6 })
	second.await("/metrics", http.StatusOK, `outbox_missing_events{pipeline="`+pruned.Name+`"} 6`)
	assert.EqualValues(t, 6, pruned.count("select count(*) from outbox.events"))

	first.stop()
	polled.whole()
	second.stop()
}

func TestServeRestartsOnlyWhereThatHelps(t *testing.T) {
	t.Parallel()
	const restarts = "outbox_connector_restarts_total"
	o := withOwnRole(t)
	s := o.serve()
	o.lockOut()
	stacktest.Eventually(t, "a second restart", func() bool { return s.sum(restarts) >= 2 })
	o.letIn()
	o.whole()
	s.stop()
	assert.NotContains(t, s.Output().String(), connectorPassword)

	o.stopConnector()
	o.sql("select pg_drop_replication_slot('$NAME')")
	_ = o.clients.Connect.Resume(t.Context(), o.Name) // the task fails, now or in a moment
	o.diagnosis("connector", "has FAILED")
	s = o.serve()
	s.await("/healthz", http.StatusServiceUnavailable, "slot")
	seen := s.sum("outbox_observed_timestamp_seconds")
	stacktest.Eventually(t, "several more looks", func() bool { return s.sum("outbox_observed_timestamp_seconds") > seen+3 })
	assert.Zero(t, s.sum(restarts))

	o.runFix(o.diagnosis("slot", "does not exist"), "outbox-ctl recover")
	o.whole()
}

func TestServePrunesTheClaimsOfAnotherLanguage(t *testing.T) {
	t.Parallel()
	o := operate(t, stacktest.Apply(t, "relay: polling", withGroup))
	o.sql(`select dedupe.claim('$NAME', n::text) from generate_series(1, 5) n;
		update dedupe.claims set claimed_at = now() - interval '15 days';
		select dedupe.claim('$NAME', 'recent')`)
	s := o.serve()
	stacktest.Eventually(t, "the old claims to go", func() bool { return s.sum("outbox_pruned_claims_total") == 5 })
	assert.EqualValues(t, 1, o.count("select count(*) from dedupe.claims"))
}

func TestServeLeavesAMappedTablesRowsAlone(t *testing.T) {
	t.Parallel()
	o := operate(t, stacktest.NewPipeline(t, "database: {table: {name: outbox, columns: {seq: n, created_at: at}}}"))
	o.sql(`create table outbox (id uuid primary key default gen_random_uuid(), aggregatetype text, aggregateid text, type text, payload jsonb,
		n bigint generated always as identity unique, at timestamptz default now() - interval '30 days')`)
	o.Must("apply", "--yes")
	o.sql(`insert into outbox (aggregatetype, aggregateid, type, payload) values ('order', '1', 'OrderCreated', '{}')`)

	s := o.serve()
	stacktest.Eventually(t, "the audit to read the event", func() bool { return s.sum("outbox_verified_events_total") > 0 })
	seen := s.sum("outbox_observed_timestamp_seconds")
	stacktest.Eventually(t, "several more looks", func() bool { return s.sum("outbox_observed_timestamp_seconds") > seen+3 })
	s.stop()
	assert.EqualValues(t, 1, o.count("select count(*) from outbox"))

	o.Edit("database: {retention: 3d}")
	o.serve()
	stacktest.Eventually(t, "pruning, once the file asks for it", func() bool { return o.count("select count(*) from outbox") == 0 })
}
