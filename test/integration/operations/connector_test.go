package operations_test

import (
	"io"
	"net"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/outbox/outbox/internal/check"
	"github.com/outbox/outbox/internal/health"
	"github.com/outbox/outbox/internal/stacktest"
)

const connectorPassword = "s3cret-of-the-connector"

// withOwnRole returns a pipeline whose connector logs in as a role of its own.
func withOwnRole(t *testing.T) operator {
	t.Helper()
	p := stacktest.NewPipeline(t, "connect: {database: {user: $NAME, password: "+connectorPassword+"}}")
	o := operate(t, p)
	o.sql("create role $NAME login replication password '%s'", connectorPassword)
	o.Must("apply", "--yes")
	return o
}

// lockOut fails the connector's task, which stays failed until letIn and a restart.
func (o operator) lockOut() {
	o.t.Helper()
	o.sql("alter role $NAME password 'changed'")
	o.cutReader()
}

func (o operator) letIn() { o.sql("alter role $NAME password '%s'", connectorPassword) }

func (o operator) cutReader() {
	o.sql("select pg_terminate_backend(active_pid) from pg_replication_slots where slot_name = '$NAME'")
}

func TestFailedTask(t *testing.T) {
	t.Parallel()
	o := withOwnRole(t)
	o.lockOut()
	failed := o.diagnosis("connector", "password authentication failed")
	o.write(6)

	text := o.text("RUNNING, task FAILED")
	assert.Contains(t, text.Stdout, "fix: outbox-ctl restart -f "+o.File)
	assert.NotContains(t, text.Stdout, "at org.", "the cause is one line, not a trace")
	assert.NotContains(t, text.String(), connectorPassword)

	o.letIn()
	o.runFix(failed, "outbox-ctl restart")
	o.whole()
}

func TestTaskFailedByATopicsLimit(t *testing.T) {
	t.Parallel()
	o := streaming(t)
	_, err := o.clients.Admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "max.message.bytes", Value: new("1000")}}, o.Topic)
	require.NoError(t, err)
	stacktest.Eventually(t, "the lower limit", func() bool { return o.Ctl("plan").Status == 3 })
	o.sql(`insert into outbox.events (aggregate_type, aggregate_id, event_type, payload)
		select 'order', 'big', 'OrderCreated', jsonb_agg(gen_random_uuid()) from generate_series(1, 500)`)

	o.runFix(o.diagnosis("connector", "RecordTooLargeException"), "outbox-ctl apply")
	o.whole()
}

func TestPausedConnector(t *testing.T) {
	t.Parallel()
	o := streaming(t)
	o.Must("pause")
	o.write(9)
	paused := o.diagnosis("connector", "is PAUSED")

	stalled := o.diagnosis("flow", "9 events unpublished", impatient)
	assert.Equal(t, paused.Fix, stalled.Fix, "a symptom has the fix of its cause")
	lag := o.status().Lag
	assert.EqualValues(t, 9, *lag.Events)
	assert.Greater(t, *lag.Oldest, health.Seconds(2))
	assert.Greater(t, *lag.Seconds, health.Seconds(2))

	o.runFix(paused, "outbox-ctl resume")
	o.whole()
}

func TestMissingConnector(t *testing.T) {
	t.Parallel()
	o := streaming(t)
	require.NoError(t, o.clients.Connect.Delete(t.Context(), o.Name))
	o.write(6)
	o.diagnosis("slot", "is inactive")
	o.runFix(o.diagnosis("connector", "does not exist"), "outbox-ctl apply")
	o.whole()
}

func TestMissingTopic(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		topic      func(operator) string
		cause, fix string
	}{
		"of a route":    {func(o operator) string { return o.Topic }, "deleted: ", "outbox-ctl recover"},
		"of heartbeats": {func(o operator) string { return o.clients.Spec.HeartbeatTopic() }, "missing: ", "outbox-ctl apply"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := streaming(t)
			_, err := o.clients.Admin.DeleteTopic(t.Context(), c.topic(o))
			require.NoError(t, err)
			missing := o.diagnosis("topics", c.cause+c.topic(o))
			o.write(6)
			assert.Equal(t, []string{"RUNNING"}, o.status().Connector.Tasks)

			o.runFix(missing, c.fix)
			o.whole()
		})
	}
}

// gate forwards a port of its own to a server while it is open, and hangs up on new connections otherwise.
type gate struct {
	port   int
	closed atomic.Bool
}

func newGate(t *testing.T, server string) *gate {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	g := &gate{port: listener.Addr().(*net.TCPAddr).Port}
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if g.closed.Load() {
				_ = client.Close()
			} else if upstream, err := net.Dial("tcp", server); err == nil {
				go pipe(upstream, client)
				go pipe(client, upstream)
			}
		}
	}()
	return g
}

func TestConnectorCannotReachTheDatabase(t *testing.T) {
	t.Parallel()
	database := stacktest.Database(t)
	address, err := url.Parse(database)
	require.NoError(t, err)
	way := newGate(t, address.Host)
	o := streaming(t, onOwnServer(database), "connect: {database: {host: 127.0.0.1, port: "+strconv.Itoa(way.port)+"}}")

	way.closed.Store(true)
	o.cutReader()
	inactive := o.diagnosis("slot", "though the task says RUNNING: the worker cannot reach PostgreSQL at 127.0.0.1:"+strconv.Itoa(way.port))
	o.write(6)
	o.diagnosis("flow", "nothing flows: 6 events unpublished", impatient)

	way.closed.Store(false)
	o.runFix(inactive, "outbox-ctl doctor")
	o.whole()
}

func TestAServerThatIsDownLeavesTheRest(t *testing.T) {
	t.Parallel()
	server := stacktest.Postgres(t)
	o := streaming(t, onOwnServer(server.URL()))
	lacksOnly := func(name string) health.Report {
		t.Helper()
		return o.until("only "+name+" to fail", func(r health.Report) bool {
			return r.Fails(name) && len(r.Failures()) == 1 && !strings.Contains(named(r, "flow").Cause, health.NoAnswer)
		})
	}

	// A frozen server accepts connections and never answers, which is slower to tell than a refusal.
	require.NoError(t, server.Pause())
	report := lacksOnly("database")
	server.Resume()
	assert.Equal(t, "RUNNING", report.Connector.State)
	assert.EqualValues(t, 6, report.Topics[0].Records)
	assert.Nil(t, report.Slot)

	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	o.Edit("kafka: {brokers: '" + silent.Addr().String() + "'}")
	report = lacksOnly("kafka")
	assert.True(t, report.Slot.Active)
	assert.Equal(t, "RUNNING", report.Connector.State)
	assert.NotNil(t, report.Lag.Seconds)

	o.Edit("kafka: {brokers: '"+stacktest.Brokers(t)[0]+"'}", "connect: {url: 'http://"+silent.Addr().String()+"'}")
	report = lacksOnly("connect")
	assert.True(t, report.Slot.Active)
	assert.Equal(t, check.OK, named(report, "flow").Severity)

	o.Edit("connect: {url: '" + stacktest.ConnectURL(t) + "'}")
	require.NoError(t, server.Kill())
	down := o.diagnosis("database", "cannot reach the source database")
	require.NoError(t, server.Start(t.Context()))
	o.runFix(down, "outbox-ctl doctor")
	o.whole()
}
