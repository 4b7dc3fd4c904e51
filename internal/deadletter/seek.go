package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/outbox/outbox/internal/topics"
)

// Destination is a kind of place in a partition.
type Destination int

// The destinations.
const (
	// PastGap moves only the partitions whose position Kafka no longer has, to the first record that it does.
	PastGap Destination = iota
	ToStart
	ToEnd
	ToTime
	ToOffset
)

// Target says where a group is to go.
type Target struct {
	Topics []string
	// Partitions is empty for all.
	Partitions  []int32
	Destination Destination
	Time        time.Time
	Offset      int64
}

// noPosition is the offset of a group that has never read the partition.
const noPosition = -1

// Move is one partition's change of position.
type Move struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// From is -1 where the group has no position.
	From int64 `json:"from"`
	To   int64 `json:"to"`
	// Lost counts offsets that Kafka deleted before the group read them, and Skipped those that it
	// still has and the group will not read. Reread counts those that the group reads again.
	Lost    int64 `json:"lost"`
	Skipped int64 `json:"skipped"`
	Reread  int64 `json:"reread"`
	// Replaced says that From belongs to a log that is gone: the topic was re-created or cut short.
	Replaced bool `json:"replaced"`
}

// Store is where a group keeps its positions.
type Store string

// A dedupe consumer goes by its database, and any other by the offsets committed to Kafka.
const (
	InDatabase Store = "database"
	InKafka    Store = "kafka"
)

// Seek is a planned change of a group's positions.
type Seek struct {
	Store Store  `json:"store"`
	Moves []Move `json:"moves"`

	group Group
	admin *kadm.Client
}

// partitionLog is what Kafka has of a partition.
type partitionLog struct {
	topic      string
	partition  int32
	topicID    [16]byte
	start, end int64
	atTime     int64 // the first offset at or after the target's time, or end
}

// PlanSeek works out the moves and changes nothing. g.DB may be nil.
func (g Group) PlanSeek(ctx context.Context, admin *kadm.Client, target Target) (*Seek, error) {
	store, positions, err := g.positions(ctx, admin)
	if err != nil {
		return nil, err
	}
	logs, err := readLogs(ctx, admin, target)
	if err != nil {
		return nil, err
	}
	seek := &Seek{Store: store, Moves: []Move{}, group: g, admin: admin}
	for _, log := range logs {
		position := Position{NextOffset: noPosition}
		if i := slices.IndexFunc(positions, func(p Position) bool { return p.Topic == log.topic && p.Partition == log.partition }); i >= 0 {
			position = positions[i]
		}
		move, err := target.move(position, log)
		if err != nil {
			return nil, err
		}
		if move.From != move.To || move.Replaced {
			seek.Moves = append(seek.Moves, move)
		}
	}
	return seek, nil
}

func (t Target) move(p Position, log partitionLog) (Move, error) {
	m := Move{Topic: log.topic, Partition: log.partition, From: p.NextOffset}
	m.Replaced = m.From > log.end || p.TopicID != [16]byte{} && p.TopicID != log.topicID
	known := m.From != noPosition && !m.Replaced
	if known {
		m.Lost = max(0, log.start-m.From)
	}

	switch t.Destination {
	case PastGap:
		if m.To = m.From; m.Replaced || m.Lost > 0 {
			m.To = log.start
		}
	case ToStart:
		m.To = log.start
	case ToEnd:
		m.To = log.end
	case ToTime:
		m.To = log.atTime
	case ToOffset:
		if m.To = t.Offset; m.To < log.start || m.To > log.end {
			return m, fmt.Errorf("offset %d is outside partition %d of %s, which goes from %d to %d",
				m.To, log.partition, log.topic, log.start, log.end)
		}
	}

	unread := log.start
	if known {
		unread = max(unread, m.From)
		m.Reread = max(0, m.From-m.To)
	}
	m.Skipped = max(0, m.To-unread)
	return m, nil
}

func (g Group) positions(ctx context.Context, admin *kadm.Client) (Store, []Position, error) {
	if g.DB != nil {
		if summary, err := g.Summary(ctx); err != nil || len(summary.Positions) > 0 {
			return InDatabase, summary.Positions, err
		}
	}
	committed, err := admin.FetchOffsets(ctx, g.Name)
	if err = cmp.Or(err, committed.Error()); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return "", nil, fmt.Errorf("read the offsets of group %s: %w", g.Name, err)
	}
	var positions []Position
	committed.Each(func(o kadm.OffsetResponse) {
		positions = append(positions, Position{Topic: o.Topic, Partition: o.Partition, NextOffset: o.At})
	})
	return InKafka, positions, nil
}

func readLogs(ctx context.Context, admin *kadm.Client, target Target) ([]partitionLog, error) {
	details, err := admin.ListTopics(ctx, target.Topics...)
	if err != nil {
		return nil, fmt.Errorf("reach Kafka: %w", err)
	}
	for _, topic := range details.Sorted() {
		if topic.Err != nil {
			return nil, fmt.Errorf("topic %s: %w", topic.Topic, topic.Err)
		}
		for _, partition := range target.Partitions {
			if _, ok := topic.Partitions[partition]; !ok {
				return nil, fmt.Errorf("topic %s has no partition %d: it has 0 to %d", topic.Topic, partition, len(topic.Partitions)-1)
			}
		}
	}

	starts, startErr := topics.List(ctx, admin.ListStartOffsets, target.Topics...)
	ends, endErr := topics.List(ctx, admin.ListEndOffsets, target.Topics...)
	var atTime kadm.ListedOffsets
	if target.Destination == ToTime {
		atTime, err = topics.List(ctx, topics.FirstSince(admin, target.Time), target.Topics...)
	}
	if err := cmp.Or(startErr, endErr, err, starts.Error(), ends.Error(), atTime.Error()); err != nil {
		return nil, fmt.Errorf("list the topics' offsets: %w", err)
	}

	var logs []partitionLog
	for _, topic := range details.Sorted() {
		for _, p := range topic.Partitions.Sorted() {
			if len(target.Partitions) == 0 || slices.Contains(target.Partitions, p.Partition) {
				of := func(offsets kadm.ListedOffsets) int64 { return offsets[p.Topic][p.Partition].Offset }
				logs = append(logs, partitionLog{p.Topic, p.Partition, topic.ID, of(starts), of(ends), of(atTime)})
			}
		}
	}
	return logs, nil
}

// Apply makes the moves. A dedupe consumer may be running, and follows within seconds.
func (s *Seek) Apply(ctx context.Context) error {
	if s.Store == InKafka {
		return s.commit(ctx)
	}
	var batch pgx.Batch // one transaction
	for _, m := range s.Moves {
		batch.Queue(`select dedupe.seek($1, $2, $3, $4)`, s.group.Name, m.Topic, m.Partition, m.To)
	}
	return s.group.failed(s.group.DB.SendBatch(ctx, &batch).Close())
}

func (s *Seek) commit(ctx context.Context) error {
	var offsets kadm.Offsets
	for _, m := range s.Moves {
		offsets.AddOffset(m.Topic, m.Partition, m.To, -1)
	}
	committed, err := s.admin.CommitOffsets(ctx, s.group.Name, offsets)
	switch err = cmp.Or(err, committed.Error()); {
	case errors.Is(err, kerr.UnknownMemberID):
		return fmt.Errorf("group %s is running, and Kafka moves only a stopped group: stop its consumers, "+
			"or, if it uses dedupe, give its database in the file", s.group.Name)
	case err != nil:
		return fmt.Errorf("commit the offsets of group %s: %w", s.group.Name, err)
	}
	return nil
}
