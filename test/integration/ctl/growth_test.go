package ctl_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/dedupe"
	"github.com/outbox/outbox/internal/relay"
	"github.com/outbox/outbox/internal/stacktest"
	"github.com/outbox/outbox/internal/topics"
)

func background(t *testing.T, run func(context.Context)) {
	var running sync.WaitGroup
	running.Go(func() { run(t.Context()) })
	t.Cleanup(running.Wait)
}

func TestPartitionsGrowUnderTrafficAndKeepTheOrderOfEffects(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"debezium", "polling"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			p := stacktest.Apply(t, "relay: "+kind, "routes: {order: {partitions: 1}}", "consumers: {$NAME: {topics: [$NAME.order], database: '$DATABASE'}}")
			clients := open(t, p)
			background(t, func(ctx context.Context) { relay.New(clients, slog.New(slog.DiscardHandler)).Run(ctx) })
			_, err := p.DB.Exec(t.Context(), "create table effects (n serial, key text, payload text)")
			require.NoError(t, err)

			consumer, err := dedupe.New(stacktest.Pool(t, p.DatabaseURL), dedupe.Config{
				Brokers: stacktest.Brokers(t), Group: p.Name, Topics: []string{p.Topic},
				Kafka: []kgo.Opt{kgo.MetadataMinAge(100 * time.Millisecond), kgo.MetadataMaxAge(200 * time.Millisecond)}, // finds new partitions at once
			})
			require.NoError(t, err)
			dedupe.Handle(consumer, "OrderCreated", func(ctx context.Context, tx dedupe.Tx, e dedupe.Event[json.Number]) error {
				_, err := tx.Exec(ctx, "insert into effects (key, payload) values ($1, $2)", e.AggregateID, e.Payload.String())
				return err
			})
			stop := write(t, p)
			filled := func() (n int) {
				ranges, err := topics.Retained(t.Context(), clients, p.Topic)
				require.NoError(t, err)
				for _, r := range ranges {
					n += min(int(r.Len()), 1)
				}
				return n
			}
			stacktest.Eventually(t, "events in the topic", func() bool { return filled() == 1 })

			// The group starts late, so that keys would overtake themselves if apply did not wait for it.
			p.Edit("routes: {order: {partitions: 5}}")
			apply := stacktest.Start(t, exec.Command(stacktest.Binary(t, "cmd/outbox-ctl"), "apply", "--yes", "--allow", "more-partitions", "-f", p.File))
			apply.Await("the wait for the group", func(r stacktest.Result) bool { return strings.Contains(r.Stderr, "waiting for group "+p.Name) })
			background(t, func(ctx context.Context) { assert.NoError(t, consumer.Run(ctx)) })
			require.Zero(t, apply.Wait().Status)
			stacktest.Eventually(t, "events in the new partitions", func() bool { return filled() > 1 })
			written, effects := stop(), map[string][]string{}

			stacktest.Eventually(t, "an effect for each event", func() (done bool) {
				require.NoError(t, p.DB.QueryRow(t.Context(),
					"select (select count(*) from effects) >= (select count(*) from outbox.events where aggregate_type = 'order')").Scan(&done))
				return done
			})
			var key, payload string
			rows, _ := p.DB.Query(t.Context(), "select key, payload from effects order by n")
			_, err = pgx.ForEachRow(rows, []any{&key, &payload}, func() error {
				effects[key] = append(effects[key], payload)
				return nil
			})
			require.NoError(t, err)
			assert.Equal(t, written, effects)
		})
	}
}
