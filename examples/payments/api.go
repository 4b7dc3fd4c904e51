package main

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/outbox/outbox"
	"github.com/outbox/outbox/idempotency"
)

func runAPI(ctx context.Context, pool *pgxpool.Pool) error {
	if err := idempotency.Migrate(ctx, pool); err != nil {
		return err
	}
	guard, err := idempotency.New(pool, merchantOf, idempotency.Config{})
	if err != nil {
		return err
	}
	defer guard.Close()

	mux := http.NewServeMux()
	mux.Handle("POST /charges", guard.Handler(createCharge))
	return serve(ctx, *apiAddr, mux)
}

// merchantOf takes the caller's word. A real service must check the password first.
func merchantOf(r *http.Request) string {
	merchant, _, _ := r.BasicAuth()
	return merchant
}

// createCharge has no code for retries: the charge, its event and this response commit together.
func createCharge(w http.ResponseWriter, r *http.Request, tx idempotency.Tx) {
	var c charge
	if err := json.NewDecoder(r.Body).Decode(&c); err != nil || c.Cents < 1 {
		http.Error(w, `send an amount, such as {"cents": 1250}`, http.StatusBadRequest)
		return
	}
	c.Merchant = merchantOf(r)

	ctx := r.Context()
	err := tx.QueryRow(ctx, `insert into charges (merchant, cents) values ($1, $2) returning id`, c.Merchant, c.Cents).Scan(&c.ID)
	if err == nil {
		err = outbox.Emit(ctx, tx, outbox.Event{AggregateType: "payment", AggregateID: c.ID, Type: "PaymentCharged", Payload: c})
	}
	if err != nil {
		slog.Error("charge failed", "error", err)
		http.Error(w, "retry with the same key", http.StatusInternalServerError) // rolls back, and frees the key
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusCreated)
	_ = json.NewEncoder(w).Encode(c) // into the guard's buffer
}
