package pipeline_test

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/dedupe"
	"github.com/outbox/outbox/internal/stacktest"
)

// Effects are appended, with no unique key, so that a double or a swap shows.
const effectsTable = `create table effects (n bigserial, consumer_group text, payload text)`

func newConsumer(db *pgxpool.Pool, brokers, topic, group string, log io.Writer, options ...kgo.Opt) (*dedupe.Consumer, error) {
	consumer, err := dedupe.New(db, dedupe.Config{
		Brokers: strings.Split(brokers, ","), Group: group, Topics: []string{topic}, Kafka: options,
		Logger: slog.New(slog.NewTextHandler(log, nil)),
	})
	if err != nil {
		return nil, err
	}
	dedupe.Handle(consumer, "OrderCreated", func(ctx context.Context, tx dedupe.Tx, e dedupe.Event[json.RawMessage]) error {
		_, err := tx.Exec(ctx, `insert into effects (consumer_group, payload) values ($1, $2)`, group, string(e.Payload))
		return err
	})
	return consumer, nil
}

// consume runs a consumer until the test ends.
func (p *pipeline) consume(group string) {
	p.t.Helper()
	consumer, err := newConsumer(stacktest.Pool(p.t, p.DatabaseURL), strings.Join(p.brokers, ","), p.Topic, group, p.t.Output())
	require.NoError(p.t, err)
	ended := make(chan error, 1)
	go func() { ended <- consumer.Run(p.t.Context()) }()
	p.t.Cleanup(func() { assert.NoError(p.t, <-ended) })
}

// effectsThrough waits for a group's effect with the given payload, and returns all its effects in order.
func (p *pipeline) effectsThrough(group, last string) (effects []string) {
	p.t.Helper()
	stacktest.Eventually(p.t, "the last effect", func() bool {
		effects = p.texts(`select payload from effects where consumer_group = $1 order by n`, group)
		return slices.Contains(effects, last)
	})
	return effects
}
