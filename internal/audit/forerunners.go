package audit

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/cursor"
	"github.com/outbox/outbox/internal/topics"
)

// Forerun returns those of the rows whose record was in Kafka before the row was in the table, so that audits passed it
// as a stray. A handler that runs again after a restore emits such rows. It reads much of Kafka again.
func (r Report) Forerun(ctx context.Context, rows cursor.Set, onRead func(int)) (cursor.Set, error) {
	t := r.Table
	if len(r.straysFrom) == 0 {
		return cursor.Set{}, nil
	}
	names := map[string]bool{}
	for at := range r.straysFrom {
		names[at.Topic] = true
	}
	existing, err := survey(ctx, t.Pipeline, slices.Collect(maps.Keys(names)))
	if err != nil {
		return cursor.Set{}, fmt.Errorf("kafka: %w", err)
	}
	ranges := topics.Ranges{}
	for at, from := range r.straysFrom {
		has := existing[at.Topic].partitions[at.Number]
		ranges[at] = topics.Range{Start: max(has.Start, from), End: has.End}
	}
	m, err := newMatcher(ctx, t)
	if err != nil {
		return cursor.Set{}, err
	}
	var forerun cursor.Set
	err = fetch(ctx, t.Pipeline, ranges, nil, func(runs [][]*kgo.Record) error {
		found, _, err := m.match(ctx, runs)
		forerun = forerun.Union(found.Intersect(rows))
		for _, run := range runs {
			if onRead != nil {
				onRead(len(run))
			}
		}
		return err
	})
	if err != nil {
		return cursor.Set{}, err
	}
	return forerun, t.Check(ctx)
}

func (c *checkpoint) straysFrom() map[topics.Partition]int64 {
	from := map[topics.Partition]int64{}
	for name, topic := range c.topics {
		for number, m := range topic.Partitions {
			if m.StraysFrom != nil {
				from[topics.Partition{Topic: name, Number: number}] = *m.StraysFrom
			}
		}
	}
	return from
}
