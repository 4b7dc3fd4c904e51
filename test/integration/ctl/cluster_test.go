package ctl_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/outbox/outbox/internal/stacktest"
)

func TestThreeBrokersGetThreeReplicasWithTwoInSync(t *testing.T) {
	config := stacktest.Config().Kafka
	config.Brokers = 3
	brokers := stacktest.PrivateKafka(t, config).Brokers()
	p := stacktest.Apply(t, "{relay: polling, kafka: {brokers: '"+strings.Join(brokers, ",")+"'}}")

	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.MetadataMinAge(10*time.Millisecond))
	require.NoError(t, err)
	defer client.Close()
	admin := kadm.NewClient(client)

	// Each broker learns of a new topic in its own time.
	var replicas int
	var inSync kadm.Config
	stacktest.Eventually(t, "a broker to describe the topic", func() bool {
		topics, listErr := admin.ListTopics(t.Context(), p.Topic)
		described, describeErr := admin.DescribeTopicConfigs(t.Context(), p.Topic)
		if listErr != nil || describeErr != nil || !topics.Has(p.Topic) {
			return false
		}
		replicas = topics[p.Topic].Partitions.NumReplicas()
		for _, setting := range described[0].Configs {
			if setting.Key == "min.insync.replicas" {
				inSync = setting
			}
		}
		return replicas > 0 && inSync.Value != nil
	})
	assert.Equal(t, 3, replicas)
	assert.Equal(t, "2", inSync.MaybeValue())
	assert.Equal(t, kmsg.ConfigSourceDynamicTopicConfig, inSync.Source, "set on the topic, not inherited from the brokers")
}
