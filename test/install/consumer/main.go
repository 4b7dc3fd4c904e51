// Command consumer emits one event and consumes it. test/install/check builds it in a module of its own.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/outbox/outbox"
	"github.com/outbox/outbox/dedupe"
)

type orderCreated struct{ SKU string }

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	pool, err := pgxpool.New(ctx, os.Getenv("OUTBOX_DATABASE_URL"))
	if err != nil {
		return err
	}
	defer pool.Close()

	err = pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		return outbox.Emit(ctx, tx, outbox.Event{AggregateType: "order", AggregateID: "42", Type: "OrderCreated", Payload: orderCreated{"A-1"}})
	})
	if err != nil {
		return err
	}

	if err := dedupe.Migrate(ctx, pool); err != nil {
		return err
	}
	brokers := strings.Split(os.Getenv("OUTBOX_KAFKA_BROKERS"), ",")
	c, err := dedupe.New(pool, dedupe.Config{Brokers: brokers, Group: "inventory", Topics: []string{"order-events"}})
	if err != nil {
		return err
	}
	dedupe.Handle(c, "OrderCreated", func(_ context.Context, _ dedupe.Tx, e dedupe.Event[orderCreated]) error {
		fmt.Printf("applied %s for order %s: %s\n", e.Type, e.AggregateID, e.Payload.SKU)
		stop()
		return nil
	})
	return c.Run(ctx)
}
