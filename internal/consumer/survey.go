package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kadm"
)

// logExtent is what Kafka has of a partition.
type logExtent struct {
	topicID uuid.UUID // zero on a broker that has no topic ids
	// stable is where committed Kafka transactions end, and so where a consumer does.
	start, stable, end int64
	last               bool // of its topic
}

// horizon finds how far in time a partition is dealt with, when no record says so.
type horizon struct {
	reached time.Time
	// Once the position is at offset, it has reached pending.
	offset  int64
	pending time.Time
}

// advance is given the position, and the partition's end as read after that time.
func (h *horizon) advance(position, end int64, at time.Time) {
	if position >= h.offset {
		h.reached, h.offset, h.pending = h.pending, end, at
	}
	if position >= end {
		h.reached, h.offset, h.pending = at, end, at
	}
}

// readLogs returns what it could read of the consumer's topics, and an error for the rest.
func (s *session) readLogs(ctx context.Context) (map[place]logExtent, error) {
	admin := kadm.NewClient(s.kafka)
	topics, err := admin.ListTopics(ctx, s.config.Topics...)
	if err != nil {
		return nil, err
	}
	var faults []error
	var present []string
	for _, topic := range topics.Sorted() {
		if topic.Err != nil {
			faults = append(faults, fmt.Errorf("topic %s: %w", topic.Topic, topic.Err))
		} else {
			present = append(present, topic.Topic)
		}
	}
	if present == nil {
		return nil, errors.Join(faults...)
	}

	starts, startErr := admin.ListStartOffsets(ctx, present...)
	stables, stableErr := admin.ListCommittedOffsets(ctx, present...)
	ends, endErr := admin.ListEndOffsets(ctx, present...)
	logs := map[place]logExtent{}
	starts.Each(func(start kadm.ListedOffset) {
		stable, hasStable := stables.Lookup(start.Topic, start.Partition)
		end, hasEnd := ends.Lookup(start.Topic, start.Partition)
		if hasStable && hasEnd && cmp.Or(start.Err, stable.Err, end.Err) == nil {
			logs[place{start.Topic, start.Partition}] = logExtent{
				topicID: uuid.UUID(topics[start.Topic].ID), start: start.Offset, stable: stable.Offset, end: end.Offset,
				last: int(start.Partition) == len(topics[start.Topic].Partitions)-1,
			}
		}
	})
	return logs, errors.Join(append(faults, cmp.Or(startErr, stableErr, endErr, starts.Error(), stables.Error(), ends.Error()))...)
}

func (l logExtent) recreated(p *partition) bool {
	return l.topicID != uuid.Nil && p.topicID != uuid.Nil && l.topicID != p.topicID
}

// refuses says why the partition cannot be read from its position, or returns "".
func (l logExtent) refuses(p *partition, group string) string {
	var cause string
	switch next := p.window.Finished().Offset; {
	case l.recreated(p):
		cause = "the topic was deleted and created again, so its offsets mean other records"
	case next < l.start:
		cause = fmt.Sprintf("Kafka has deleted offsets %d to %d before this group finished them", next, l.start-1)
	case next > l.end:
		cause = fmt.Sprintf("the group is at offset %d, and Kafka has lost everything from %d on", next, l.end)
	default:
		return ""
	}
	return fmt.Sprintf("stopped: %s; to go on, run: outbox-ctl seek --group %s --accept-gap (outbox-ctl republish sends missed events again)", cause, group)
}

// survey reads where the partitions end, which fetches do not tell while the queue is full or the partition is quiet.
func (s *session) survey(ctx context.Context) error {
	partitions, now := s.owned(), time.Now()
	logs, err := s.readLogs(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range partitions {
		log, found := logs[p.place]
		if !found {
			continue
		}
		if p.end = log.stable; p.stopped != "" {
			continue
		}
		if log.recreated(p) {
			s.end(fmt.Errorf("topic %s was deleted and created again", p.topic))
			break
		}
		p.caughtUp.advance(p.window.Finished().Offset, log.stable, now)
	}
	return err
}
