package plan

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/topics"
	"github.com/outbox/outbox/internal/words"
)

// readable returns each partition up to its last record. The marker of a transaction may follow that, and a group
// need not commit past it.
func readable(ctx context.Context, p *pipeline.Pipeline, names []string) (topics.Ranges, error) {
	return readableWith(ctx, p, names, func(*kgo.Record) {})
}

// readableWith also shows the last few records of each partition to see.
func readableWith(ctx context.Context, p *pipeline.Pipeline, names []string, see func(*kgo.Record)) (topics.Ranges, error) {
	const markers = 4
	logs, err := topics.Retained(ctx, p, names...)
	if err != nil {
		return nil, err
	}
	tails := topics.Ranges{}
	for at, log := range logs {
		tails[at] = topics.Range{Start: max(log.Start, log.End-markers), End: log.End}
		logs[at] = topics.Range{Start: log.Start, End: tails[at].Start}
	}
	return logs, topics.Read(ctx, p, tails, func(r *kgo.Record) error {
		logs[topics.Of(r)] = topics.Range{Start: logs[topics.Of(r)].Start, End: r.Offset + 1}
		see(r)
		return nil
	})
}

// reader is a consumer group.
type reader struct {
	topics map[string]bool
	next   map[topics.Partition]int64
}

// readGroups finds what each group reads: by the file, by its committed offsets, and by its members' subscriptions.
func readGroups(ctx context.Context, p *pipeline.Pipeline) (map[string]reader, error) {
	listed, err := p.Admin.ListGroups(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the consumer groups: %w", err)
	}
	readers := map[string]reader{}
	reads := func(group, topic string) reader {
		if _, known := readers[group]; !known {
			readers[group] = reader{map[string]bool{}, map[topics.Partition]int64{}}
		}
		readers[group].topics[topic] = true
		return readers[group]
	}
	for group, consumer := range p.Spec.Consumers {
		for _, topic := range consumer.Topics {
			reads(group, topic)
		}
	}
	// Workers of Connect and share groups commit no offsets. Others do, such as Kafka Streams on its own protocol.
	maps.DeleteFunc(listed, func(_ string, g kadm.ListedGroup) bool {
		return g.ProtocolType == "connect" || g.ProtocolType == "share"
	})
	if len(listed) == 0 {
		return readers, nil
	}
	for group, fetched := range p.Admin.FetchManyOffsets(ctx, listed.Groups()...) {
		if fetched.Err != nil && !errors.Is(fetched.Err, kerr.GroupIDNotFound) {
			return nil, fmt.Errorf("read the offsets of group %s: %w", group, fetched.Err)
		}
		fetched.Fetched.Each(func(o kadm.OffsetResponse) {
			reads(group, o.Topic).next[topics.Partition{Topic: o.Topic, Number: o.Partition}] = o.At
		})
	}
	classic, err := p.Admin.DescribeGroups(ctx, listed.Groups()...)
	if err != nil {
		return nil, fmt.Errorf("describe the consumer groups: %w", err)
	}
	for group, described := range classic {
		for _, topic := range described.JoinTopics() {
			reads(group, topic)
		}
	}
	// Brokers that lack the newer protocol refuse this, and have no such groups.
	newer, _ := p.Admin.DescribeConsumerGroups(ctx, listed.Groups()...)
	for group, described := range newer {
		for topic := range described.AssignedPartitions() {
			reads(group, topic)
		}
	}
	return readers, nil
}

// behind names the first group that has not read all of the logs, with how much it lacks, or returns "".
func behind(logs topics.Ranges, readers map[string]reader) string {
	for _, group := range slices.Sorted(maps.Keys(readers)) {
		unread, r := map[string]int64{}, readers[group]
		for at, log := range logs {
			if lag := log.End - max(log.Start, r.next[at]); r.topics[at.Topic] && lag > 0 {
				unread[at.Topic] += lag
			}
		}
		if len(unread) > 0 {
			topic := slices.Min(slices.Collect(maps.Keys(unread)))
			return fmt.Sprintf("group %s, which has %s of topic %s still to read", group, words.Count(unread[topic], "record"), topic)
		}
	}
	return ""
}
