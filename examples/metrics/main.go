// Command metrics is a consumer that serves its OpenTelemetry metrics to Prometheus, and its health
// to a readiness probe. It counts the events of each type in a table.
//
//	outbox-ctl dev -- go run ./examples/metrics -topic outbox.event.order
//	curl localhost:9464/metrics
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"
	"golang.org/x/sync/errgroup"

	"github.com/outbox/outbox/dedupe"
)

func main() {
	topic := flag.String("topic", "outbox.event.order", "the topic to read")
	listen := flag.String("listen", "localhost:9464", "where to serve /metrics and /readyz")
	flag.Parse()
	if err := start(*topic, *listen); err != nil {
		log.Fatal(err)
	}
}

func start(topic, listen string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	url := os.Getenv("OUTBOX_DATABASE_URL")
	if url == "" {
		return errors.New("set OUTBOX_DATABASE_URL")
	}
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		return err
	}
	defer pool.Close()
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	return run(ctx, pool, strings.Split(os.Getenv("OUTBOX_KAFKA_BROKERS"), ","), topic, listener)
}

func run(ctx context.Context, pool *pgxpool.Pool, brokers []string, topic string, listener net.Listener) error {
	if err := dedupe.Migrate(ctx, pool); err != nil {
		return err
	}
	if _, err := pool.Exec(ctx, "create table if not exists event_counts (type text primary key, events bigint not null)"); err != nil {
		return err
	}

	// The exporter turns each scrape into a reading of the provider's instruments.
	registry := prometheus.NewRegistry()
	exporter, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return err
	}
	consumer, err := dedupe.New(pool, dedupe.Config{
		Brokers: brokers, Group: "counter", Topics: []string{topic},
		MeterProvider: metric.NewMeterProvider(metric.WithReader(exporter)),
	})
	if err != nil {
		return err
	}
	dedupe.Handle(consumer, dedupe.OtherTypes, func(_ context.Context, tx dedupe.Tx, e dedupe.Event[[]byte]) error {
		tx.Queue("insert into event_counts values ($1, 1) on conflict (type) do update set events = event_counts.events + 1", e.Type)
		return nil
	})

	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if consumer.Health() != nil { // the cause is in the log, and may quote an event
			http.Error(w, "not ready", http.StatusServiceUnavailable)
		}
	})
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}

	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	parts.Go(func() error {
		defer server.Close()
		return consumer.Run(ctx)
	})
	return parts.Wait()
}
