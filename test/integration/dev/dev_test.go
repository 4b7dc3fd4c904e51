// Package dev_test drives outbox-ctl dev as a person at a terminal would.
package dev_test

import (
	"encoding/json"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/devstack"
	"github.com/outbox/outbox/internal/stacktest"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

// A start costs seconds of CPU, so one directory goes through a whole life.
func TestTheLifeOfAStack(t *testing.T) {
	t.Parallel()
	dir := stacktest.Dir(t)

	t.Log("two start at once: one hosts, and the other prints the same addresses and leaves")
	host, guest := start(t, dir, "-o", "json"), start(t, dir, "-o", "json")
	first := host.endpoints()
	assert.Equal(t, first, guest.endpoints())
	stacktest.Eventually(t, "one of them ends", func() bool { return host.Ended() || guest.Ended() })
	if host.Ended() {
		host, guest = guest, host
	}
	assert.Zero(t, guest.Wait().Status)
	leaveMarks(t, first)

	t.Log("further commands use the running stack")
	printed := stacktest.Ctl(t, "dev", "--dir", dir)
	assert.Equal(t, "export OUTBOX_DATABASE_URL='"+first.DatabaseURL+"'\nexport OUTBOX_KAFKA_BROKERS='"+first.KafkaBrokers+
		"'\nexport OUTBOX_CONNECT_URL='"+first.ConnectURL+"'\n", printed.Stdout)
	refused := stacktest.Ctl(t, "dev", "--dir", dir, "--reset")
	assert.Equal(t, 1, refused.Status)
	assert.Contains(t, refused.Stderr, "stop that one first")
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		command := start(t, dir, "--", "sh", "-c", reportAndWait)
		command.endpoints()
		family := command.descendants()
		command.Signal(signal)
		assert.Equal(t, map[syscall.Signal]int{syscall.SIGTERM: 143, syscall.SIGKILL: -1}[signal], command.Wait().Status)
		awaitGone(t, family)
	}

	t.Log("Ctrl-C stops the servers, and the commands that use them")
	guest = start(t, dir, "--", "sh", "-c", reportAndWait)
	guest.endpoints()
	family := host.descendants()
	host.Signal(syscall.SIGINT)
	assert.Zero(t, host.Wait().Status)
	assert.Empty(t, alive(t, family))
	assert.Equal(t, 1, guest.Wait().Status)
	assert.Contains(t, guest.Wait().Stderr, "has ended")

	t.Log("data survives a restart, also when the old ports are taken")
	occupy(t, hostOf(t, first.DatabaseURL))
	occupy(t, first.KafkaBrokers)
	host = start(t, dir, "--", "sh", "-c", reportAndWait)
	second := host.endpoints()
	assert.NotEqual(t, first.DatabaseURL, second.DatabaseURL)
	assert.NotEqual(t, first.KafkaBrokers, second.KafkaBrokers)
	assert.Equal(t, first.ConnectURL, second.ConnectURL)
	assert.Equal(t, marks{table: true, topic: true}, findMarks(t, second))

	t.Log("kill -9 leaves neither a server nor the command")
	family = host.descendants()
	require.Len(t, matching(family, "kafka.Kafka", "ConnectDistributed", "postgres -D", "sleep 600"), 5) // sleep and its shell
	host.Signal(syscall.SIGKILL)
	awaitGone(t, family)
	assert.Contains(t, host.Wait().Stderr, "PostgreSQL has moved")

	t.Log("--reset clears the data, and only that")
	notes := filepath.Join(dir, "notes.txt")
	require.NoError(t, os.WriteFile(notes, nil, 0o600))
	host = start(t, dir, "--reset", "--", "sh", "-c", reportAndWait)
	assert.Equal(t, marks{}, findMarks(t, host.endpoints()))
	assert.FileExists(t, notes)

	t.Log("a server that dies is reported with its log, and ends the rest")
	family = host.descendants()
	require.NoError(t, syscall.Kill(matching(family, "postgres -D")[0].pid, syscall.SIGQUIT))
	result := host.Wait()
	assert.Equal(t, 1, result.Status)
	assert.Contains(t, result.Stderr, "PostgreSQL died")
	assert.Contains(t, result.Stderr, "received immediate shutdown request")
	awaitGone(t, family)
}

