package audit

import (
	"context"
	"fmt"
	"sort"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/pipeline"
)

const (
	// A fetch is bounded before decompression, so its size follows how much the last one grew.
	minFetchBytes, maxFetchBytes = 16 << 10, 1 << 20
	expandedFetchBytes           = 8 << 20

	fetchTimeout = time.Minute
)

type partition struct {
	topic  string
	number int32
}

// stretch is a part of a partition to read. epoch is that of the record before it.
type stretch struct {
	extent
	epoch int32
}

// reading is the state of a partition that is not yet read to its end.
type reading struct {
	end int64
	// began and reached are the times at which the last fetch started and ended.
	began, reached time.Time
	paused         bool
}

// fetch hands each committed record of the stretches to use, in runs of one partition each. Control records are included.
func fetch(ctx context.Context, p *pipeline.Pipeline, stretches map[partition]stretch, use func([][]*kgo.Record) error) error {
	offsets := map[string]map[int32]kgo.Offset{}
	open := map[partition]*reading{}
	for at, s := range stretches {
		if s.start >= s.end {
			continue
		}
		if offsets[at.topic] == nil {
			offsets[at.topic] = map[int32]kgo.Offset{}
		}
		offsets[at.topic][at.number] = kgo.NewOffset().At(s.start).WithEpoch(s.epoch)
		open[at] = &reading{end: s.end}
	}
	if len(open) == 0 {
		return nil
	}
	size := int64(4 * minFetchBytes)
	client, err := p.NewKafka(
		kgo.ConsumePartitions(offsets), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // the last offset of a partition may be one
		kgo.FetchMaxBytes(int32(size)), kgo.FetchMaxPartitionBytes(int32(size)), kgo.FetchMaxWait(50*time.Millisecond),
		kgo.MaxConcurrentFetches(3),
	)
	if err != nil {
		return fmt.Errorf("kafka: %w", err)
	}
	defer client.Close()

	for len(open) > 0 {
		fetches, err := poll(ctx, client)
		if err != nil {
			return err
		}
		var runs [][]*kgo.Record
		var expanded int64
		fetches.EachPartition(func(f kgo.FetchTopicPartition) {
			at := partition{f.Topic, f.Partition}
			r := open[at]
			if r == nil || len(f.Records) == 0 {
				return
			}
			for _, record := range f.Records {
				expanded += int64(len(record.Value))
			}
			if n := sort.Search(len(f.Records), func(i int) bool { return f.Records[i].Offset >= r.end }); n > 0 {
				runs = append(runs, f.Records[:n])
			}
			last := f.Records[len(f.Records)-1]
			if r.began, r.reached = f.Records[0].Timestamp, last.Timestamp; last.Offset+1 >= r.end {
				delete(open, at)
				client.PauseFetchPartitions(at.asMap())
			}
		})
		size = max(minFetchBytes, min(size*expandedFetchBytes/max(expanded, 1), 2*size, maxFetchBytes))
		client.UpdateFetchMaxBytes(int32(size), int32(size))
		keepAbreast(client, open)
		if err := use(runs); err != nil {
			return err
		}
	}
	return nil
}

func poll(ctx context.Context, client *kgo.Client) (kgo.Fetches, error) {
	waiting, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	fetches := client.PollFetches(waiting)
	switch errs := fetches.Errors(); {
	case len(errs) == 0:
		return fetches, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case waiting.Err() != nil:
		return nil, fmt.Errorf("kafka gave no record for %s: a broker is down, or a transaction on an audited topic is still open", fetchTimeout)
	default:
		return nil, fmt.Errorf("read partition %d of topic %s: %w", errs[0].Partition, errs[0].Topic, errs[0].Err)
	}
}

// keepAbreast pauses the partitions that are more than one fetch ahead in time. Rows are spread over all partitions,
// so one that ran ahead would break the set of verified seqs into a run for each of its records.
func keepAbreast(client *kgo.Client, open map[partition]*reading) {
	var slowest *reading
	for _, r := range open {
		if slowest == nil || r.reached.Before(slowest.reached) {
			slowest = r
		}
	}
	for at, r := range open {
		ahead := r != slowest && r.began.After(slowest.reached)
		if ahead && !r.paused {
			client.PauseFetchPartitions(at.asMap())
		} else if !ahead && r.paused {
			client.ResumeFetchPartitions(at.asMap())
		}
		r.paused = ahead
	}
}

func (p partition) asMap() map[string][]int32 { return map[string][]int32{p.topic: {p.number}} }
