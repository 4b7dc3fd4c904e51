package stacktest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/devstack"
)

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
