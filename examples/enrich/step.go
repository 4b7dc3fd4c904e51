package main

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"
)

// maxRecordBytes leaves room for what the step adds to the largest event.
const maxRecordBytes = 2 << 20

func runStep(ctx context.Context, pool *pgxpool.Pool, brokers []string) error {
	session, err := kgo.NewGroupTransactSession(
		kgo.SeedBrokers(brokers...),
		kgo.ConsumerGroup(*name+"-step"),
		kgo.ConsumeTopics(*name+"-events"),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.DefaultProduceTopic(*name+"-enriched"),
		kgo.ProducerBatchMaxBytes(maxRecordBytes),
		// A restart under the same id aborts what the last run left open. Until then, readers wait behind it.
		kgo.TransactionalID(*name+"-step-"+*instance),
	)
	if err != nil {
		return err
	}
	defer session.Close()

	for {
		fetches := session.PollRecords(ctx, 500)
		if ctx.Err() != nil {
			return nil
		}
		if err := fetches.Err(); err != nil {
			return err
		}
		if err := forward(context.WithoutCancel(ctx), session, pool, fetches.Records()); err != nil {
			return err // Nothing is skipped: the next run starts from the last commit.
		}
	}
}

// forward commits the new records and the offsets of the old ones in one Kafka transaction.
func forward(ctx context.Context, session *kgo.GroupTransactSession, pool *pgxpool.Pool, records []*kgo.Record) error {
	if err := session.Begin(); err != nil {
		return err
	}
	var sends kgo.FirstErrPromise
	var err error
	for _, in := range records {
		var value []byte
		if value, err = addRegion(ctx, pool, in.Value); err != nil {
			break
		}
		// The key keeps the aggregate's order. The headers keep the event's id: the relay can send an event
		// twice, which no Kafka transaction sees, and only that id lets the report drop the copy.
		session.Produce(ctx, &kgo.Record{Key: in.Key, Headers: in.Headers, Value: value}, sends.Promise())
	}
	err = errors.Join(err, session.Client().Flush(ctx), sends.Err())

	// After a rebalance End aborts by itself, and the records are read again.
	_, endErr := session.End(ctx, kgo.TransactionEndTry(err == nil))
	return errors.Join(err, endErr)
}

func addRegion(ctx context.Context, pool *pgxpool.Pool, payload []byte) ([]byte, error) {
	var s sale
	if json.Unmarshal(payload, &s) != nil {
		return payload, nil //nolint:nilerr // The report makes a dead letter of it, where here it would stop the stream.
	}
	err := pool.QueryRow(ctx, `select coalesce((select region from customers where id = $1), 'unknown')`, s.Customer).Scan(&s.Region)
	if err != nil {
		return nil, err
	}
	return json.Marshal(s)
}