func TestACommandGivesItsStatusAndKeepsTheServersForAGuest(t *testing.T) {
	t.Parallel()
	dir, cues := stacktest.Dir(t), t.TempDir()
	cue := func(name string) { require.NoError(t, os.WriteFile(filepath.Join(cues, name), nil, 0o600)) }
	onCue := report + `; until [ -e "$0" ]; do sleep 0.1; done; exit "$1"`

	host := start(t, dir, "--", "sh", "-c", onCue, filepath.Join(cues, "host"), "7")
	endpoints := host.endpoints()
	guest := start(t, dir, "sh", "-c", onCue, filepath.Join(cues, "guest"), "0")
	assert.Equal(t, endpoints, guest.endpoints())
	family := host.descendants()

	cue("host")
	host.awaitProgress("waiting for the other")
	leaveMarks(t, endpoints)
	cue("guest")
	assert.Zero(t, guest.Wait().Status)
	assert.Equal(t, 7, host.Wait().Status)
	assert.Empty(t, alive(t, family))
	assert.True(t, json.Valid([]byte(host.Wait().Stdout)), "standard output is the command's alone")
}

func TestCtrlCDuringTheStartLeavesNothing(t *testing.T) {
	t.Parallel()
	dev := start(t, stacktest.Dir(t))
	dev.awaitProgress("starting Kafka")
	family := dev.descendants()
	dev.Signal(syscall.SIGINT)
	assert.Equal(t, 1, dev.Wait().Status)
	assert.Contains(t, dev.Wait().Stderr, "interrupted")
	awaitGone(t, family)
}

func TestMistakesAreNamedBeforeAnythingStarts(t *testing.T) {
	t.Parallel()
	occupied := stacktest.Dir(t)
	precious := filepath.Join(occupied, "kafka", "precious")
	require.NoError(t, os.MkdirAll(precious, 0o700))

	for message, c := range map[string]struct {
		args   []string
		status int
	}{
		"cannot run no-such-program":        {[]string{"--dir", stacktest.Dir(t), "--", "no-such-program"}, 2},
		"does not hold postgres and initdb": {[]string{"--dir", stacktest.Dir(t), "--pg-bin", t.TempDir()}, 1},
		"holds other files":                 {[]string{"--dir", occupied, "--reset"}, 1},
	} {
		result := stacktest.Ctl(t, append([]string{"dev"}, c.args...)...)
		assert.Equal(t, c.status, result.Status, result)
		assert.Contains(t, result.Stderr, message)
		assert.NotContains(t, result.Stderr, "starting")
	}
	assert.DirExists(t, precious)
}

type marks struct{ table, topic bool }

func leaveMarks(t *testing.T, endpoints devstack.Endpoints) {
	t.Helper()
	_, err := stacktest.Pool(t, endpoints.DatabaseURL).Exec(t.Context(), "create table mark ()")
	require.NoError(t, err)
	admin := kafkaAdmin(t, endpoints)
	defer admin.Close()
	_, err = admin.CreateTopic(t.Context(), 1, 1, nil, "mark")
	require.NoError(t, err)
}

func findMarks(t *testing.T, endpoints devstack.Endpoints) (found marks) {
	t.Helper()
	require.NoError(t, stacktest.Pool(t, endpoints.DatabaseURL).QueryRow(t.Context(), "select to_regclass('mark') is not null").Scan(&found.table))
	admin := kafkaAdmin(t, endpoints)
	defer admin.Close()
	topics, err := admin.ListTopics(t.Context())
	require.NoError(t, err)
	found.topic = topics.Has("mark")
	return found
}

func kafkaAdmin(t *testing.T, endpoints devstack.Endpoints) *kadm.Client {
	t.Helper()
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(endpoints.KafkaBrokers))
	require.NoError(t, err)
	return admin
}

func hostOf(t *testing.T, address string) string {
	t.Helper()
	parsed, err := url.Parse(address)
	require.NoError(t, err)
	return parsed.Host
}

func occupy(t *testing.T, address string) {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
}
