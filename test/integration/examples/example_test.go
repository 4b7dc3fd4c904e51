// Package examples_test runs the programs in examples/ as their READMEs say, and kills them.
//
// The programs have no hooks for that. A test stops one at a chosen statement from inside its database.
package examples_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/outbox/outbox/internal/devstack"
	"github.com/outbox/outbox/internal/stacktest"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

// example is one folder of examples/, with its tables made.
type example struct {
	t      *testing.T
	folder string
	// name takes the place of the pipeline's own, which also starts its topics and groups.
	name string
	env  []string
	db   *pgxpool.Pool
}

// stopFunctions let a statement wait for as long as the test holds an advisory lock.
const stopFunctions = `
create function stop_here() returns boolean language sql set lock_timeout = 0
return pg_advisory_xact_lock_shared(1) is not null;
create function stop_row() returns trigger language plpgsql as $$ begin perform stop_here(); return new; end $$`

func newExample(t *testing.T, folder string) *example {
	t.Helper()
	// A stopped transaction would keep other tests from creating slots on the shared server.
	url := stacktest.Postgres(t).URL()
	e := &example{t: t, folder: folder, name: stacktest.Name(t), db: stacktest.Pool(t, url), env: append(os.Environ(),
		"OUTBOX_DATABASE_URL="+url, "OUTBOX_KAFKA_BROKERS="+strings.Join(stacktest.Brokers(t), ","), "OUTBOX_CONNECT_URL="+stacktest.ConnectURL(t))}
	e.exec(e.read("schema.sql"))
	e.exec(stopFunctions)
	return e
}

func (e *example) read(file string) string {
	e.t.Helper()
	text, err := os.ReadFile(filepath.Join(stacktest.Root(), "examples", e.folder, file))
	require.NoError(e.t, err)
	return string(text)
}

// apply provisions the example's outbox.yaml, with its name replaced and any further old and new texts.
func (e *example) apply(ownName string, replacements ...string) {
	e.t.Helper()
	file := filepath.Join(e.t.TempDir(), "outbox.yaml")
	text := strings.NewReplacer(append(replacements, ownName, e.name)...).Replace(e.read("outbox.yaml"))
	require.NoError(e.t, os.WriteFile(file, []byte(text), 0o600))
	result := stacktest.Run(e.t, e.command(stacktest.Binary(e.t, "cmd/outbox-ctl"), "apply", "--yes", "-f", file))
	require.Zero(e.t, result.Status, result)
}

func (e *example) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = e.env
	return cmd
}

// start runs the example's Go program.
func (e *example) start(args ...string) *stacktest.Process {
	e.t.Helper()
	return stacktest.Start(e.t, e.command(stacktest.Binary(e.t, "examples/"+e.folder), append([]string{"-name", e.name}, args...)...))
}

func (e *example) freeAddress() string {
	e.t.Helper()
	port, err := devstack.ReservePort(0)
	require.NoError(e.t, err)
	e.t.Cleanup(port.Release)
	return port.Addr()
}

func (e *example) exec(sql string, args ...any) {
	e.t.Helper()
	_, err := e.db.Exec(e.t.Context(), sql, args...)
	require.NoError(e.t, err)
}

func (e *example) texts(sql string, args ...any) []string {
	e.t.Helper()
	rows, _ := e.db.Query(e.t.Context(), sql, args...)
	texts, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(e.t, err)
	return texts
}

func (e *example) await(what, sql string, args ...any) {
	e.t.Helper()
	stacktest.Eventually(e.t, what, func() bool { return e.texts("select exists ("+sql+")::text", args...)[0] == "true" })
}

// hold makes stop_here() wait until release is called.
func (e *example) hold() (release func()) {
	e.t.Helper()
	conn, err := pgx.Connect(e.t.Context(), e.db.Config().ConnString())
	require.NoError(e.t, err)
	_, err = conn.Exec(e.t.Context(), "select pg_advisory_lock(1)")
	require.NoError(e.t, err)
	return func() { require.NoError(e.t, conn.Close(e.t.Context())) }
}

const stopped = "from pg_locks where locktype = 'advisory' and classid = 0 and objid = 1 and not granted"

func (e *example) awaitStop() {
	e.t.Helper()
	e.await("a statement to stop", "select "+stopped)
}

// kill ends a process at once. It then takes it out of its group, if it has one, to spare the wait for its session.
func (e *example) kill(process *stacktest.Process, group string) {
	e.t.Helper()
	process.Signal(syscall.SIGKILL)
	process.Wait()

	client := stacktest.Kafka(e.t)
	described, err := kadm.NewClient(client).DescribeGroups(e.t.Context(), group)
	require.NoError(e.t, err)
	for _, member := range described[group].Members {
		leave := kmsg.NewPtrLeaveGroupRequest()
		leave.Group, leave.Members = group, []kmsg.LeaveGroupRequestMember{{MemberID: member.MemberID}}
		_, err := leave.RequestWith(e.t.Context(), client)
		require.NoError(e.t, err)
	}
}

// awaitCaughtUp waits until a group has committed everything that is in the topic now.
func (e *example) awaitCaughtUp(group, topic string) {
	e.t.Helper()
	admin := kadm.NewClient(stacktest.Kafka(e.t))
	ends, err := admin.ListEndOffsets(e.t.Context(), topic)
	require.NoError(e.t, err)
	require.NoError(e.t, ends.Error())
	stacktest.Eventually(e.t, group+" to catch up", func() bool {
		committed, err := admin.FetchOffsets(e.t.Context(), group)
		caughtUp := err == nil
		ends.Each(func(end kadm.ListedOffset) {
			offset, _ := committed.Lookup(topic, end.Partition)
			caughtUp = caughtUp && max(offset.At, 0) >= end.Offset
		})
		return caughtUp
	})
}

// records reads a topic from its start, aborted records included, until it has the number wanted.
func (e *example) records(topic string, wanted int) (records []*kgo.Record) {
	e.t.Helper()
	reader := stacktest.Kafka(e.t, kgo.ConsumeTopics(topic))
	stacktest.Eventually(e.t, "records in "+topic, func() bool {
		records = append(records, reader.PollFetches(nil).Records()...) //nolint:staticcheck // A nil context asks not to wait.
		return len(records) >= wanted
	})
	return records
}

// resend sends copies of records, as a relay does after a crash.
func (e *example) resend(records []*kgo.Record) {
	e.t.Helper()
	copies := make([]*kgo.Record, len(records))
	for i, r := range records {
		copies[i] = &kgo.Record{Topic: r.Topic, Key: r.Key, Value: r.Value, Headers: r.Headers}
	}
	require.NoError(e.t, stacktest.Kafka(e.t).ProduceSync(e.t.Context(), copies...).FirstErr())
}
