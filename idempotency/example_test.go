package idempotency_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/outbox/outbox"
	"github.com/outbox/outbox/idempotency"
)

// accountKey is where the service's authentication puts the caller.
type accountKey struct{}

func accountOf(r *http.Request) string {
	account, _ := r.Context().Value(accountKey{}).(string)
	return account
}

// The charge, its event and the response commit together. The retry gets that response, and runs nothing.
func Example() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	if err := idempotency.Migrate(ctx, pool); err != nil {
		log.Fatal(err)
	}
	guard, err := idempotency.New(pool, accountOf, idempotency.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()
	defer guard.Close()

	charges := guard.Handler(func(w http.ResponseWriter, r *http.Request, tx idempotency.Tx) {
		var id string
		err := tx.QueryRow(r.Context(), "insert into charges (note) values ($1) returning id::text", r.FormValue("note")).Scan(&id)
		if err == nil {
			err = outbox.Emit(r.Context(), tx, outbox.Event{AggregateType: "payment", AggregateID: id, Type: "PaymentCharged", Payload: struct{}{}})
		}
		if err != nil {
			http.Error(w, "try again", http.StatusInternalServerError) // rolls back, and frees the key
			return
		}
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, "charge ", id)
	})

	for range 2 {
		r := httptest.NewRequestWithContext(context.WithValue(ctx, accountKey{}, "acme"), http.MethodPost, "/charges?note=tea", http.NoBody)
		r.Header.Set("Idempotency-Key", "8e03978e-40d5-43e8-bc93-6894a57f9324")
		w := httptest.NewRecorder()
		charges.ServeHTTP(w, r)
		fmt.Printf("%d %s, replayed: %q\n", w.Code, w.Body, w.Header().Get("Idempotent-Replayed"))
	}
	// It prints:
	//  201 charge 1, replayed: ""
	//  201 charge 1, replayed: "true"
}

// A crash after the provider's answer rolls back, and the client's retry calls the provider again.
// The provider sees the same key, and does not charge twice.
func ExampleTx_providerKey() {
	var guard *idempotency.Guard // from idempotency.New

	http.Handle("POST /charges", guard.Handler(func(w http.ResponseWriter, r *http.Request, tx idempotency.Tx) {
		call, _ := http.NewRequestWithContext(r.Context(), http.MethodPost, os.Getenv("PROVIDER_URL"), strings.NewReader("amount=1000"))
		call.Header.Set("Idempotency-Key", tx.ProviderKey("charge"))
		answer, err := http.DefaultClient.Do(call)
		if err != nil {
			http.Error(w, "try again", http.StatusBadGateway)
			return
		}
		defer answer.Body.Close()
		// Record the provider's answer through tx.
	}))
}

// A refusal commits, like any final answer. Undo first takes back what must not stay.
func ExampleTx_undo() {
	var guard *idempotency.Guard // from idempotency.New

	http.Handle("POST /withdrawals", guard.Handler(func(w http.ResponseWriter, r *http.Request, tx idempotency.Tx) {
		var balance int64
		err := tx.QueryRow(r.Context(), "update accounts set balance = balance - 1000 where id = $1 returning balance", accountOf(r)).Scan(&balance)
		switch {
		case err != nil:
			http.Error(w, "try again", http.StatusInternalServerError)
		case balance < 0:
			_ = tx.Undo(r.Context()) // If this fails, the client gets 500 and nothing commits.
			http.Error(w, "insufficient funds", http.StatusPaymentRequired)
		}
	}))
}

// Routers and generated servers take a func(http.Handler) http.Handler. Their handlers find the Tx in the context.
func ExampleGuard_Handler_router() {
	var guard *idempotency.Guard // from idempotency.New
	var api http.Handler         // the router

	type txKey struct{}
	middleware := func(next http.Handler) http.Handler {
		guarded := guard.Handler(func(w http.ResponseWriter, r *http.Request, tx idempotency.Tx) {
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), txKey{}, tx)))
		})
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost || r.Method == http.MethodPatch {
				guarded.ServeHTTP(w, r)
			} else {
				next.ServeHTTP(w, r)
			}
		})
	}
	http.Handle("/", middleware(api))
}
