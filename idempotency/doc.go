// Package idempotency makes HTTP requests safe to retry, by the Idempotency-Key header.
//
// A [Guard] runs a handler inside the PostgreSQL transaction that holds the request's key. The handler's writes,
// the events that it emits and its response commit together, and the client gets the response only after that:
//
//	if err := idempotency.Migrate(ctx, pool); err != nil {
//		return err
//	}
//	guard, err := idempotency.New(pool, accountOf, idempotency.Config{})
//	if err != nil {
//		return err
//	}
//	defer guard.Close()
//
//	mux.Handle("POST /charges", guard.Handler(func(w http.ResponseWriter, r *http.Request, tx idempotency.Tx) {
//		// Write through tx, then answer as usual.
//	}))
//
// # What a client sees
//
// A retry of a finished request gets the stored status, headers and body, with Idempotent-Replayed: true. A retry of
// a request in flight gets 409 with Retry-After, at once. The same key with another method, target or body gets 422,
// and a missing or malformed key 400. These errors are application/problem+json.
//
// Keys belong to the caller that the [Scope] names, so one caller never sees another's response.
//
// # What commits
//
// The status decides. A 5xx, a 408, 425 or 429, a panic, a timeout or a crash rolls everything back and frees the
// key. Any other status commits, so a declined payment can record its decline. To refuse a request after writing,
// call Undo on the [Tx].
//
// # Calls to other systems
//
// A rollback cannot take back a call to a payment provider, and the retry makes that call again. Pass the provider
// the key that ProviderKey on the [Tx] returns: it is the same on every attempt.
package idempotency
