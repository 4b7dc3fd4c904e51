// Package inspect looks at single events: those that pass by now, and the path of one.
package inspect

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/record"
	"github.com/outbox/outbox/internal/spec"
	"github.com/outbox/outbox/internal/topics"
)

// Event is an event as Kafka holds it.
type Event struct {
	Location
	ID            string `json:"id"`
	AggregateType string `json:"aggregate_type"`
	AggregateID   string `json:"aggregate_id"`
	Type          string `json:"type"`
	// Payload is set if the payload is JSON, and PayloadBytes otherwise.
	Payload      json.RawMessage `json:"payload,omitempty"`
	PayloadBytes []byte          `json:"payload_base64,omitempty"`
}

// Location is where and when a record was written.
type Location struct {
	Topic     string    `json:"topic"`
	Partition int32     `json:"partition"`
	Offset    int64     `json:"offset"`
	SentAt    time.Time `json:"sent_at"`
}

// eventOf takes what can be read, since a record that is no event of ours is worth seeing too.
func eventOf(r *kgo.Record) Event {
	envelope, _ := record.Format{}.Parse(r)
	e := Event{
		Location: Location{r.Topic, r.Partition, r.Offset, r.Timestamp.UTC()},
		ID:       envelope.ID, AggregateType: envelope.AggregateType, AggregateID: envelope.AggregateID, Type: envelope.Type,
	}
	if utf8.Valid(r.Value) && json.Valid(r.Value) {
		e.Payload = r.Value
	} else {
		e.PayloadBytes = r.Value
	}
	return e
}

// Filter selects events. An event must match one value of each list that is not empty.
type Filter struct{ Routes, Types, Keys []string }

func (f Filter) matches(e Event) bool {
	among := func(list []string, value string) bool { return len(list) == 0 || slices.Contains(list, value) }
	// Where records do not state their aggregate type, the topic has already chosen the route.
	return (e.AggregateType == "" || among(f.Routes, e.AggregateType)) && among(f.Types, e.Type) && among(f.Keys, e.AggregateID)
}

// topicsOf returns the topics of the routes. With none, or in a consuming team's file, it returns all but the canary's.
func topicsOf(s *spec.Pipeline, routes []string) ([]string, error) {
	names := map[string]bool{}
	if len(routes) == 0 || s.Database == nil {
		for _, route := range s.Routes {
			names[route.Topic] = route.Topic != s.PingTopic()
		}
		for _, consumer := range s.Consumers {
			for _, topic := range consumer.Topics {
				names[topic] = true
			}
		}
		maps.DeleteFunc(names, func(_ string, wanted bool) bool { return !wanted })
		return slices.Sorted(maps.Keys(names)), nil
	}
	for _, route := range routes {
		if _, known := s.Routes[route]; !known && s.OwnsTable() {
			return nil, spec.Invalid("%s has no route %q; it has: %s", s.Name, route, strings.Join(slices.Sorted(maps.Keys(s.Routes)), ", "))
		}
		names[s.TopicFor(route)] = true
	}
	return slices.Sorted(maps.Keys(names)), nil
}

// Tail is a reader of a pipeline's topics that belongs to no consumer group.
type Tail struct {
	// Topics are those that it reads.
	Topics []string
	filter Filter
	client *kgo.Client
}

// connectTimeout bounds the wait for a cluster that is down.
const connectTimeout = 8 * time.Second

// OpenTail fixes where reading starts: at since, or if that is zero at the present ends. The caller closes it.
func OpenTail(ctx context.Context, p *pipeline.Pipeline, filter Filter, since time.Time) (*Tail, error) {
	names, err := topicsOf(p.Spec, filter.Routes)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	ranges, err := topics.Since(ctx, p, since, names...)
	if err != nil {
		return nil, err
	}
	existing := map[string]bool{}
	for partition, r := range ranges {
		if existing[partition.Topic] = true; since.IsZero() {
			ranges[partition] = topics.Range{Start: r.End, End: r.End}
		}
	}
	if len(existing) == 0 {
		return nil, fmt.Errorf("none of the topics of %s exists; run: outbox-ctl apply", p.Spec.Name)
	}
	client, err := p.NewKafka(ranges.Starts(nil), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxBytes(8<<20))
	return &Tail{Topics: slices.Sorted(maps.Keys(existing)), filter: filter, client: client}, err
}

// Next waits for records and returns the events that match, which may be none.
func (t *Tail) Next(ctx context.Context) ([]Event, error) {
	fetches := t.client.PollFetches(ctx)
	if err := fetches.Err(); err != nil {
		return nil, fmt.Errorf("read from Kafka: %w", err)
	}
	var events []Event
	for r := range fetches.RecordsAll() {
		if e := eventOf(r); t.filter.matches(e) {
			events = append(events, e)
		}
	}
	return events, nil
}

// Close releases the reader.
func (t *Tail) Close() { t.client.Close() }
