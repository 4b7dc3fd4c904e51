package main

import (
	"context"

	"github.com/outbox/outbox/dedupe"
)

// book takes effect once, because the entry commits with the event's claim.
func book(ctx context.Context, tx dedupe.Tx, e dedupe.Event[charge]) error {
	_, err := tx.Exec(ctx, `insert into ledger (charge_id, merchant, cents) values ($1, $2, $3)`, e.Payload.ID, e.Payload.Merchant, e.Payload.Cents)
	return err
}
