package outboxtest_test

import (
	"context"
	"errors"
	"os"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/outbox/outbox"
	"github.com/outbox/outbox/dedupe"
	"github.com/outbox/outbox/outboxtest"
)

type Order struct {
	SKU string `json:"sku"`
}

var (
	errNoSKU = errors.New("the order has no SKU")
	routes   = outboxtest.Config{Routes: map[string]string{"order": "order-events", "inventory": ""}}
)

// newInventory is the service under test: it answers OrderCreated with InventoryReserved.
func newInventory(t *testing.T, pool *pgxpool.Pool, brokers []string) *dedupe.Consumer {
	c, err := dedupe.New(pool, dedupe.Config{Brokers: brokers, Group: "inventory", Topics: []string{"order-events"}, Ignore: []string{"OrderViewed"}})
	if err != nil {
		t.Fatal(err)
	}
	dedupe.Handle(c, "OrderCreated", func(ctx context.Context, tx dedupe.Tx, e dedupe.Event[Order]) error {
		if e.Payload.SKU == "" {
			return dedupe.Permanent(errNoSKU)
		}
		return outbox.Emit(ctx, tx, outbox.Event{
			AggregateType: "inventory", AggregateID: e.AggregateID, Type: "InventoryReserved", Payload: e.Payload, Metadata: e.Metadata,
		})
	})
	return c
}

func created(id, sku string) outbox.Event {
	return outbox.Event{AggregateType: "order", AggregateID: id, Type: "OrderCreated", Payload: Order{SKU: sku}}
}

func ExampleOutbox_DeliverTwice() {
	_ = func(t *testing.T) { // a test of one handler
		pool := outboxtest.Database(t, os.Getenv("DATABASE_URL"), "")
		o := outboxtest.New(t, pool, routes)
		tx := o.Begin(t)

		o.DeliverTwice(t, tx, newInventory(t, pool, []string{"localhost:9092"}), created("42", "A-1"))

		if reserved := outboxtest.One[Order](t, o.Emitted(t, tx), "InventoryReserved"); reserved.SKU != "A-1" {
			t.Errorf("reserved %s", reserved.SKU)
		}
	}
}

func ExampleStartKafka() {
	_ = func(t *testing.T) { // a test of the whole path
		pool := outboxtest.Database(t, os.Getenv("DATABASE_URL"), "")
		o := outboxtest.New(t, pool, routes)
		kafka := outboxtest.StartKafka(t, o)
		kafka.Run(t, newInventory(t, pool, kafka.Brokers()))

		err := pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) error { return outbox.Emit(t.Context(), tx, created("42", "A-1")) })
		if err != nil {
			t.Fatal(err)
		}

		if dead := kafka.Settle(t); len(dead) > 0 {
			t.Fatal(dead)
		}
		outboxtest.One[Order](t, o.Committed(t), "InventoryReserved")
	}
}
