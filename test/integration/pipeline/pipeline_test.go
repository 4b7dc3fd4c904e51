// Package pipeline_test follows events from a plain INSERT, through Debezium and
// Kafka, to their effects, on pipelines that outbox-ctl apply has made.
package pipeline_test

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/devstack"
	"github.com/outbox/outbox/internal/stacktest"
)

func TestMain(m *testing.M) {
	if victim := os.Getenv(victimVariable); victim != "" {
		runVictim(victim)
	}
	stacktest.Main(m)
}

// A pipeline has one route, "order", and two groups. Its name is also that of its topic
// and slot. The groups' tables share the outbox's database.
type pipeline struct {
	t         *testing.T
	name      string
	endpoints devstack.Endpoints
	db        *pgxpool.Pool
	groups    [2]string
}

// settings are those of outbox.yaml that a test may change.
type settings struct{ payload, maxEventSize string }

func sharedPipeline(t *testing.T, s settings) *pipeline {
	t.Helper()
	return newPipeline(t, devstack.Endpoints{
		DatabaseURL: stacktest.Database(t), KafkaBrokers: strings.Join(stacktest.Brokers(t), ","), ConnectURL: stacktest.ConnectURL(t),
	}, s)
}

func newPipeline(t *testing.T, endpoints devstack.Endpoints, s settings) *pipeline {
	t.Helper()
	name := stacktest.Name(t)
	p := &pipeline{t: t, name: name, endpoints: endpoints, db: stacktest.Pool(t, endpoints.DatabaseURL), groups: [2]string{name + "_a", name + "_b"}}
	file := filepath.Join(t.TempDir(), "outbox.yaml")
	require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, `
name: %[1]s
max_event_size: %[6]s
database: {url: %[2]q, payload: %[5]s}
kafka: {brokers: %[3]q}
connect: {url: %[4]q}
routes:
  order: {topic: %[1]s, partitions: 3}
consumers:
  %[1]s_a: {topics: [%[1]s], database: %[2]q}
  %[1]s_b: {topics: [%[1]s], database: %[2]q}
`, name, endpoints.DatabaseURL, endpoints.KafkaBrokers, endpoints.ConnectURL, cmp.Or(s.payload, "json"), cmp.Or(s.maxEventSize, "1MB")), 0o600))

	applied := stacktest.Ctl(t, "apply", "--yes", "-f", file)
	require.Zero(t, applied.Status, applied)
	p.exec(effectsTable)
	return p
}

const insertSQL = `insert into outbox.events (aggregate_type, aggregate_id, event_type, payload) values ('order', $1, 'Noted', $2::text::jsonb)`

// insertNumbers commits an event for each number from first to last, all with one key.
func (p *pipeline) insertNumbers(first, last int) {
	p.t.Helper()
	for n := first; n <= last; n++ {
		p.exec(insertSQL, "key", fmt.Sprint(n))
	}
}

func numbers(first, last int) (texts []string) {
	for n := first; n <= last; n++ {
		texts = append(texts, fmt.Sprint(n))
	}
	return texts
}

func (p *pipeline) exec(sql string, args ...any) {
	p.t.Helper()
	_, err := p.db.Exec(p.t.Context(), sql, args...)
	require.NoError(p.t, err)
}

func (p *pipeline) texts(sql string, args ...any) []string {
	p.t.Helper()
	rows, _ := p.db.Query(p.t.Context(), sql, args...)
	texts, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(p.t, err)
	return texts
}

func (p *pipeline) kafka(options ...kgo.Opt) *kgo.Client {
	p.t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(strings.Split(p.endpoints.KafkaBrokers, ",")...))...)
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
	reader := p.kafka(kgo.ConsumeTopics(p.name))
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
