package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/record"
)

const (
	unpublishedSQL = `select ` + recordColumns + `, seq, failed_at, reason, error, coalesce(stack, '') from (
		select *, ` + bytesBefore + ` as bytes_before from (
			select * from dedupe.parked where ` + ownedSQL + ` and unpublished
			order by seq limit 200) page) sized
		where bytes_before < 512 * 1024 order by seq`
	// A row that has failed again meanwhile is published again.
	publishedSQL = `update dedupe.parked p set unpublished = false from unnest($1::int8[], $2::timestamptz[]) published (seq, failed_at)
		where p.seq = any($1::int8[]) and p.seq = published.seq and p.failed_at = published.failed_at`
)

// letter is a dead letter to publish.
type letter struct {
	record.DeadLetter
	seq      int64
	failedAt time.Time
}

// publish copies a page of dead letters to their topics. The database has them already, so no event waits for this. A crash
// can copy one twice.
func (s *session) publish(ctx context.Context) error {
	group, partitions := s.ownership()
	if len(partitions) == 0 {
		return nil
	}
	rows, _ := s.pool.Query(ctx, unpublishedSQL, ownedArgs(group, partitions)...)
	letters := map[*kgo.Record]letter{}
	records, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (r *kgo.Record, err error) {
		l := letter{DeadLetter: record.DeadLetter{Group: s.config.Group}}
		if l.Original, err = scanRecord(row, &l.seq, &l.failedAt, &l.Class, &l.Message, &l.Stack); err == nil {
			r = l.Record(maxDeadLetterBytes)
			letters[r] = l
		}
		return r, err
	})
	if err != nil || len(records) == 0 {
		return err
	}
	if err := s.createTopics(ctx, records); err != nil {
		return err
	}

	results, refused := s.produce(ctx, records...)
	var seqs []int64
	var failedAts []time.Time
	for _, result := range results {
		l := letters[result.Record]
		if tooLarge(result.Err) {
			result.Err = s.publishAlone(ctx, l.DeadLetter)
		}
		if result.Err != nil {
			refused = fmt.Errorf("publish to %s: %w", result.Record.Topic, result.Err)
		} else {
			seqs, failedAts = append(seqs, l.seq), append(failedAts, l.failedAt)
		}
	}
	var statements pgx.Batch
	byIndex(&statements, func() { statements.Queue(publishedSQL, seqs, failedAts) })
	err = s.pool.SendBatch(ctx, &statements).Close()
	s.publishDue.signal()           // there may be more
	sleep(ctx, 20*time.Millisecond) // so that a stream of them shares requests
	return cmp.Or(refused, err)
}

// produce returns when ctx ends, as the client does not while a request that it has sent is unanswered.
func (s *session) produce(ctx context.Context, records ...*kgo.Record) (kgo.ProduceResults, error) {
	done := make(chan kgo.ProduceResults, 1)
	go func() { done <- s.kafka.ProduceSync(ctx, records...) }()
	select {
	case results := <-done:
		return results, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("publish to %s: %w", records[0].Topic, ctx.Err())
	}
}

func tooLarge(err error) bool {
	return errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge)
}

// publishAlone leaves out more and more until the topic takes the record: the stack and the message, the value, the rest.
// Trying needs no right to read the topic's settings.
func (s *session) publishAlone(ctx context.Context, l record.DeadLetter) (err error) {
	const pointerBytes = 2 << 10
	withoutValue := pointerBytes + len(l.Original.Key)
	for _, h := range l.Original.Headers {
		withoutValue += 16 + len(h.Key) + len(h.Value)
	}
	for _, limit := range []int{maxDeadLetterBytes, withoutValue + len(l.Original.Value), withoutValue, pointerBytes} {
		var results kgo.ProduceResults
		if results, err = s.produce(ctx, l.Record(limit)); err == nil {
			err = results.FirstErr()
		}
		if !tooLarge(err) {
			break
		}
	}
	return err
}

// createTopics makes the dead-letter topics that outbox-ctl apply has not.
func (s *session) createTopics(ctx context.Context, records []*kgo.Record) error {
	admin := kadm.NewClient(s.kafka)
	known := map[string]bool{}
	for _, r := range records {
		if known[r.Topic] {
			continue
		}
		known[r.Topic] = true
		topics, err := admin.ListTopics(ctx, r.Topic)
		if err == nil && errors.Is(topics[r.Topic].Err, kerr.UnknownTopicOrPartition) {
			const brokersDefault = -1
			limit := strconv.Itoa(record.DeadLetterLimit(record.DefaultMaxEventSize))
			_, err = admin.CreateTopic(ctx, 1, brokersDefault, map[string]*string{"max.message.bytes": &limit}, r.Topic)
		}
		if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return fmt.Errorf("find or create topic %s, as outbox-ctl apply would: %w", r.Topic, err)
		}
	}
	return nil
}
