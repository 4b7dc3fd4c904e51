// Package file_test follows a newcomer from an empty folder to a pipeline.
package file_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/stacktest"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

func TestInitThenApply(t *testing.T) {
	name := stacktest.Name(t)
	folder := filepath.Join(t.TempDir(), strings.ToUpper(name)+" Shop")
	require.NoError(t, os.Mkdir(folder, 0o700))
	env := []string{}
	ctl := func(status int, input string, args ...string) stacktest.Result {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), stacktest.Binary(t, "cmd/outbox-ctl"), args...)
		cmd.Dir, cmd.Env, cmd.Stdin = folder, env, strings.NewReader(input)
		result := stacktest.Run(t, cmd)
		require.Equal(t, status, result.Status, "%s: %s", args, result)
		return result
	}
	read := func(file string) string {
		text, err := os.ReadFile(filepath.Join(folder, file))
		require.NoError(t, err)
		return string(text)
	}

	assert.Contains(t, ctl(2, "", "plan").Stderr, "write one with outbox-ctl init")
	assert.Contains(t, ctl(2, "", "init", "--name", "My Shop").Stderr, "try my-shop")
	assert.JSONEq(t, `{"name": "`+name+`-shop", "file": "outbox.yaml", "schema": "outbox.schema.json"}`, ctl(0, "", "init", "-o", "json").Stdout)
	assert.Contains(t, ctl(2, "", "init").Stderr, "exists already")
	assert.Equal(t, read("outbox.schema.json"), ctl(0, "", "schema").Stdout)
	assert.Contains(t, ctl(2, "", "plan").Stderr, "3 problems\noutbox.yaml:5:8: database.url needs the variable OUTBOX_DATABASE_URL, which is not set\n")

	env = []string{
		"OUTBOX_DATABASE_URL=" + stacktest.Database(t),
		"OUTBOX_KAFKA_BROKERS=" + strings.Join(stacktest.Brokers(t), ","), "OUTBOX_CONNECT_URL=" + stacktest.ConnectURL(t),
	}
	file := strings.ReplaceAll(read("outbox.yaml"), "order-events", name) // the broker is shared
	ctl(0, file, "apply", "--yes", "-f", "-")
	assert.Contains(t, ctl(0, file, "plan", "-f", "-").Stdout, "No changes.")
}
