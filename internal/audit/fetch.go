package audit

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/topics"
)

const (
	// A fetch is bounded before decompression, so its size follows how much the last one grew.
	minFetchBytes, firstFetchBytes, maxFetchBytes = 16 << 10, 64 << 10, 1 << 20
	expandedFetchBytes                            = 8 << 20

	fetchTimeout = time.Minute
)

// fetch hands the committed records of the ranges to use, in runs of one partition each and in bounded memory.
// epochs are those of the records before the ranges, where they are known.
func fetch(ctx context.Context, p *pipeline.Pipeline, ranges topics.Ranges, epochs map[topics.Partition]int32, use func([][]*kgo.Record) error) error {
	if ranges = ranges.Filled(); len(ranges) == 0 {
		return nil
	}
	reader, err := topics.NewReader(p, ranges, ranges.Starts(epochs),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()), // a record that goes unread must not go unnoticed
		kgo.FetchMaxBytes(firstFetchBytes), kgo.FetchMaxPartitionBytes(firstFetchBytes), kgo.MaxConcurrentFetches(3))
	if err != nil {
		return fmt.Errorf("kafka: %w", err)
	}
	defer reader.Close()

	size, field := int64(firstFetchBytes), newField(ranges)
	for !reader.Done() {
		waiting, cancel := context.WithTimeout(ctx, fetchTimeout)
		runs, err := reader.Poll(waiting)
		cancel()
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			return fmt.Errorf("kafka gave no record for %s: a broker is down, or a transaction on an audited topic is still open", fetchTimeout)
		} else if err != nil {
			return fmt.Errorf("read from Kafka: %w", err)
		}
		size = nextFetchSize(size, runs)
		reader.UpdateFetchMaxBytes(int32(size), int32(size))
		field.keepAbreast(reader, runs)
		if err := use(runs); err != nil {
			return err
		}
	}
	return nil
}

func nextFetchSize(size int64, runs [][]*kgo.Record) int64 {
	expanded := int64(1)
	for _, run := range runs {
		for _, r := range run {
			expanded += int64(len(r.Value))
		}
	}
	return max(minFetchBytes, min(size*expandedFetchBytes/expanded, 2*size, maxFetchBytes))
}

// field is the partitions that are not yet read to their ends.
type field map[topics.Partition]*runner

type runner struct {
	// began and reached are the times of the first and last record of its last fetch.
	began, reached time.Time
	paused         bool
}

func newField(ranges topics.Ranges) field {
	f := field{}
	for partition := range ranges {
		f[partition] = &runner{}
	}
	return f
}

// pacer is a topics.Reader.
type pacer interface {
	Reading(topics.Partition) bool
	Pause(topics.Partition)
	Resume(topics.Partition)
}

// keepAbreast pauses the partitions that are more than one fetch ahead in time. Rows are spread over all partitions,
// so one that ran ahead would break the set of verified seqs into a run for each of its records.
func (f field) keepAbreast(reader pacer, runs [][]*kgo.Record) {
	for _, run := range runs {
		r := f[topics.Of(run[0])]
		r.began, r.reached = run[0].Timestamp, run[len(run)-1].Timestamp
	}
	var slowest *runner
	for partition, r := range f {
		if !reader.Reading(partition) {
			delete(f, partition)
		} else if slowest == nil || r.reached.Before(slowest.reached) {
			slowest = r
		}
	}
	for partition, r := range f {
		ahead := r != slowest && r.began.After(slowest.reached)
		if ahead && !r.paused {
			reader.Pause(partition)
		} else if !ahead && r.paused {
			reader.Resume(partition)
		}
		r.paused = ahead
	}
}
