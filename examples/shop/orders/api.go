package main

import (
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"strings"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/outbox/outbox/examples/shop/events"
)

const maxRequestBytes = 4 << 10

type order struct {
	ID string `json:"id"`
	events.Item
	Status string `json:"status"`
}

type api struct{ pool *pgxpool.Pool }

func (a api) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /orders", a.create)
	mux.HandleFunc("GET /orders/{id}", a.get)
	return mux
}

func (a api) create(w http.ResponseWriter, r *http.Request) {
	var o order
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestBytes)).Decode(&o.Item)
	if err != nil || o.SKU == "" || strings.ContainsRune(o.SKU, 0) || o.Quantity < 1 {
		http.Error(w, `send an item, such as {"sku": "A-1", "quantity": 3}`, http.StatusBadRequest)
		return
	}

	// The order and its event commit together, or neither does. Publishing takes nothing but this INSERT.
	ctx := r.Context()
	err = pgx.BeginFunc(ctx, a.pool, func(tx pgx.Tx) error {
		err := tx.QueryRow(ctx, `insert into orders (sku, quantity) values ($1, $2) returning id, status`, o.SKU, o.Quantity).Scan(&o.ID, &o.Status)
		if err != nil {
			return err
		}
		_, err = tx.Exec(ctx, `insert into outbox.events (aggregate_type, aggregate_id, event_type, payload) values ('order', $1, $2, $3)`,
			o.ID, events.OrderCreated, o.Item)
		return err
	})
	if err == nil {
		w.Header().Set("Location", "/orders/"+o.ID)
	}
	respond(w, http.StatusCreated, o, err)
}

func (a api) get(w http.ResponseWriter, r *http.Request) {
	id, err := uuid.Parse(r.PathValue("id"))
	if err != nil {
		http.NotFound(w, r)
		return
	}
	o := order{ID: id.String()}
	err = a.pool.QueryRow(r.Context(), `select sku, quantity, status from orders where id = $1`, o.ID).Scan(&o.SKU, &o.Quantity, &o.Status)
	if errors.Is(err, pgx.ErrNoRows) {
		http.NotFound(w, r)
		return
	}
	respond(w, http.StatusOK, o, err)
}

func respond(w http.ResponseWriter, status int, o order, err error) {
	if err != nil {
		slog.Error("request failed", "error", err)
		http.Error(w, "try again later", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(o) // fails only when the client has gone
}
