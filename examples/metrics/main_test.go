package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox"
	"github.com/outbox/outbox/internal/stacktest"
	"github.com/outbox/outbox/outboxtest"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

func TestPrometheusSeesTheConsumer(t *testing.T) {
	pool := stacktest.Pool(t, stacktest.Database(t))
	kafka := outboxtest.StartKafka(t, outboxtest.New(t, pool, outboxtest.Config{Routes: map[string]string{"order": "orders"}}))
	event := outbox.Event{AggregateType: "order", AggregateID: "42", Type: "OrderCreated", Payload: struct{}{}}
	require.NoError(t, pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) error { return outbox.Emit(t.Context(), tx, event, event) }))

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- run(ctx, pool, kafka.Brokers(), "orders", listener) }()
	defer func() {
		stop()
		assert.NoError(t, <-done)
	}()
	get := func(path string) (int, string) {
		response, err := http.Get("http://" + listener.Addr().String() + path)
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return response.StatusCode, string(body)
	}
	await := func(samples ...string) {
		stacktest.Eventually(t, strings.Join(samples, ", "), func() bool {
			_, metrics := get("/metrics")
			return !slices.ContainsFunc(samples, func(sample string) bool { return !strings.Contains(metrics, "\n"+sample+"\n") })
		})
	}

	await(`dedupe_applied_total{group="counter"} 2`, `dedupe_latency_seconds_count{group="counter"} 2`)
	kafka.Resend(t)
	producer, err := kgo.NewClient(kgo.SeedBrokers(kafka.Brokers()...))
	require.NoError(t, err)
	defer producer.Close()
	require.NoError(t, producer.ProduceSync(ctx, &kgo.Record{Topic: "orders", Value: []byte("no id")}).FirstErr())
	await(
		`dedupe_applied_total{group="counter"} 2`, `dedupe_duplicates_total{group="counter"} 2`,
		`dedupe_dead_letters_total{group="counter",reason="undecodable"} 1`, `dedupe_dead{group="counter"} 1`, `dedupe_held{group="counter"} 0`,
		`dedupe_lag{group="counter",partition="0",topic="orders"} 0`, `dedupe_healthy{group="counter"} 1`,
	)
	status, _ := get("/readyz")
	assert.Equal(t, http.StatusOK, status)

	var counted int
	require.NoError(t, pool.QueryRow(ctx, "select events from event_counts where type = 'OrderCreated'").Scan(&counted))
	assert.Equal(t, 2, counted)
}
