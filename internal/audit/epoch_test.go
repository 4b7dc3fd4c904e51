package audit_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/outbox/outbox/internal/deliverytest"
)

// An unclean election cuts a log short, which one real broker cannot be made to do.
func TestALogThatWasCutAndHasGrownAgainIsVerifiedAgain(t *testing.T) {
	t.Parallel()
	kafka, err := kfake.NewCluster(kfake.NumBrokers(1))
	require.NoError(t, err)
	t.Cleanup(kafka.Close)
	o := deliverytest.Polling(t, "kafka: {brokers: '"+kafka.ListenAddrs()[0]+"'}", "routes: {order: {partitions: 1}}")
	o.Fill(10, 3)
	o.Send()
	require.Equal(t, counts{read: 10}, countsOf(verify(t, o)))

	o.Fill(5, 3)
	o.Send()
	kafka.ControlKey(kmsg.OffsetForLeaderEpoch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		response := request.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		response.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{{
			Topic: o.Topic, Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{{EndOffset: 7}},
		}}
		return response, nil, true
	})
	assert.Equal(t, counts{read: 15}, countsOf(verify(t, o)))
}
