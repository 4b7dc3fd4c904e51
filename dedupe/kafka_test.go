package dedupe_test

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/outbox/outbox/dedupe"
	"github.com/outbox/outbox/internal/stacktest"
)

func TestKafkaOutageIsWaitedOut(t *testing.T) {
	r := newRig(t)
	c := r.start(apply, func(c *dedupe.Config) {
		c.Kafka = []kgo.Opt{kgo.RequestRetries(1), kgo.FetchMaxWait(100 * time.Millisecond)}
	})
	r.send(r.events(5, 2)...)
	r.awaitEnd()
	var over atomic.Bool
	r.fake.Control(func(kmsg.Request) (kmsg.Response, error, bool) {
		r.fake.KeepControl()
		return nil, errors.New("down"), !over.Load()
	})
	r.await("ill health", func() bool { return c.Health() != nil })
	over.Store(true)
	r.send(r.events(5, 2)...)
	r.requireOnceInOrder()
	c.awaitHealthy()
}

func TestRefusedOffsetCommitsAreMadeLater(t *testing.T) {
	r := newRig(t)
	var refusals atomic.Int64
	r.fake.ControlKey(int16(kmsg.OffsetCommit), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.fake.KeepControl()
		response := request.ResponseKind().(*kmsg.OffsetCommitResponse)
		topic := request.(*kmsg.OffsetCommitRequest).Topics[0]
		response.Topics = []kmsg.OffsetCommitResponseTopic{{
			Topic: topic.Topic, TopicID: topic.TopicID, Partitions: []kmsg.OffsetCommitResponseTopicPartition{{ErrorCode: kerr.RebalanceInProgress.Code}},
		}}
		return response, nil, refusals.Add(1) <= 3
	})
	r.send(r.events(5, 2)...)
	r.start(apply)
	r.requireOnceInOrder()
}

func TestDeletedOffsetsStopThePartitionUntilSeek(t *testing.T) {
	t.Parallel()
	r := newRigWith(t, rigOptions{realBroker: true, partitions: 2})
	r.kafka = r.client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	r.send(r.event("a"))
	c := r.start(apply)
	r.awaitEnd()
	c.stop()
	r.send(r.eventOf("Step", "lost", `{"n": 1}`), r.event("a"))
	var before kadm.Offsets
	before.AddOffset(r.topic, 0, 2, -1)
	_, err := r.admin.DeleteRecords(t.Context(), before)
	require.NoError(t, err)

	c.run().awaitProblem("Kafka has deleted offsets 1 to 1")
	r.awaitCount(1, `dedupe.positions where problem like '%seek --group % --accept-gap%'`)
	elsewhere := r.event("b")
	elsewhere.Partition = 1
	r.send(elsewhere)
	r.awaitCount(1, `effects where key = 'b'`)
	assert.Equal(t, []int{1}, r.effectsOf("a"))

	r.exec(`select dedupe.seek($1, $2, 0, 2)`, r.group, r.topic)
	r.requireOnceInOrder()
	c.awaitHealthy()
}

func TestOffsetsDeletedUnderARunningConsumerStopIt(t *testing.T) {
	r := newRig(t)
	var reachable atomic.Bool
	r.fake.ControlKey(int16(kmsg.Fetch), func(kmsg.Request) (kmsg.Response, error, bool) {
		r.fake.KeepControl()
		return nil, errors.New("down"), !reachable.Load()
	})
	r.send(r.events(1, 3)...)
	c := r.start(apply)
	r.awaitCount(1, `dedupe.positions`)
	require.NoError(t, r.fake.DeleteRecords(r.topic, 0, 2))
	reachable.Store(true)
	c.awaitProblem("Kafka has deleted offsets 0 to 1")
	assert.Zero(t, r.count(`effects`))
}

func TestRecreatedTopicStopsThePartitionUntilSeek(t *testing.T) {
	t.Parallel()
	r := newRigWith(t, rigOptions{realBroker: true})
	r.send(r.events(1, 2)...)
	c := r.start(apply)
	r.awaitEnd()
	stacktest.DeleteTopic(t, r.admin, r.topic)
	r.createTopic(r.topic, 1, nil)
	r.kafka = r.client()
	r.admin = kadm.NewClient(r.kafka)
	r.send(r.events(1, 3)...)

	c.awaitProblem("stopped: the topic was deleted and created again")
	assert.Equal(t, 2, r.count(`effects`))
	r.exec(`select dedupe.seek($1, $2, 0, 0)`, r.group, r.topic)
	r.requireOnceInOrder()
}

func TestTruncatedLogIsReadAgainFromTheCut(t *testing.T) {
	r := newRig(t)
	r.send(r.events(1, 4)...)
	c := r.start(apply)
	r.awaitEnd()
	c.stop()
	// The new leader never had the last two records that the group read. Their offsets now belong to these.
	r.exec(`delete from effects where n > 2; delete from dedupe.claims where id in (select id from dedupe.claims order by id desc limit 2)`)
	r.fake.ControlKey(int16(kmsg.OffsetForLeaderEpoch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		response := request.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		response.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{
			{Topic: r.topic, Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{{EndOffset: 2}}},
		}
		return response, nil, true
	})
	c.run()
	r.awaitCount(4, `effects`)
	r.requireOnceInOrder()
}

func TestMissingTopicIsReportedAndAwaited(t *testing.T) {
	r := newRig(t)
	r.topic += "-later"
	c := r.start(apply)
	c.awaitProblem("topic " + r.topic)
	r.createTopic(r.topic, 1, nil)
	r.send(r.event("a"))
	r.requireOnceInOrder()
	c.awaitHealthy()
}
