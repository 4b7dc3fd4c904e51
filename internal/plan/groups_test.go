package plan

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/spec"
)

func TestAKafkaStreamsGroupIsAReader(t *testing.T) {
	ctx := t.Context()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders"))
	require.NoError(t, err)
	defer cluster.Close()
	p, err := pipeline.Open(ctx, &spec.Pipeline{Kafka: spec.Kafka{Brokers: cluster.ListenAddrs()}})
	require.NoError(t, err)
	defer p.Close()
	require.NoError(t, p.Kafka.ProduceSync(ctx, &kgo.Record{Topic: "orders"}, &kgo.Record{Topic: "orders"}).FirstErr())
	var offsets kadm.Offsets
	offsets.AddOffset("orders", 0, 1, -1)
	require.NoError(t, p.Admin.CommitAllOffsets(ctx, "totals", offsets))
	cluster.ControlKey(kmsg.ListGroups.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		response := request.ResponseKind().(*kmsg.ListGroupsResponse)
		response.Groups = []kmsg.ListGroupsResponseGroup{{Group: "totals", ProtocolType: "streams", GroupType: "streams"}}
		return response, nil, true
	})

	group, err := unread(ctx, p, []string{"orders"})
	require.NoError(t, err)
	assert.Equal(t, "group totals, which has 1 record of topic orders still to read", group)
}
