// Package canary sends an event down a pipeline's real path, on a route that no consumer reads.
package canary

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/record"
	"github.com/outbox/outbox/internal/spec"
	"github.com/outbox/outbox/internal/topics"
)

// Trip is a canary's way from the table to Kafka.
type Trip struct {
	ID        string
	Topic     string
	Partition int32
	Offset    int64
	// Took is the time from the INSERT until the record was read back.
	Took time.Duration
}

// RoundTrip inserts a canary, waits until it can be read from Kafka, and deletes its row. It needs our own table.
// If the context ends first, the row stays, and the Trip has only its ID and Topic.
func RoundTrip(ctx context.Context, p *pipeline.Pipeline) (Trip, error) {
	trip := Trip{Topic: p.Spec.PingTopic()}
	reader, err := readFromNow(ctx, p)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return trip, fmt.Errorf("topic %s does not exist; run: outbox-ctl apply", trip.Topic)
	}
	if err != nil {
		return trip, fmt.Errorf("read topic %s: %w", trip.Topic, err)
	}
	defer reader.Close()

	sent := time.Now()
	err = p.DB.QueryRow(ctx, "insert into "+p.Events()+` (aggregate_type, aggregate_id, event_type, payload)
		values ($1, 'ping', 'Ping', '{}') returning id::text`, spec.PingRoute).Scan(&trip.ID)
	if err != nil {
		return trip, fmt.Errorf("insert a canary: %w", err)
	}
	arrived, err := find(ctx, reader, trip.ID)
	if err != nil {
		return trip, fmt.Errorf("wait for canary %s on topic %s: %w", trip.ID, trip.Topic, err)
	}
	trip.Partition, trip.Offset, trip.Took = arrived.Partition, arrived.Offset, time.Since(sent)
	if _, err := p.DB.Exec(ctx, "delete from "+p.Events()+" where id = $1", trip.ID); err != nil {
		return trip, fmt.Errorf("delete the canary's row: %w", err)
	}
	return trip, nil
}

// readFromNow fixes the offsets before it returns: a client that looked for the end by itself might do so too late.
func readFromNow(ctx context.Context, p *pipeline.Pipeline) (*kgo.Client, error) {
	ends, err := topics.List(ctx, p.Admin.ListEndOffsets, p.Spec.PingTopic())
	if err := errors.Join(err, ends.Error()); err != nil {
		return nil, err
	}
	return p.NewKafka(kgo.ConsumePartitions(ends.KOffsets()), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
}

func find(ctx context.Context, reader *kgo.Client, id string) (*kgo.Record, error) {
	for {
		fetches := reader.PollFetches(ctx)
		for r := range fetches.RecordsAll() {
			if envelope, _ := (record.Format{}).Parse(r); envelope.ID == id {
				return r, nil
			}
		}
		if err := fetches.Err(); err != nil {
			return nil, err
		}
	}
}
