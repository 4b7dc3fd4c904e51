package outboxtest

import (
	"cmp"
	"context"
	"crypto/rand"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/outbox/outbox"
	"github.com/outbox/outbox/dedupe"
	"github.com/outbox/outbox/internal/record"
	"github.com/outbox/outbox/internal/schema"
)

// Config is the part of outbox.yaml that a test needs.
type Config struct {
	// Routes gives each aggregate type its topic. An empty topic means outbox.event.<aggregate type>.
	Routes map[string]string
	// Schema is outbox.DefaultSchema if empty.
	Schema outbox.Schema
	// Bytes stands for "payload: bytes".
	Bytes bool
	// MaxEventSize is in bytes. Zero means 1,000,000.
	MaxEventSize int
}

// Outbox is a database with the outbox table and the consumer's tables.
type Outbox struct {
	pool   *pgxpool.Pool
	config Config
}

// New installs the real tables, with their guard, and the routes. What is there already stays, so
// tests may share the database.
func New(t testing.TB, pool *pgxpool.Pool, config Config) *Outbox {
	t.Helper()
	config.Schema = cmp.Or(config.Schema, outbox.DefaultSchema)
	config.MaxEventSize = cmp.Or(config.MaxEventSize, record.DefaultMaxEventSize)
	o := &Outbox{pool: pool, config: config}

	payloadType := "jsonb"
	if config.Bytes {
		payloadType = "bytea"
	}
	must(t, "install the outbox table", schema.Outbox(string(config.Schema), payloadType).Migrate(t.Context(), pool))
	must(t, "install the consumer's tables", dedupe.Migrate(t.Context(), pool))
	for aggregateType := range config.Routes {
		_, err := pool.Exec(t.Context(), `insert into `+o.table("routes")+` (aggregate_type, topic, max_event_bytes) values ($1, $2, $3)
			on conflict (aggregate_type) do update set topic = excluded.topic, max_event_bytes = excluded.max_event_bytes`,
			aggregateType, o.topic(aggregateType), config.MaxEventSize)
		must(t, "add the route "+aggregateType, err)
	}
	return o
}

// Begin starts a transaction that is rolled back when the test ends.
func (o *Outbox) Begin(t testing.TB) pgx.Tx {
	t.Helper()
	tx, err := o.pool.Begin(t.Context())
	must(t, "begin a transaction", err)
	t.Cleanup(func() { _ = tx.Rollback(context.Background()) }) // the test may have ended it
	return tx
}

// Database creates a database for this test alone, and drops it when the test ends. url reaches the
// server as a role that may create databases. The new one is a copy of template, such as one that has
// your migrations and no open connection, or is empty if that is "".
func Database(t testing.TB, url, template string) *pgxpool.Pool {
	t.Helper()
	config, err := pgxpool.ParseConfig(url)
	if err != nil || url == "" { // pgx's own message may quote the password
		t.Fatal("outboxtest: give Database a PostgreSQL URL, such as postgres://postgres:password@localhost/postgres")
	}
	server := config.ConnConfig.Copy()
	onServer := func(statement string) error { return execApart(context.Background(), server, statement) }

	name := "outboxtest_" + strings.ToLower(rand.Text())
	must(t, "create a database", onServer("create database "+name+" template "+pgx.Identifier{cmp.Or(template, "template1")}.Sanitize()))
	t.Cleanup(func() { must(t, "drop the test's database", onServer("drop database "+name+" with (force)")) })

	config.ConnConfig.Database = name
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	must(t, "connect to the test's database", err)
	t.Cleanup(pool.Close)
	return pool
}

// execApart runs a statement on a connection of its own.
func execApart(ctx context.Context, config *pgx.ConnConfig, statement string, args ...any) error {
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement, args...)
	return err
}

func (o *Outbox) table(name string) string {
	return pgx.Identifier{string(o.config.Schema), name}.Sanitize()
}

func (o *Outbox) topic(aggregateType string) string {
	return cmp.Or(o.config.Routes[aggregateType], "outbox.event."+aggregateType)
}

func must(t testing.TB, doing string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("outboxtest: %s: %v", doing, err)
	}
}
