// Package outboxtest tests code that emits or handles events. It needs a PostgreSQL server, with any
// settings, and no Docker, JVM or Kafka.
//
// [New] installs the tables. A test of one handler then runs in a transaction that is rolled back:
//
//	o := outboxtest.New(t, pool, outboxtest.Config{Routes: map[string]string{"order": "order-events", "inventory": ""}})
//	tx := o.Begin(t)
//	o.DeliverTwice(t, tx, consumer, outbox.Event{
//		AggregateType: "order", AggregateID: "42", Type: "OrderCreated", Payload: OrderCreated{SKU: "A-1"},
//	})
//	reserved := outboxtest.One[InventoryReserved](t, o.Emitted(t, tx), "InventoryReserved")
//
// A test of the whole path takes a [Database] of its own. [StartKafka] runs a broker inside the test
// and publishes what is committed, as the records that Debezium would make:
//
//	kafka := outboxtest.StartKafka(t, o)
//	kafka.Run(t, newInventory(pool, kafka.Brokers()))
//	placeOrder(pool)
//	deadLetters := kafka.Settle(t)
//
// Every function fails the test when it cannot do its job.
package outboxtest
