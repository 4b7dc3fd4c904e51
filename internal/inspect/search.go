package inspect

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/claims"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/record"
	"github.com/outbox/outbox/internal/topics"
)

// search looks for a record by its id, for which Kafka has no index.
type search struct {
	pipeline *pipeline.Pipeline
	// id is in the form of a claim, which ignores the case of a UUID.
	id       uuid.UUID
	limit    int64
	progress func(int)

	found *Event
	read  int64
}

// run looks where the record should be, which the key and the time tell, and only then everywhere else.
func (s *search) run(ctx context.Context, id string, row *Row) error {
	names, _ := topicsOf(s.pipeline.Spec, nil)
	written := timeOf(id)
	if row != nil {
		names = []string{row.Topic}
		if row.CreatedAt != nil {
			written = *row.CreatedAt
		}
	}
	rest, err := topics.Retained(ctx, s.pipeline, names...)
	if err != nil {
		return err
	}
	if !written.IsZero() && len(rest) > 0 {
		// The margin is for the clocks. If they differ by more, the search only takes longer.
		likely, err := topics.Since(ctx, s.pipeline, written.Add(-2*time.Second), names...)
		if err != nil {
			return err
		}
		if row != nil {
			home := kgo.StickyKeyPartitioner(nil).ForTopic(row.Topic).Partition(&kgo.Record{Key: []byte(row.AggregateID)}, len(rest))
			maps.DeleteFunc(likely, func(p topics.Partition, _ topics.Range) bool { return int(p.Number) != home })
		}
		if err := s.scan(ctx, likely); err != nil || s.found != nil {
			return err
		}
		for partition, r := range likely {
			rest[partition] = topics.Range{Start: rest[partition].Start, End: r.Start}
		}
	}
	cut := keepNewest(rest, s.limit-s.read)
	if err := s.scan(ctx, rest); err != nil || s.found != nil || !cut {
		return err
	}
	return s.gaveUp()
}

func (s *search) scan(ctx context.Context, ranges topics.Ranges) error {
	const progressEvery = 1000
	return topics.Read(ctx, s.pipeline, ranges, func(r *kgo.Record) error {
		if s.read >= s.limit {
			return s.gaveUp()
		}
		if s.read++; s.read%progressEvery == 0 {
			s.progress(progressEvery)
		}
		if envelope, _ := (record.Format{}).Parse(r); claims.ID(envelope.ID, "") == s.id {
			s.found = new(eventOf(r))
			return topics.ErrStop
		}
		return nil
	})
}

func (s *search) gaveUp() error {
	return fmt.Errorf("the search of Kafka ended after %d records; raise --limit to read more", s.read)
}

// keepNewest shortens the ranges alike until they hold about limit offsets, and reports whether it had to.
func keepNewest(ranges topics.Ranges, limit int64) bool {
	var total int64
	for _, r := range ranges {
		total += r.Len()
	}
	if total <= limit {
		return false
	}
	for partition, r := range ranges {
		ranges[partition] = topics.Range{Start: r.End - int64(float64(r.Len())*float64(limit)/float64(total)), End: r.End}
	}
	return true
}

// timeOf returns the time in a version 7 UUID, or zero.
func timeOf(id string) time.Time {
	parsed, err := uuid.Parse(id)
	if err != nil || parsed.Version() != 7 {
		return time.Time{}
	}
	return time.Unix(parsed.Time().UnixTime())
}
