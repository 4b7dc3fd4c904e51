package bench

import (
	"cmp"
	"context"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/record"
	"github.com/outbox/outbox/internal/stacktest"
)

// topic carries one contender's events.
type topic struct {
	name       string
	partitions int32
	client     *kgo.Client
}

// newTopic makes a topic, and the dead-letter topic of the group that is named after it.
func newTopic(b *testing.B, partitions int32) topic {
	t := topic{newName(b), partitions, newKafka(b, kgo.ProducerBatchCompression(kgo.Lz4Compression()))}
	both := []string{t.name, record.DeadLetterTopic(t.name, t.name)}
	created, err := kadm.NewClient(t.client).CreateTopics(b.Context(), partitions, 1, nil, both...)
	require.NoError(b, cmp.Or(err, created.Error()))
	b.Cleanup(func() {
		_, err := kadm.NewClient(t.client).DeleteTopics(context.Background(), both...)
		require.NoError(b, err)
	})
	return t
}

func (t topic) produce(b *testing.B, deposits []deposit) {
	failure := kgo.AbortingFirstErrPromise(t.client)
	for _, d := range deposits {
		row := d.row(t.name)
		t.client.Produce(b.Context(), row.Record(), failure.Promise())
	}
	require.NoError(b, cmp.Or(t.client.Flush(b.Context()), failure.Err()))
}

// ends returns each partition's next offset, and their sum.
func (t topic) ends(b *testing.B) (ends map[int32]kgo.Offset, total int64) {
	listed, err := kadm.NewClient(t.client).ListEndOffsets(b.Context(), t.name)
	require.NoError(b, cmp.Or(err, listed.Error()))
	listed.Each(func(o kadm.ListedOffset) { total += o.Offset })
	return listed.KOffsets()[t.name], total
}

// awaitRecords returns when the topic came to hold total records.
func (t topic) awaitRecords(b *testing.B, total int64) time.Time {
	for deadline := time.Now().Add(stacktest.Patience); ; time.Sleep(25 * time.Millisecond) {
		_, held := t.ends(b)
		if held >= total {
			return time.Now()
		}
		require.True(b, time.Now().Before(deadline), "the topic has %d of %d records", held, total)
	}
}

// readBack checks that the records after from are deposits, once each. It returns the earliest timestamp among them,
// which is when the relay took up the first.
func (t topic) readBack(b *testing.B, from map[int32]kgo.Offset, deposits []deposit) time.Time {
	awaited := make(map[uuid.UUID]bool, len(deposits))
	for _, d := range deposits {
		awaited[d.id] = true
	}
	reader := newKafka(b, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{t.name: from}))
	defer reader.Close()
	ctx, cancel := context.WithTimeout(b.Context(), stacktest.Patience)
	defer cancel()

	earliest := time.Now()
	for len(awaited) > 0 {
		fetches := reader.PollFetches(ctx)
		require.NoError(b, fetches.Err())
		for r := range fetches.RecordsAll() {
			id, err := uuid.ParseBytes(record.Header(r, "id"))
			if err != nil || !awaited[id] {
				b.Fatalf("offset %d of partition %d is not an awaited event", r.Offset, r.Partition)
			}
			delete(awaited, id)
			if r.Timestamp.Before(earliest) {
				earliest = r.Timestamp
			}
		}
	}
	return earliest
}
