package topics

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/spec"
)

func TestListWaitsForALeaderAndForNothingElse(t *testing.T) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders"))
	require.NoError(t, err)
	defer cluster.Close()
	p, err := pipeline.Open(t.Context(), &spec.Pipeline{Kafka: spec.Kafka{Brokers: cluster.ListenAddrs()}})
	require.NoError(t, err)
	defer p.Close()
	failingOnce := func(failure error) Lister {
		return func(context.Context, ...string) (kadm.ListedOffsets, error) {
			listed := kadm.ListedOffsets{"orders": {0: {Topic: "orders", Err: failure}}}
			failure = nil
			return listed, nil
		}
	}

	ranges, err := list(t.Context(), p, []string{"orders"}, failingOnce(kerr.NotLeaderForPartition))
	require.NoError(t, err)
	assert.Equal(t, Ranges{{"orders", 0}: {}}, ranges)

	_, err = list(t.Context(), p, []string{"orders"}, failingOnce(kerr.TopicAuthorizationFailed))
	assert.ErrorIs(t, err, kerr.TopicAuthorizationFailed)
}
