package observe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/deadletter"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/schema"
	"github.com/outbox/outbox/internal/topics"
)

// Group is how far a consumer group has got.
type Group struct {
	// Err is why Members and Places are unknown.
	Err     error
	Members int
	Places  []Place
	// Store is nil where the file names no database for the group, and with a StoreErr.
	Store      *deadletter.Summary
	StoreBytes int64
	StoreErr   error
}

// Place is where a group stands in one partition.
type Place struct {
	Partition topics.Partition
	// Range is what Kafka has of the partition.
	topics.Range
	// Next is the group's position, and Lag the number of offsets from its next event to the end.
	Next, Lag int64
	// Oldest is the timestamp of that event, or zero.
	Oldest time.Time
	// MovedAt and Problem are known only of a group that keeps its positions in its database.
	MovedAt time.Time
	Problem string
}

// Age is how long the group's next event has waited.
func (p Place) Age(now time.Time) time.Duration {
	if p.Oldest.IsZero() {
		return 0
	}
	return now.Sub(p.Oldest)
}

// Lag is the number of records that the group has yet to take.
func (g *Group) Lag() (lag int64) {
	for _, place := range g.Places {
		lag += place.Lag
	}
	return lag
}

const storeSizeQuery = `
select coalesce(sum(pg_total_relation_size(oid)), 0)::bigint from pg_class where relnamespace = $1::text::regnamespace and relkind = 'r'`

// ReadStore fills in what the group keeps in its database, if the file names one.
func (g *Group) ReadStore(ctx context.Context, p *pipeline.Pipeline, name string) {
	db := p.ConsumerDBs[name]
	if db == nil {
		return
	}
	summary, err := deadletter.Group{Name: name, DB: db}.Summary(ctx)
	if err == nil {
		err = db.QueryRow(ctx, storeSizeQuery, schema.DedupeName).Scan(&g.StoreBytes)
	}
	if err != nil {
		g.StoreErr = DatabaseError("the database of group "+name, err)
		return
	}
	g.Store = &summary
}

// ReadPlaces fills in the rest, after ReadStore. retained must cover the group's topics.
func (g *Group) ReadPlaces(ctx context.Context, p *pipeline.Pipeline, name string, retained topics.Ranges) {
	committed, err := p.Admin.FetchOffsets(ctx, name)
	if errors.Is(err, kerr.GroupIDNotFound) {
		err = nil
	}
	if err == nil {
		g.Members, err = countMembers(ctx, p.Admin, name)
	}
	if err == nil {
		g.place(p.Spec.Consumers[name].Topics, retained, committed)
		err = g.dateBacklog(ctx, p)
	}
	if err != nil {
		g.Err = fmt.Errorf("ask Kafka about group %s: %w", name, err)
	}
}

// countMembers asks both ways, since a group answers only to the request of its own protocol.
func countMembers(ctx context.Context, admin *kadm.Client, name string) (int, error) {
	classic, err := admin.DescribeGroups(ctx, name)
	if group := classic[name]; err != nil || group.Err == nil && group.State != "Dead" {
		return len(group.Members), err
	}
	// A broker that does not know the newer request has no such group either.
	newer, _ := admin.DescribeConsumerGroups(ctx, name)
	return len(newer[name].Members), ctx.Err()
}

// place prefers the position in the group's database, from which it would resume, to Kafka's copy.
func (g *Group) place(reads []string, retained topics.Ranges, committed kadm.OffsetResponses) {
	stored := map[topics.Partition]deadletter.Position{}
	if g.Store != nil {
		for _, position := range g.Store.Positions {
			stored[topics.Partition{Topic: position.Topic, Number: position.Partition}] = position
		}
	}
	for _, partition := range retained.Partitions() {
		if !slices.Contains(reads, partition.Topic) {
			continue
		}
		place := Place{Partition: partition, Range: retained[partition], Next: retained[partition].Start}
		if position, found := stored[partition]; found {
			place.Next, place.MovedAt, place.Problem = position.NextOffset, position.MovedAt, position.Problem
		} else if offset, found := committed.Lookup(partition.Topic, partition.Number); found && offset.At >= 0 {
			place.Next = offset.At
		}
		g.Places = append(g.Places, place)
	}
}

// dateBacklog reads each partition's next event. Offsets alone would count a transaction's marker as lag for ever.
func (g *Group) dateBacklog(ctx context.Context, p *pipeline.Pipeline) error {
	unread, places := topics.Ranges{}, map[topics.Partition]*Place{}
	for i, place := range g.Places {
		unread[place.Partition] = topics.Range{Start: max(place.Next, place.Start), End: place.End}
		places[place.Partition] = &g.Places[i]
	}
	return topics.Read(ctx, p, unread, func(r *kgo.Record) error {
		place := places[topics.Of(r)]
		place.Lag, place.Oldest = place.End-r.Offset, r.Timestamp
		return topics.ErrNextPartition
	}, topics.Peeking)
}
