package devstack_test

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/outbox/outbox/internal/devstack"
	"github.com/outbox/outbox/internal/stacktest"
)

func TestThreeBrokersAndTwoWorkersOutliveTheLossOfOne(t *testing.T) {
	t.Parallel()
	stack := stacktest.Stack(t, func(config *devstack.Config) {
		config.Connect.Workers = 2
		config.Kafka.Brokers = 3
		config.Kafka.Listeners = map[string]string{"LOGIN": "SASL_PLAINTEXT"}
		config.Kafka.Properties = map[string]string{
			"sasl.enabled.mechanisms":                    "PLAIN",
			"listener.name.login.plain.sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required user_ann="sésame";`,
		}
	})
	client, err := kgo.NewClient(kgo.SeedBrokers(stack.Kafka.Listener("LOGIN")...), kgo.SASL(plain.Auth{User: "ann", Pass: "sésame"}.AsMechanism()),
		kgo.AllowAutoTopicCreation())
	require.NoError(t, err)
	defer client.Close()
	produce := func(topic string) error {
		return client.ProduceSync(t.Context(), &kgo.Record{Topic: topic}).FirstErr()
	}

	created, err := kadm.NewClient(client).CreateTopic(t.Context(), 1, -1, nil, "declared")
	require.NoError(t, err)
	assert.EqualValues(t, 3, created.ReplicationFactor)
	assert.ErrorIs(t, produce("undeclared"), kerr.UnknownTopicOrPartition)

	require.NoError(t, stack.Connect.Nodes[0].Kill())
	require.NoError(t, stack.Kafka.Nodes[0].Stop())
	require.NoError(t, produce("declared"))
	stacktest.Eventually(t, "the second worker is healthy", func() bool {
		response, err := http.Get(stack.Connect.WorkerURL(1) + "/health")
		require.NoError(t, err)
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK
	})
	require.NoError(t, stack.Kafka.Start(t.Context()))
}

func TestAFailedStartLeavesNothingRunning(t *testing.T) {
	t.Parallel()
	dir, config := stacktest.Dir(t), stacktest.Config()
	config.Kafka.JVMFlags = []string{"-XX:+NoSuchOption"}

	_, err := devstack.Start(t.Context(), dir, config)
	assert.ErrorContains(t, err, "Kafka did not start")
	assert.ErrorContains(t, err, "Unrecognized VM option 'NoSuchOption'")

	log, err := os.ReadFile(filepath.Join(dir, "postgres", "server.log"))
	require.NoError(t, err)
	assert.Contains(t, string(log), "database system is shut down")
}
