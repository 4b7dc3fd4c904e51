package audit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/record"
	"github.com/outbox/outbox/internal/topics"
)

// namedOrphans is how many orphans are listed one by one.
const namedOrphans = 10_000

// Orphans are records in Kafka that have no row, though prune cannot have deleted it yet. A restore or a failover
// has lost their transactions, or somebody else writes to the topic.
type Orphans struct {
	Count   int64    `json:"count"`
	Records []Orphan `json:"records"`
}

// Orphan is one such record.
type Orphan struct {
	ID        string    `json:"id"`
	Topic     string    `json:"topic"`
	Partition int32     `json:"partition"`
	Offset    int64     `json:"offset"`
	Key       string    `json:"key"`
	SentAt    time.Time `json:"sent_at"`
}

// Orphans verifies, and then reads again the parts of Kafka in which audits have met records without a row.
func (a *Auditor) Orphans(ctx context.Context) (Orphans, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	found := Orphans{Records: []Orphan{}}
	report, err := a.verify(ctx, Options{})
	if err != nil {
		return found, err
	}
	t := report.Table
	since := report.CheckedAt.Add(-time.Duration(t.Spec.Database.Retention))
	ranges, err := a.strayRanges(ctx, since)
	if err != nil {
		return found, err
	}
	m, err := newMatcher(ctx, t)
	if err != nil {
		return found, err
	}
	err = fetch(ctx, a.pipeline, ranges, nil, func(runs [][]*kgo.Record) error {
		for _, run := range runs {
			rowless, err := m.rowless(ctx, run)
			if err != nil {
				return err
			}
			for _, r := range run {
				if id := idOf(r); rowless[id] && insertedAt(r).After(since) {
					delete(rowless, id) // copies mostly stand close together
					found.add(id, r)
				}
			}
		}
		return nil
	})
	slices.SortStableFunc(found.Records, func(a, b Orphan) int { return a.SentAt.Compare(b.SentAt) })
	return found, err
}

func (a *Auditor) strayRanges(ctx context.Context, since time.Time) (topics.Ranges, error) {
	marks := a.memory.checkpoint.topics
	existing, err := survey(ctx, a.pipeline, slices.Collect(maps.Keys(marks)))
	if err != nil {
		return nil, fmt.Errorf("kafka: %w", err)
	}
	ranges := topics.Ranges{}
	for name, t := range existing {
		for number, m := range marks[name].Partitions {
			if has := t.partitions[number]; m.LastStray.At.After(since) {
				ranges[topics.Partition{Topic: name, Number: number}] = topics.Range{
					Start: max(has.Start, m.FirstStray.Offset), End: min(has.End, m.LastStray.Offset+1),
				}
			}
		}
	}
	return ranges, nil
}

func (o *Orphans) add(id string, r *kgo.Record) {
	if o.Count++; len(o.Records) < namedOrphans {
		o.Records = append(o.Records, Orphan{id, r.Topic, r.Partition, r.Offset, record.Excerpt(string(r.Key), 200), r.Timestamp.UTC()})
	}
}

func insertedAt(r *kgo.Record) time.Time {
	if t, err := time.Parse(time.RFC3339, string(record.Header(r, record.HeaderInsertedAt))); err == nil {
		return t
	}
	return r.Timestamp
}
