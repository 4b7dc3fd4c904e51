package devstack_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/devstack"
	"github.com/outbox/outbox/internal/stacktest"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

// ask runs statements on a new connection, and returns the last one's first value, if any.
func ask(t *testing.T, server *devstack.Postgres, sql string) string {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), server.URL())
	require.NoError(t, err)
	defer conn.Close(t.Context())
	results, err := conn.PgConn().Exec(t.Context(), sql).ReadAll()
	require.NoError(t, err)
	if rows := results[len(results)-1].Rows; len(rows) > 0 {
		return string(rows[0][0])
	}
	return ""
}

func TestPostgresKeepsItsDataAndAddressThroughAStopAndAKill(t *testing.T) {
	t.Parallel()
	server := stacktest.Postgres(t, `cluster_name=it's \ here`)
	url := server.URL()
	assert.Equal(t, "logical", ask(t, server, "show wal_level"))
	assert.Equal(t, `it's \ here`, ask(t, server, "show cluster_name"))
	ask(t, server, "create table t as select 7")

	for _, end := range []func() error{server.Stop, server.Kill} {
		conn, err := pgx.Connect(t.Context(), url)
		require.NoError(t, err)
		require.NoError(t, end())
		assert.Zero(t, server.PID())
		assert.Error(t, conn.Ping(t.Context()))

		server.Set("work_mem=7MB")
		require.NoError(t, server.Start(t.Context()))
		assert.Equal(t, url, server.URL())
		assert.Equal(t, "7 7MB", ask(t, server, "select (table t) || ' ' || current_setting('work_mem')"))
	}
	log, err := os.ReadFile(server.LogPath())
	require.NoError(t, err)
	assert.Contains(t, string(log), "automatic recovery in progress")
}

func TestAPausedPostgresAnswersNobodyAndCanStillBeEnded(t *testing.T) {
	t.Parallel()
	server := stacktest.Postgres(t)
	conn, err := pgx.Connect(t.Context(), server.URL())
	require.NoError(t, err)

	require.NoError(t, server.Pause())
	briefly, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, conn.Ping(briefly), context.DeadlineExceeded)
	server.Resume()
	assert.Equal(t, "1", ask(t, server, "select 1"))

	require.NoError(t, server.Pause())
	server.Close()
	assert.NoFileExists(t, filepath.Join(server.DataDir(), "postmaster.pid"))
}

func TestRestoreGoesBackToTheBackup(t *testing.T) {
	t.Parallel()
	server := stacktest.Postgres(t)
	ask(t, server, "create table t as select 1 n")
	backup, err := server.Backup(t.Context())
	require.NoError(t, err)
	for range 2 {
		ask(t, server, "update t set n = 2")
		require.NoError(t, server.Restore(t.Context(), backup))
		assert.Equal(t, "1", ask(t, server, "table t"))
	}
}

func TestAStandbyFollowsAndTakesOver(t *testing.T) {
	t.Parallel()
	primary := stacktest.Postgres(t)
	standby, err := primary.Standby(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "t", ask(t, standby, "select pg_is_in_recovery()"))
	ask(t, primary, "create table t as select 1 n")
	stacktest.Eventually(t, "the standby has the table", func() bool { return ask(t, standby, "select to_regclass('t')") == "t" })

	require.NoError(t, primary.Kill())
	require.NoError(t, standby.Promote(t.Context()))
	assert.Equal(t, "2", ask(t, standby, "update t set n = n + 1 returning n"))
}

func TestAServerThatCannotStartSaysWhy(t *testing.T) {
	t.Parallel()
	server := stacktest.Postgres(t)
	ask(t, server, "alter role postgres password 'changed'")
	require.NoError(t, server.Stop())
	assert.ErrorContains(t, server.Start(t.Context()), "--reset")
	assert.Zero(t, server.PID())

	server.Set("wal_level=nonsense")
	err := server.Start(t.Context())
	assert.ErrorContains(t, err, "PostgreSQL did not start (exit status 1)")
	assert.ErrorContains(t, err, `invalid value for parameter "wal_level"`)
}

// As root, the server's user cannot enter the directory, as is the case under /root.
func TestPostgresRunsInsideAPrivateDirectory(t *testing.T) {
	t.Parallel()
	dir := stacktest.Dir(t)
	require.NoError(t, os.Chmod(dir, 0o700))

	var data string
	for _, sql := range []string{"create table t as select 1; table t", "table t"} {
		server, err := devstack.NewPostgres(t.Context(), dir, devstack.PostgresConfig{Password: "pass word/@'"})
		require.NoError(t, err)
		t.Cleanup(server.Close)
		require.NoError(t, server.Start(t.Context()))
		assert.Equal(t, "1", ask(t, server, sql))
		data = server.DataDir()
		server.Close()
	}
	require.NoError(t, devstack.Remove(dir))
	assert.NoDirExists(t, data)
}
