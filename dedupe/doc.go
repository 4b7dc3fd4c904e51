// Package dedupe consumes events from Kafka and applies each one's database effects once, in its aggregate's order.
//
//	if err := dedupe.Migrate(ctx, pool); err != nil {
//		return err
//	}
//	c, err := dedupe.New(pool, dedupe.Config{Brokers: brokers, Group: "inventory", Topics: []string{"order-events"}})
//	if err != nil {
//		return err
//	}
//	dedupe.Handle(c, "OrderCreated", func(ctx context.Context, tx dedupe.Tx, e dedupe.Event[OrderCreated]) error {
//		_, err := tx.Exec(ctx, "update stock set free = free - $2 where sku = $1", e.Payload.SKU, e.Payload.Quantity)
//		return err
//	})
//	return c.Run(ctx)
//
// The consumer claims an event's id in the transaction that it gives the handler, so the effects and the claim commit
// together, and any later copy of the event is dropped. That holds through crashes, rebalances, re-sends and restores of
// the database.
//
// # A handler may run again
//
// Many events share a transaction. When one fails, the transaction is rolled back and the others run again. Only what a
// handler does through its [Tx] happens once. For a call to another system, pass [Envelope.IdempotencyKey], or emit an
// event with outbox.Emit. Handlers run concurrently for different aggregates.
//
// # Failures
//
// A handler's error is retried, blocking only its aggregate, and then becomes a dead letter. That holds the aggregate's
// later events until an operator replays or discards it with outbox-ctl dlt. [Permanent] skips the retries, and
// [Unavailable] waits without limit, as the consumer does by itself when its database or Kafka is down.
//
// # Speed
//
// [Tx.Queue] sends a whole batch's statements in one round trip. [HandleBatch] takes a slice of events, for set-based SQL.
//
// # Your own loop
//
// [Claim] and [ClaimSQL] drop duplicates for code that reads Kafka, or anything else, by itself.
package dedupe
