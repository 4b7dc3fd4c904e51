// Package outbox writes events in the transaction that makes them true.
//
// [Emit] inserts into the outbox table that outbox-ctl apply made. An event is published to Kafka if
// and only if its transaction commits:
//
//	err := pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
//		if _, err := tx.Exec(ctx, "update orders set status = 'PAID' where id = $1", id); err != nil {
//			return err
//		}
//		return outbox.Emit(ctx, tx, outbox.Event{
//			AggregateType: "order", AggregateID: id, Type: "OrderPaid", Payload: OrderPaid{Cents: 1250},
//		})
//	})
//
// [EmitSQL] does the same for database/sql and what is built on it, such as GORM. [Schema] names an
// outbox in another schema. Either takes any number of events in one round trip, works through
// PgBouncer, and needs only USAGE on the schema and INSERT on the table.
//
// # Order
//
// One aggregate's events take effect in the order of their commits. To make that the order of your
// changes, lock the aggregate's row before Emit: update it, as above, or select it FOR UPDATE.
//
// # Inside a handler
//
// Given the transaction of a dedupe handler, Emit derives each event's id from the event that caused
// it. A handler that runs again, as after a database restore, then emits duplicates that the next
// consumer drops. A batch handler names each event's [Event.Cause].
//
// # Tracing
//
// The OpenTelemetry span in the context becomes the event's traceparent, which consumers continue.
package outbox
