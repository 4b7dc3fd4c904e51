// Command inventory reserves stock for each new order, and answers with an event of its own.
//
// It reads INVENTORY_DATABASE_URL and OUTBOX_KAFKA_BROKERS.
package main

import (
	"context"
	_ "embed"
	"errors"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/outbox/outbox"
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

	url := os.Getenv("INVENTORY_DATABASE_URL")
	if url == "" {
		return errors.New("set INVENTORY_DATABASE_URL")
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
		Group:   "inventory",
		Topics:  []string{events.OrderTopic},
	})
	if err != nil {
		return err
	}
	dedupe.Handle(consumer, events.OrderCreated, reserve)
	return consumer.Run(ctx)
}

// reserve has no code for duplicates: the event's claim, the stock and the answer commit together.
func reserve(ctx context.Context, tx dedupe.Tx, e dedupe.Event[events.Item]) error {
	updated, err := tx.Exec(ctx, `update stock set available = available - $2 where sku = $1 and available >= $2`, e.Payload.SKU, e.Payload.Quantity)
	if err != nil {
		return err
	}
	reserved := updated.RowsAffected() == 1
	tx.Queue(`insert into decisions (order_id, reserved) values ($1, $2)`, e.AggregateID, reserved)

	answer := events.InventoryRejected
	if reserved {
		answer = events.InventoryReserved
	}
	return outbox.Emit(ctx, tx, outbox.Event{AggregateType: "inventory", AggregateID: e.AggregateID, Type: answer, Payload: e.Payload})
}
