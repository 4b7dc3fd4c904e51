package deadletter

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/record"
	"github.com/outbox/outbox/internal/topics"
)

// Topic is a dead-letter topic with Spring Kafka's headers, whoever wrote it.
type Topic struct {
	Name string
	// Group, if set, leaves out other groups' records.
	Group    string
	Pipeline *pipeline.Pipeline
}

// ReceiptTopic notes which dead letters have been replayed. Nothing can be taken out of a topic,
// and without that note a repeated replay would send everything twice.
func (t Topic) ReceiptTopic() string { return t.Name + ".replayed" }

// origin names the record that failed. Two groups, or one that crashed, can dead-letter it twice;
// a replayed record that fails again is a new one. The time tells a re-created topic's offsets apart.
func origin(d record.DeadLetter) string {
	o := d.Original
	return fmt.Sprintf("%s/%d/%d/%d", o.Topic, o.Partition, o.Offset, o.Timestamp.UnixMilli())
}

func letterOf(d record.DeadLetter, r *kgo.Record) Letter {
	o := d.Original
	e, _ := record.Format{}.Parse(o) // it need not be an event that we can read
	return Letter{
		ID: cmp.Or(e.ID, fmt.Sprintf("%s/%d/%d", o.Topic, o.Partition, o.Offset)), State: Dead,
		Type: e.Type, AggregateType: e.AggregateType, AggregateID: o.Key, Reason: d.Class, Error: d.Message, At: r.Timestamp,
		Topic: o.Topic, Partition: o.Partition, Offset: o.Offset,
	}
}

// each calls visit for the topic's matching dead letters, and counts the records that are none.
func (t Topic) each(ctx context.Context, s Selection, visit func(Letter, record.DeadLetter) error) (unreadable int64, err error) {
	ranges, err := topics.Retained(ctx, t.Pipeline, t.Name)
	if err != nil {
		return 0, err
	}
	if len(ranges) == 0 {
		return 0, fmt.Errorf("there is no topic %s; Spring's default is <topic>-dlt, and <topic>.DLT before version 3.3", t.Name)
	}
	err = topics.Read(ctx, t.Pipeline, ranges, func(r *kgo.Record) error {
		d, parseErr := record.ParseDeadLetter(r)
		if parseErr != nil {
			unreadable++
		} else if l := letterOf(d, r); s.matches(l) && (t.Group == "" || t.Group == d.Group) {
			return visit(l, d)
		}
		return nil
	})
	return unreadable, err
}

// Show returns the first matching dead letters, with their records.
func (t Topic) Show(ctx context.Context, s Selection, limit int) (Page, error) {
	page := Page{Letters: []Detail{}}
	_, err := t.each(ctx, s, func(l Letter, d record.DeadLetter) error {
		if page.Matched++; page.Matched <= limit {
			page.Letters = append(page.Letters, Detail{Letter: l, Stack: d.Stack, Headers: headersOf(d.Original), Value: d.Original.Value})
		}
		return nil
	})
	return page, err
}

// receipts returns the origins of the dead letters that have been replayed.
func (t Topic) receipts(ctx context.Context) (map[string]bool, error) {
	ranges, err := topics.Retained(ctx, t.Pipeline, t.ReceiptTopic())
	if err != nil {
		return nil, err
	}
	origins := map[string]bool{}
	err = topics.Read(ctx, t.Pipeline, ranges, func(r *kgo.Record) error {
		origins[string(r.Key)] = true
		return nil
	})
	return origins, err
}

// Found is a topic's dead letters as they were at one moment, each failed record counted once.
type Found struct {
	Listing
	// Sources are the topics that they came from.
	Sources []string `json:"sources"`
	// ReplayedBefore and Unreadable count what the listing leaves out.
	ReplayedBefore int64 `json:"replayed_before"`
	Unreadable     int64 `json:"unreadable"`
	// Incomplete counts those in it that only point at their event, and cannot be replayed.
	Incomplete int64 `json:"incomplete"`

	topic     Topic
	selection Selection
	unsent    map[string]bool // by origin
	largest   int
}

// Pick finds the dead letters that match. Unless again is set, it leaves out those with a receipt.
func (t Topic) Pick(ctx context.Context, s Selection, again bool) (*Found, error) {
	var replayed map[string]bool
	var err error
	if !again {
		if replayed, err = t.receipts(ctx); err != nil {
			return nil, err
		}
	}

	f := &Found{Listing: newListing(), Sources: []string{}, topic: t, selection: s, unsent: map[string]bool{}}
	f.Unreadable, err = t.each(ctx, s, func(l Letter, d record.DeadLetter) error {
		switch from := origin(d); {
		case replayed[from]:
			f.ReplayedBefore++
		case d.Omitted:
			f.add(l)
			f.Incomplete++
		case !f.unsent[from]:
			f.add(l)
			f.unsent[from], f.largest = true, max(f.largest, record.BatchSize(d.Replay()))
			if !slices.Contains(f.Sources, l.Topic) {
				f.Sources = append(f.Sources, l.Topic)
			}
		}
		return nil
	})
	f.sort()
	slices.Sort(f.Sources)
	return f, err
}
