package stacktest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/devstack"
)

// Postgres starts a PostgreSQL server for this test alone, with extra name=value
// settings. Besides tests that stop or restore a server, those that hold a write
// transaction open need one: that blocks the creation of any slot on the server.
func Postgres(t testing.TB, settings ...string) *devstack.Postgres {
	t.Helper()
	config := devstack.PostgresConfig{Settings: append([]string{"fsync=off", "shared_buffers=32MB", "jit=off"}, settings...)}
	postgres, err := devstack.NewPostgres(t.Context(), Dir(t), config)
	require.NoError(t, err)
	t.Cleanup(postgres.Close)
	require.NoError(t, postgres.Start(t.Context()))
	return postgres
}

// Stack starts PostgreSQL, Kafka and Connect for this test alone, after each adjust
// has changed their settings. It costs many seconds of CPU.
func Stack(t testing.TB, adjust ...func(*devstack.Config)) *devstack.Stack {
	t.Helper()
	config := Config()
	for _, change := range adjust {
		change(&config)
	}
	stack, err := devstack.Start(t.Context(), Dir(t), config)
	require.NoError(t, err)
	t.Cleanup(stack.Close)
	return stack
}

// PrivateKafka starts Kafka for this test alone, such as one with TLS and SASL listeners.
func PrivateKafka(t testing.TB, config devstack.KafkaConfig) *devstack.Kafka {
	t.Helper()
	dir := Dir(t)
	java, err := findJava()
	require.NoError(t, err)
	config.JVMFlags = append(devstack.ThriftyJVM(), config.JVMFlags...)
	kafka, err := devstack.NewKafka(t.Context(), java, dir, config)
	require.NoError(t, err)
	t.Cleanup(kafka.Close)
	require.NoError(t, kafka.Start(t.Context()))
	return kafka
}

// PrivateConnect starts a Connect cluster for this test alone, on the shared Kafka.
func PrivateConnect(t testing.TB, workers int) *devstack.Connect {
	t.Helper()
	name, dir, brokers := Name(t), Dir(t), Brokers(t)
	java, err := findJava()
	require.NoError(t, err)
	connect, err := devstack.NewConnect(java, dir, brokers, devstack.ConnectConfig{
		Workers: workers, JVMFlags: devstack.ThriftyJVM(),
		Properties: map[string]string{
			"group.id": name, "config.storage.topic": name + "-configs", "offset.storage.topic": name + "-offsets", "status.storage.topic": name + "-status",
		},
	})
	require.NoError(t, err)
	t.Cleanup(connect.Close)
	require.NoError(t, connect.Start(t.Context()))
	return connect
}

// Dir returns a directory for a stack's files, which is removed when the test ends.
// Unlike t.TempDir, it lets PostgreSQL's user through when the tests run as root.
func Dir(t testing.TB) string {
	t.Helper()
	needServers(t)
	dir, err := devstack.TempDir()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, removeDir(dir)) })
	return dir
}
