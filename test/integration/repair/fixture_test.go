// Package repair_test breaks real pipelines under live writers, and checks what reaches Kafka after the repair.
package repair_test

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/audit"
	"github.com/outbox/outbox/internal/deliverytest"
	"github.com/outbox/outbox/internal/repair"
	"github.com/outbox/outbox/internal/stacktest"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

// ctlJSON runs a command that has to end with the status, and decodes its result.
func ctlJSON[T any](t *testing.T, o *deliverytest.Outbox, status int, args ...string) (result T) {
	t.Helper()
	ran := o.Ctl(append(args, "-o", "json")...)
	require.Equal(t, status, ran.Status, ran.String())
	require.NoError(t, json.Unmarshal([]byte(ran.Stdout), &result), ran.String())
	return result
}

func mustRecover(t *testing.T, o *deliverytest.Outbox) repair.Recovery {
	t.Helper()
	return ctlJSON[repair.Recovery](t, o, 0, "recover", "--yes")
}

// awaitMissing returns the first report of missing events. The slot shows its progress only every few seconds.
func awaitMissing(t *testing.T, o *deliverytest.Outbox) (report audit.Report) {
	t.Helper()
	stacktest.Eventually(t, "verify to find missing events", func() bool {
		ran := o.Ctl("verify", "-o", "json")
		require.NoError(t, json.Unmarshal([]byte(ran.Stdout), &report), ran.String())
		return ran.Status == 3
	})
	return report
}

func command(t *testing.T, file string, args ...string) *exec.Cmd {
	return exec.Command(stacktest.Binary(t, "cmd/outbox-ctl"), append([]string{"-f", file}, args...)...)
}

// serve starts outbox-ctl serve on a copy of the file as it is now.
func serve(t *testing.T, o *deliverytest.Outbox) *stacktest.Process {
	t.Helper()
	text, err := os.ReadFile(o.File)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "outbox.yaml")
	require.NoError(t, os.WriteFile(file, text, 0o600))
	return stacktest.Start(t, command(t, file, "serve", "--listen", "127.0.0.1:0"))
}

// signalAt sends a signal to a command as soon as it announces the step, and returns all that it says.
func signalAt(t *testing.T, o *deliverytest.Outbox, step string, signal os.Signal, args ...string) string {
	t.Helper()
	cmd := command(t, o.File, args...)
	stderr, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())

	var said strings.Builder
	var reached bool
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		said.WriteString(lines.Text() + "\n")
		if !reached && announces(lines.Text(), step) {
			reached = true
			require.NoError(t, cmd.Process.Signal(signal))
		}
	}
	_ = cmd.Wait() // a quick last step may beat the signal
	require.True(t, reached, "no step %q in:\n%s", step, &said)
	return said.String()
}

// killAtEach runs a command again and again, and kills it at one step after the other. A kill may land
// some steps late, and a step that has begun may never be planned again.
func killAtEach(t *testing.T, o *deliverytest.Outbox, writers *deliverytest.Writers, steps []string, args ...string) {
	t.Helper()
	var said string
	for _, step := range steps {
		if !announces(said, step) {
			said = signalAt(t, o, step, os.Kill, args...)
			writers.Await(5)
		}
	}
}

func announces(output, step string) bool { return strings.Contains(output, "] "+step) }

func dropSlot(t *testing.T, o *deliverytest.Outbox) {
	t.Helper()
	stacktest.Eventually(t, "the slot to be dropped from under its reader", func() bool {
		_, err := o.DB.Exec(t.Context(), `select pg_terminate_backend(active_pid, 1000) from pg_replication_slots where slot_name = $1`, o.Name)
		require.NoError(t, err)
		_, err = o.DB.Exec(t.Context(), `select pg_drop_replication_slot($1)`, o.Name)
		return err == nil
	})
}

func stopConnector(t *testing.T, o *deliverytest.Outbox) {
	t.Helper()
	require.NoError(t, o.Open().Connect.Stop(t.Context(), o.Name))
	stacktest.Eventually(t, "the slot to be let go", func() bool {
		return !deliverytest.Value[bool](o, `select active from pg_replication_slots where slot_name = $1`, o.Name)
	})
}

// skip has the connector pass over what write commits.
func skip(t *testing.T, o *deliverytest.Outbox, write func()) {
	t.Helper()
	stopConnector(t, o)
	write()
	o.Exec(`select pg_replication_slot_advance($1, pg_current_wal_flush_lsn())`, o.Name)
	require.NoError(t, o.Open().Connect.Resume(t.Context(), o.Name))
}
