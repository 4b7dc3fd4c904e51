package deadletter

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestMove(t *testing.T) {
	log := partitionLog{topicID: [16]byte{1}, start: 10, end: 50, atTime: 30}
	at := func(offset int64) Position { return Position{NextOffset: offset, TopicID: log.topicID} }
	for name, c := range map[string]struct {
		from   Position
		target Target
		want   Move
	}{
		"no gap to accept":      {at(10), Target{}, Move{From: 10, To: 10}},
		"caught up":             {at(50), Target{}, Move{From: 50, To: 50}},
		"never ran":             {Position{NextOffset: noPosition}, Target{}, Move{From: -1, To: -1}},
		"any topic will do":     {Position{NextOffset: 20}, Target{}, Move{From: 20, To: 20}},
		"deleted records":       {at(4), Target{}, Move{From: 4, To: 10, Lost: 6}},
		"past the end":          {at(51), Target{}, Move{From: 51, To: 10, Replaced: true}},
		"a re-created topic":    {Position{NextOffset: 20, TopicID: [16]byte{2}}, Target{}, Move{From: 20, To: 10, Replaced: true}},
		"back to the start":     {at(20), Target{Destination: ToStart}, Move{From: 20, To: 10, Reread: 10}},
		"over a gap to the end": {at(4), Target{Destination: ToEnd}, Move{From: 4, To: 50, Lost: 6, Skipped: 40}},
		"on to a time":          {at(20), Target{Destination: ToTime}, Move{From: 20, To: 30, Skipped: 10}},
		"a first position":      {Position{NextOffset: noPosition}, Target{Destination: ToOffset, Offset: 15}, Move{From: -1, To: 15, Skipped: 5}},
	} {
		got, err := c.target.move(c.from, log)
		require.NoError(t, err, name)
		assert.Equal(t, c.want, got, name)
	}
	for _, offset := range []int64{9, 51} {
		_, err := Target{Destination: ToOffset, Offset: offset}.move(at(20), log)
		assert.ErrorContains(t, err, "goes from 10 to 50")
	}
}

func TestSeekWaitsForANewLeadersOffsets(t *testing.T) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders"))
	require.NoError(t, err)
	defer cluster.Close()
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...))
	require.NoError(t, err)
	defer client.Close()
	require.NoError(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: "orders"}).FirstErr())
	cluster.ControlKey(kmsg.ListOffsets.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		response := request.ResponseKind().(*kmsg.ListOffsetsResponse)
		response.Topics = []kmsg.ListOffsetsResponseTopic{
			{Topic: "orders", Partitions: []kmsg.ListOffsetsResponseTopicPartition{{ErrorCode: kerr.OffsetNotAvailable.Code}}},
		}
		return response, nil, true
	})

	logs, err := readLogs(t.Context(), kadm.NewClient(client), Target{Topics: []string{"orders"}})
	require.NoError(t, err)
	require.Len(t, logs, 1)
	assert.EqualValues(t, 1, logs[0].end)
}
