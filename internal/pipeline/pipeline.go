// Package pipeline holds the clients through which commands reach one pipeline's servers.
package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/spec"
)

const dialTimeout = 4 * time.Second

// Pipeline is a spec with its clients. They connect on first use, so a server that is down fails only what needs it.
type Pipeline struct {
	Spec *spec.Pipeline
	// DB is the source database; nil for a consuming team's file.
	DB *pgxpool.Pool
	// ConsumerDBs holds, by group, the database of each consumer that names one.
	ConsumerDBs map[string]*pgxpool.Pool
	Kafka       *kgo.Client
	Admin       *kadm.Client
}

// Open makes the clients for s. The caller closes them.
func Open(ctx context.Context, s *spec.Pipeline) (*Pipeline, error) {
	p := &Pipeline{Spec: s, ConsumerDBs: map[string]*pgxpool.Pool{}}
	if err := p.open(ctx); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Pipeline) open(ctx context.Context) (err error) {
	if p.Spec.Database != nil {
		if p.DB, err = OpenDatabase(ctx, p.Spec.Database.URL); err != nil {
			return fmt.Errorf("database.url: %w", err)
		}
	}
	for group, consumer := range p.Spec.Consumers {
		if consumer.Database == "" {
			continue
		}
		db, err := OpenDatabase(ctx, consumer.Database)
		if err != nil {
			return fmt.Errorf("consumers.%s.database: %w", group, err)
		}
		p.ConsumerDBs[group] = db
	}
	if p.Kafka, err = p.NewKafka(); err != nil {
		return fmt.Errorf("kafka: %w", err)
	}
	p.Admin = kadm.NewClient(p.Kafka)
	return nil
}

// Close releases every client.
func (p *Pipeline) Close() {
	if p.DB != nil {
		p.DB.Close()
	}
	for _, db := range p.ConsumerDBs {
		db.Close()
	}
	if p.Kafka != nil {
		p.Kafka.Close()
	}
}

// NewKafka returns a further client of the pipeline's cluster, to consume or produce with options of its own.
func (p *Pipeline) NewKafka(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(p.Spec.Kafka.Brokers...),
		kgo.ClientID("outbox-ctl"),
		kgo.DialTimeout(dialTimeout),
	}, options...)...)
}

// Table is the quoted name of a table in the outbox's schema.
func (p *Pipeline) Table(name string) string {
	return pgx.Identifier{p.Spec.Database.Schema, name}.Sanitize()
}

// Events is the quoted name of the outbox table.
func (p *Pipeline) Events() string { return p.Table(p.Spec.Database.Outbox().Name) }

// OpenDatabase returns a pool that connects on first use.
func OpenDatabase(ctx context.Context, url spec.Secret) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(string(url))
	if err != nil {
		// pgx's own message quotes the URL, and cannot always find the password in a malformed one.
		return nil, fmt.Errorf("%w: not a usable PostgreSQL URL; write postgres://user:password@host:5432/database, "+
			"percent-encode special characters, and check the files that it names", spec.ErrInvalid)
	}
	config.MaxConns = max(config.MaxConns, 8)
	conn := config.ConnConfig
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, dialTimeout)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "outbox-ctl")
	return pgxpool.NewWithConfig(ctx, config)
}
