package dedupe

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/outbox/outbox/internal/consumer"
	"github.com/outbox/outbox/internal/schema"
)

// Consumer is one instance of a consumer group. Make it with [New].
type Consumer consumer.Engine

func (c *Consumer) engine() *consumer.Engine { return (*consumer.Engine)(c) }

// Migrate makes or upgrades the tables in schema dedupe, as outbox-ctl apply does. Every instance may call it at each start.
func Migrate(ctx context.Context, pool *pgxpool.Pool) error {
	return explain(schema.Dedupe(schema.DedupeName).Migrate(ctx, pool))
}

// New returns a consumer whose handlers work in the pool's database, or everything that is wrong with the config. It
// connects to nothing.
func New(pool *pgxpool.Pool, config Config) (*Consumer, error) {
	engine, err := consumer.New(pool, consumer.Config(config))
	return (*Consumer)(engine), explain(err)
}

// Run consumes until ctx ends. Then it lets running transactions finish, saves its position, leaves the group and returns
// nil.
//
// It waits out whatever may pass, such as a server that is down, and [Consumer.Health] says so meanwhile. It returns an error
// only at the start: for no handlers, missing tables, or a database that refuses the login.
func (c *Consumer) Run(ctx context.Context) error {
	return explain(c.engine().Run(ctx))
}

// Health returns nil if the consumer has joined its group and nothing keeps events from flowing, and otherwise says what
// does. A dead letter alone is no ill health. It does no I/O, and suits a readiness probe.
func (c *Consumer) Health() error {
	return explain(c.engine().Health())
}

func explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("dedupe: %w", err)
}
