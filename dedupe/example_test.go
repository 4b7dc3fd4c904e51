package dedupe_test

import (
	"bytes"
	"context"
	"errors"
	"log"
	"net/http"
	"os"
	"os/signal"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/outbox/outbox"
	"github.com/outbox/outbox/dedupe"
)

type OrderCreated struct {
	SKU      string `json:"sku"`
	Quantity int    `json:"quantity"`
}

func Example() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	pool, err := pgxpool.New(ctx, os.Getenv("INVENTORY_DATABASE_URL"))
	if err != nil {
		log.Panic(err)
	}
	defer pool.Close()
	if err := dedupe.Migrate(ctx, pool); err != nil {
		log.Panic(err)
	}

	c, err := dedupe.New(pool, dedupe.Config{
		Brokers: strings.Split(os.Getenv("OUTBOX_KAFKA_BROKERS"), ","),
		Group:   "inventory",
		Topics:  []string{"order-events"},
	})
	if err != nil {
		log.Panic(err)
	}
	dedupe.Handle(c, "OrderCreated", func(ctx context.Context, tx dedupe.Tx, e dedupe.Event[OrderCreated]) error {
		tx.Queue("update stock set free = free - $2 where sku = $1", e.Payload.SKU, e.Payload.Quantity)
		return outbox.Emit(ctx, tx, outbox.Event{
			AggregateType: "inventory", AggregateID: e.AggregateID, Type: "InventoryReserved", Payload: e.Payload,
		})
	})
	if err := c.Run(ctx); err != nil {
		log.Panic(err)
	}
}

func ExampleHandleBatch() {
	var c *dedupe.Consumer // from dedupe.New
	dedupe.HandleBatch(c, "OrderCreated", func(_ context.Context, tx dedupe.Tx, events []dedupe.Event[OrderCreated]) error {
		skus, quantities := make([]string, len(events)), make([]int, len(events))
		for i, e := range events {
			skus[i], quantities[i] = e.Payload.SKU, e.Payload.Quantity
		}
		// Without the GROUP BY, two orders of one product would count as one.
		tx.Queue(`update stock set free = free - ordered.quantity
			from (select sku, sum(quantity) as quantity from unnest($1::text[], $2::int[]) o (sku, quantity) group by sku) ordered
			where stock.sku = ordered.sku`, skus, quantities)
		return nil
	})
}

func ExampleUnavailable() {
	var c *dedupe.Consumer // from dedupe.New
	dedupe.Handle(c, "OrderCreated", func(ctx context.Context, _ dedupe.Tx, e dedupe.Event[[]byte]) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, os.Getenv("WAREHOUSE_URL"), bytes.NewReader(e.Payload))
		if err != nil {
			return err
		}
		request.Header.Set("Idempotency-Key", e.IdempotencyKey())
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return dedupe.Unavailable(err)
		}
		defer response.Body.Close()
		switch status := response.StatusCode; {
		case status >= 500, status == http.StatusTooManyRequests:
			return dedupe.Unavailable(errors.New(response.Status))
		case status >= 400:
			return dedupe.Permanent(errors.New(response.Status))
		}
		return nil
	})
}

func ExampleClaim() {
	var pool *pgxpool.Pool
	ctx, eventID := context.Background(), "evt_1042"
	err := pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if fresh, err := dedupe.Claim(ctx, tx, "webhooks", eventID); err != nil || !fresh {
			return err
		}
		_, err := tx.Exec(ctx, "update accounts set balance = balance + 100 where id = 7")
		return err
	})
	if err != nil {
		log.Panic(err)
	}
}

func ExampleConsumer_Health() {
	var c *dedupe.Consumer // from dedupe.New
	http.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := c.Health(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
}
