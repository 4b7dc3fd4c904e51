package main

import (
	"context"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/outbox/outbox/dedupe"
)

// runReport is an ordinary consumer: dedupe never reads the records of an open or aborted transaction.
func runReport(ctx context.Context, pool *pgxpool.Pool, brokers []string) error {
	consumer, err := dedupe.New(pool, dedupe.Config{Brokers: brokers, Group: *name + "-report", Topics: []string{*name + "-enriched"}})
	if err != nil {
		return err
	}
	dedupe.Handle(consumer, "SaleMade", func(_ context.Context, tx dedupe.Tx, e dedupe.Event[sale]) error {
		tx.Queue(`insert into report (event_id, region, cents) values ($1, $2, $3)`, e.ID, e.Payload.Region, e.Payload.Cents)
		return nil
	})
	return consumer.Run(ctx)
}
