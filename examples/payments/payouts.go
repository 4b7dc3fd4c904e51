package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/outbox/outbox/dedupe"
)

var providerClient = &http.Client{Timeout: time.Second}

// payOut may run several times for one event, since no rollback takes a call back.
// Each run sends the same key, by which the provider pays once.
func payOut(ctx context.Context, _ dedupe.Tx, e dedupe.Event[charge]) error {
	body, err := json.Marshal(e.Payload)
	if err != nil {
		return err
	}
	call, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+*providerAddr+"/payouts", bytes.NewReader(body))
	if err != nil {
		return err
	}
	call.Header.Set("Idempotency-Key", e.IdempotencyKey())

	answer, err := providerClient.Do(call)
	if err != nil {
		return dedupe.Unavailable(err) // It may have paid. Ask again until it says.
	}
	defer answer.Body.Close()
	switch {
	case answer.StatusCode >= http.StatusInternalServerError:
		return dedupe.Unavailable(fmt.Errorf("the provider answered %s", answer.Status))
	case answer.StatusCode != http.StatusOK:
		return fmt.Errorf("the provider refused: %s", answer.Status) // A few tries, then a dead letter.
	}
	return nil
}
