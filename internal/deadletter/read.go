package deadletter

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/pipeline"
)

const readTimeout = 30 * time.Second

// readTopic calls visit for each committed record that the topic has now.
func readTopic(ctx context.Context, p *pipeline.Pipeline, topic string, visit func(*kgo.Record) error) error {
	starts, startErr := p.Admin.ListStartOffsets(ctx, topic)
	ends, endErr := p.Admin.ListCommittedOffsets(ctx, topic)
	if err := cmp.Or(startErr, endErr, starts.Error(), ends.Error()); err != nil {
		return fmt.Errorf("topic %s: %w", topic, err)
	}
	unread := map[int32]int64{}
	ends.Each(func(end kadm.ListedOffset) {
		if end.Offset > starts[topic][end.Partition].Offset {
			unread[end.Partition] = end.Offset
		}
	})
	client, err := p.NewKafka(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	if err != nil {
		return err
	}
	defer client.Close()

	for len(unread) > 0 {
		poll, cancel := context.WithTimeout(ctx, readTimeout)
		fetches := client.PollFetches(poll)
		cancel()
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("read topic %s: %w", topic, err)
		}
		for r := range fetches.RecordsAll() {
			end := unread[r.Partition]
			if r.Offset+1 >= end {
				delete(unread, r.Partition)
			}
			if r.Offset < end && !r.Attrs.IsControl() {
				if err := visit(r); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
