// Command orders takes orders over HTTP, and confirms or rejects them when inventory answers.
//
// It reads ORDERS_DATABASE_URL, OUTBOX_KAFKA_BROKERS and ORDERS_ADDR (default 127.0.0.1:8080).
package main

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"log"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/outbox/outbox/dedupe"
	"github.com/outbox/outbox/examples/shop/events"
)

//go:embed schema.sql
var schema string

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	url := os.Getenv("ORDERS_DATABASE_URL")
	if url == "" {
		return errors.New("set ORDERS_DATABASE_URL")
	}
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		return err
	}
	defer pool.Close()
	if _, err := pool.Exec(ctx, schema); err != nil {
		return err
	}

	consumer, err := dedupe.New(pool, dedupe.Config{
		Brokers: strings.Split(os.Getenv("OUTBOX_KAFKA_BROKERS"), ","),
		Group:   "orders",
		Topics:  []string{events.InventoryTopic},
	})
	if err != nil {
		return err
	}
	dedupe.Handle(consumer, events.InventoryReserved, settle("CONFIRMED"))
	dedupe.Handle(consumer, events.InventoryRejected, settle("REJECTED"))

	server := &http.Server{
		Addr:        cmp.Or(os.Getenv("ORDERS_ADDR"), "127.0.0.1:8080"),
		Handler:     api{pool}.routes(),
		ReadTimeout: 10 * time.Second,
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return consumer.Run(ctx) })
	group.Go(func() error {
		if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	<-ctx.Done()
	return errors.Join(server.Shutdown(context.WithoutCancel(ctx)), group.Wait())
}

// settle makes the handler for one of inventory's answers.
func settle(status string) func(context.Context, dedupe.Tx, dedupe.Event[events.Item]) error {
	return func(_ context.Context, tx dedupe.Tx, e dedupe.Event[events.Item]) error {
		// No result is needed, so the statements can travel with the rest of the batch.
		tx.Queue(`update orders set status = $2 where id = $1`, e.AggregateID, status)
		tx.Queue(`insert into status_changes (order_id, status) values ($1, $2)`, e.AggregateID, status)
		return nil
	}
}
