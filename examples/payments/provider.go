package main

import (
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/jackc/pgx/v5/pgxpool"
)

// provider stands in for somebody else's API at its worst: it pays, and then never answers.
// Only a call that repeats the key hears that it has paid.
func provider(pool *pgxpool.Pool) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /payouts", func(w http.ResponseWriter, r *http.Request) {
		var c charge
		key := r.Header.Get("Idempotency-Key")
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 4096))
		if err != nil || json.Unmarshal(body, &c) != nil || key == "" {
			http.Error(w, "send a charge and an Idempotency-Key", http.StatusBadRequest)
			return
		}
		paid, err := pool.Exec(context.WithoutCancel(r.Context()),
			`insert into provider_payouts (idempotency_key, charge_id, cents) values ($1, $2, $3) on conflict do nothing`, key, c.ID, c.Cents)
		if err != nil {
			http.Error(w, "try again", http.StatusServiceUnavailable)
		} else if paid.RowsAffected() == 1 {
			<-r.Context().Done()
		}
	})
	return mux
}
