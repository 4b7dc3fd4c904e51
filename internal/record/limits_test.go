package record

import (
	"crypto/rand"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/stacktest"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

func TestDefaultLimitsSuitADefaultBroker(t *testing.T) {
	assert.LessOrEqual(t, DeadLetterLimit(DefaultMaxEventSize), 1_048_588)
}

func TestTheLargestEventAndItsDeadLetterReachTheBroker(t *testing.T) {
	admin := kadm.NewClient(stacktest.Kafka(t))
	for _, size := range []int{1000, DefaultMaxEventSize, 8 << 20} {
		send := func(r *kgo.Record, producerLimit, topicLimit int) {
			_, err := admin.CreateTopic(t.Context(), 1, 1, map[string]*string{"max.message.bytes": new(strconv.Itoa(topicLimit))}, r.Topic)
			require.NoError(t, err)
			producer, err := kgo.NewClient(kgo.SeedBrokers(stacktest.Brokers(t)...), kgo.UnknownTopicRetries(-1),
				kgo.ProducerBatchMaxBytes(int32(producerLimit)), kgo.ProducerBatchCompression(kgo.Lz4Compression()))
			require.NoError(t, err)
			defer producer.Close()
			require.NoError(t, producer.ProduceSync(t.Context(), r).FirstErr(), "%s at size %d", r.Topic, size)
		}

		row := orderRow()
		row.Topic, row.Payload = stacktest.Name(t), nil
		room := size - len(row.AggregateID)
		for _, h := range row.Record().Headers {
			room -= len(h.Value)
		}
		row.Payload = make([]byte, room)
		_, _ = rand.Read(row.Payload)
		send(row.Resent(), ProducerLimit(size), TopicLimit(size))

		huge := strings.Repeat(rand.Text()+"\x00", 100_000)
		dead := DeadLetter{Original: row.Resent(), Group: "g", Class: huge, Message: huge, Stack: huge}.Record(DeadLetterLimit(size))
		assert.Len(t, dead.Value, room)
		assert.NotEmpty(t, Header(dead, dltPrefix+exceptionStack))
		send(dead, DeadLetterLimit(size), DeadLetterLimit(size))
	}
}
