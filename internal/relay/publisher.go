// Package relay publishes outbox rows from Go: continuously as the polling relay, and once for a backfill or republish.
//
// Everything rests on one rule: a publisher writes an event only after the earlier events of its aggregate are in
// Kafka. Any number of publishers that keep it, a former leader and Debezium among them, can only add duplicates.
package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/cursor"
	"github.com/outbox/outbox/internal/record"
)

const (
	// A batch ends at whichever comes first. Three are in memory: being read, waiting, and being sent.
	batchRecords = 5000
	batchBytes   = 4 << 20

	sendTimeout = 30 * time.Second
	// recordFraming is more than a batch's header and the length prefixes of one record.
	recordFraming = 256
)

// batch is rows on their way to Kafka, in seq order.
type batch struct {
	seqs    []int64
	records []*kgo.Record
	bytes   int
	// closed holds gaps that count as dealt with once this batch and all before it are in Kafka.
	closed cursor.Set
}

// outcome is what became of a batch. If it is not complete, done holds the rows that Kafka acknowledged all the same.
type outcome struct {
	done     cursor.Set
	sent     int
	complete bool
}

// publisher sends batches, one after the other. It is of no use after an error.
type publisher struct {
	client *kgo.Client
	limit  int
	// permit, if set, is asked before each batch.
	permit func() error
}

func newPublisher(ctx context.Context, t cursor.Table) (*publisher, error) {
	maxEvent := int(t.Spec.MaxEventSize)
	if t.Spec.OwnsTable() { // the file may be older than the limit that admitted the rows
		err := t.DB.QueryRow(ctx, `select coalesce(max(max_event_bytes), $1) from `+t.Table("pipeline"), maxEvent).Scan(&maxEvent)
		if err != nil {
			return nil, fmt.Errorf("read the size limit: %w", err)
		}
	}
	limit := record.ProducerLimit(maxEvent)
	client, err := t.NewKafka( // idempotent, by default
		kgo.RequiredAcks(kgo.AllISRAcks()),
		// A refused record fails those that are buffered behind it, but not one that is handed over a moment later.
		// So nothing leaves before the whole batch is buffered.
		kgo.ManualFlushing(),
		kgo.MaxBufferedRecords(batchRecords),
		// The default goes on after the broker has lost acknowledged records, which later ones would overtake.
		kgo.StopProducerOnDataLossDetected(),
		kgo.ProducerBatchMaxBytes(int32(limit)),
		kgo.BrokerMaxWriteBytes(int32(max(100<<20, 2*limit))),
		kgo.ProducerBatchCompression(kgo.Lz4Compression()),
		// A new partition leader is found in this time; the default is 5 s.
		kgo.MetadataMinAge(250*time.Millisecond),
	)
	if err != nil {
		return nil, fmt.Errorf("kafka: %w", err)
	}
	return &publisher{client: client, limit: limit}, nil
}

// pump sends what read feeds it, while read goes on to the next batch, and reports each outcome.
func (p *publisher) pump(ctx context.Context, read func(context.Context, *feed) error, report func(outcome)) error {
	defer p.client.Close()
	reading, stop := context.WithCancel(ctx)
	defer stop()

	batches := make(chan batch, 1)
	var readErr error
	go func() {
		defer close(batches)
		readErr = read(reading, &feed{out: batches, limit: p.limit})
	}()

	var sendErr error
	for b := range batches {
		if sendErr != nil {
			continue // the reader is on its way out
		}
		var result outcome
		if result, sendErr = p.send(ctx, b); sendErr != nil {
			stop()
		}
		report(result)
	}
	return cmp.Or(sendErr, readErr)
}

func (p *publisher) send(ctx context.Context, b batch) (outcome, error) {
	if len(b.records) == 0 {
		return outcome{done: b.closed, complete: true}, nil
	}
	flush, cancel := context.WithTimeoutCause(ctx, sendTimeout, fmt.Errorf("kafka acknowledged nothing for %s", sendTimeout))
	defer cancel()
	flush, fail := context.WithCancelCause(flush)
	defer fail(nil)

	var answered sync.WaitGroup
	answered.Add(len(b.records))
	errs := make([]error, len(b.records))
	for i, r := range b.records {
		p.client.Produce(context.Background(), r, func(_ *kgo.Record, err error) {
			if errs[i] = err; err != nil {
				fail(explain(r.Topic, err))
			}
			answered.Done()
		})
	}
	if p.permit != nil {
		if err := p.permit(); err != nil {
			fail(err)
		}
	}
	if flush.Err() != nil || p.client.Flush(flush) != nil {
		p.client.Close() // answers for whatever is left
	}
	answered.Wait()

	var done cursor.Builder
	var sent int
	for i, err := range errs {
		if err == nil {
			done.Add(b.seqs[i])
			sent++
		}
	}
	if sent < len(b.records) {
		return outcome{done: done.Set(), sent: sent}, context.Cause(flush)
	}
	return outcome{done: done.Set().Union(b.closed), sent: sent, complete: true}, context.Cause(flush)
}

func explain(topic string, err error) error {
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition), errors.Is(err, kerr.UnknownTopicID):
		return fmt.Errorf("topic %s is missing or was replaced; run: outbox-ctl recover", topic)
	case errors.Is(err, kerr.MessageTooLarge):
		return fmt.Errorf("topic %s refuses events of the size that the table admits; run: outbox-ctl apply", topic)
	}
	return fmt.Errorf("send to topic %s: %w", topic, err)
}

// feed cuts a stream of rows into batches. Handing one over blocks while Kafka is behind, which in turn stops
// PostgreSQL from sending more rows.
type feed struct {
	out   chan<- batch
	limit int
	batch batch
}

func (f *feed) add(seq int64, r *kgo.Record) error {
	size := recordFraming + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Key) + len(h.Value)
	}
	if size > f.limit { // the client would refuse this record alone, and let the next one overtake it
		f.cut(cursor.Set{})
		return fmt.Errorf("event %s is about %d bytes, and the limit is %d; raise max_event_size and run: outbox-ctl apply",
			record.Header(r, record.HeaderID), size, f.limit)
	}
	b := &f.batch
	b.seqs, b.records, b.bytes = append(b.seqs, seq), append(b.records, r), b.bytes+size
	if len(b.records) == batchRecords || b.bytes >= batchBytes {
		f.cut(cursor.Set{})
	}
	return nil
}

// cut hands the rows so far over, together with gaps that they close.
func (f *feed) cut(closed cursor.Set) {
	if len(f.batch.records) > 0 || closed.Runs() > 0 {
		f.batch.closed = closed
		f.out <- f.batch
		f.batch = batch{}
	}
}
