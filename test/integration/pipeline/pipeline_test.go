// Package pipeline_test follows events from a plain INSERT, through Debezium and
// Kafka, to their effects, on pipelines that outbox-ctl apply has made.
package pipeline_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/stacktest"
)

func TestMain(m *testing.M) {
	if victim := os.Getenv(victimVariable); victim != "" {
		runVictim(victim)
	}
	stacktest.Main(m)
}

// A pipeline has one route, "order", and two groups, whose tables share the outbox's database.
type pipeline struct {
	*stacktest.Pipeline
	t       *testing.T
	brokers []string
	groups  [2]string
}

const twoGroups = `consumers:
  $NAME_a: {topics: [$NAME.order], database: '$DATABASE'}
  $NAME_b: {topics: [$NAME.order], database: '$DATABASE'}`

func sharedPipeline(t *testing.T, edits ...string) *pipeline {
	t.Helper()
	return newPipeline(t, stacktest.Brokers(t), edits...)
}

func newPipeline(t *testing.T, brokers []string, edits ...string) *pipeline {
	t.Helper()
	p := &pipeline{Pipeline: stacktest.NewPipeline(t, edits...), t: t, brokers: brokers}
	p.groups = [2]string{p.Name + "_a", p.Name + "_b"}
	p.Edit(twoGroups)
	p.Must("apply", "--yes")
	p.exec(effectsTable)
	return p
}

const insertSQL = `insert into outbox.events (aggregate_type, aggregate_id, event_type, payload) values ('order', $1, 'OrderCreated', $2)`

// insertNumbers commits an event for each number from first to last, all with one key.
func (p *pipeline) insertNumbers(first, last int) {
	p.t.Helper()
	for n := first; n <= last; n++ {
		p.Insert("key", fmt.Sprint(n))
	}
}

func numbersTo(last int) (texts []string) {
	for n := 1; n <= last; n++ {
		texts = append(texts, fmt.Sprint(n))
	}
	return texts
}

func (p *pipeline) exec(sql string, args ...any) {
	p.t.Helper()
	_, err := p.DB.Exec(p.t.Context(), sql, args...)
	require.NoError(p.t, err)
}

func (p *pipeline) texts(sql string, args ...any) []string {
	p.t.Helper()
	rows, _ := p.DB.Query(p.t.Context(), sql, args...)
	texts, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(p.t, err)
	return texts
}

func (p *pipeline) kafka(options ...kgo.Opt) *kgo.Client {
	p.t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(p.brokers...))...)
	require.NoError(p.t, err)
	p.t.Cleanup(client.Close)
	return client
}

// recordsThrough reads the topic from its start, up to and including the first record with a value.
// Within one key, nothing that was committed before that can come later.
func (p *pipeline) recordsThrough(last string) (records []*kgo.Record) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), stacktest.Patience)
	defer cancel()
	reader := p.kafka(kgo.ConsumeTopics(p.Topic))
	for {
		fetches := reader.PollFetches(ctx)
		require.NoError(p.t, fetches.Err(), "after %d records", len(records))
		for record := range fetches.RecordsAll() {
			if records = append(records, record); string(record.Value) == last {
				return records
			}
		}
	}
}

// firstArrivals returns the records' values, less the repeats that a relay may send.
func firstArrivals(records []*kgo.Record) (texts []string) {
	for _, record := range records {
		if !slices.Contains(texts, string(record.Value)) {
			texts = append(texts, string(record.Value))
		}
	}
	return texts
}
