package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Deliver claims and handles records as one batch would, but in the caller's transaction and with no Kafka. It retries and
// parks nothing: on the first failure it undoes its work, which leaves tx usable, and returns the error.
func (e *Engine) Deliver(ctx context.Context, tx pgx.Tx, records ...*kgo.Record) ([]Outcome, error) {
	outcomes := make([]Outcome, len(records))
	err := pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error {
		calls := &calls{tx: &Tx{conn: tx.Conn()}, telemetry: e.telemetry}
		for i, r := range records {
			ev := new(Event)
			var err error
			if outcomes[i], err = e.claimAlone(ctx, tx, r, ev); err != nil {
				return err
			}
			if outcomes[i] == Applied {
				calls.events = append(calls.events, ev)
			}
		}
		f := calls.run(ctx, time.Time{})
		switch {
		case f == nil:
			return nil
		case f.stack != "":
			return fmt.Errorf("%w\n%s", f.err, f.stack)
		}
		return f.err
	})
	if err != nil {
		return nil, err
	}
	return outcomes, nil
}

func (e *Engine) claimAlone(ctx context.Context, tx pgx.Tx, r *kgo.Record, ev *Event) (Outcome, error) {
	e.read(r, ev)
	switch {
	case ev.ignored:
		return Ignored, nil
	case ev.verdict != nil:
		return dead, errors.New(ev.verdict.text)
	}
	var fresh pgtype.Bool
	err := tx.QueryRow(ctx, `select dedupe.claim($1::text, $2::uuid)`, e.config.Group, sqlClaim(ev)).Scan(&fresh)
	if !fresh.Bool {
		return Duplicate, err
	}
	return Applied, err
}
