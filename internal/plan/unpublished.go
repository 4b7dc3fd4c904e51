package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/outbox/outbox/internal/audit"
	"github.com/outbox/outbox/internal/connectors"
	"github.com/outbox/outbox/internal/observe"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/words"
)

const (
	// inFlight is how long a relay at work gets for the events that are on their way.
	inFlight = 15 * time.Second
	// peekLimit bounds the changes decoded from a slot, which PostgreSQL collects on a disk that may be nearly full.
	peekLimit = 100_000
)

// unpublished says which events Kafka lacks, or why that cannot be told. It returns "" if there are none, and for a
// mapped table whose slot is in use: that can be read only once the connector has stopped.
func unpublished(ctx context.Context, p *pipeline.Pipeline, o *observe.Observation) string {
	var events int64
	var err error
	switch db := o.Database; {
	case db.Table == nil:
	case p.Spec.OwnsTable():
		if err = o.Kafka.Err; err == nil {
			var report audit.Report
			report, err = audit.New(p).Verify(ctx, audit.Options{Wait: inFlight})
			events = report.Missing.Count + report.Pending.Count
		}
	case db.Slot == nil || db.Slot.Active():
	case db.Slot.Lost():
		err = fmt.Errorf("slot %s is lost", db.Slot.Name)
	case db.PublicationFault(p.Spec) != "":
		err = fmt.Errorf("publication %s %s", p.Spec.Publication(), db.PublicationFault(p.Spec))
	default:
		var offset *connectors.Offset
		if o.Connect != nil {
			offset = o.Connect.Offset
		}
		events, err = insertsInSlot(ctx, p, *cmp.Or(offset, &connectors.Offset{}))
	}
	switch {
	case err != nil:
		return fmt.Sprintf("cannot tell whether every event is published: %v", err)
	case events > 0:
		return fmt.Sprintf("Kafka lacks %s of %s", words.Count(events, "event"), table(p.Spec))
	}
	return ""
}

// allPublished runs once the relay has stopped.
func allPublished(ctx context.Context, r Runner) error {
	var o observe.Observation
	err := r.Await(ctx, func() (string, error) {
		o.Database = observe.ReadDatabase(ctx, r.Pipeline)
		if slot := o.Database.Slot; slot != nil && slot.Active() && !r.Spec.OwnsTable() {
			return "the connector to let go of slot " + slot.Name, nil
		}
		return "", o.Database.Err
	})
	if err != nil {
		return err
	}
	if !r.Spec.OwnsTable() && r.Connect != nil {
		if o.Connect = observe.ReadConnect(ctx, r.Pipeline); o.Connect.Err != nil {
			return o.Connect.Err
		}
	}
	if lacking := unpublished(ctx, r.Pipeline, &o); lacking != "" {
		return fmt.Errorf("%s; stop the writers and try again, or pass --allow %s", lacking, Unpublished)
	}
	return nil
}

// In pgoutput, a message starts with its kind, and an insert goes on with its table's oid.
const peekSlot = `
select (lsn - '0/0')::numeric, get_byte(data, 0) = ascii('C'),
       get_byte(data, 0) = ascii('I') and substr(data, 2, 4) = oidsend($4::text::regclass)
from pg_logical_slot_peek_binary_changes($1, null, $3, 'proto_version', '1', 'publication_names', $2)`

// insertsInSlot counts the table's inserts that come after the stored offset, and leaves the slot where it is.
func insertsInSlot(ctx context.Context, p *pipeline.Pipeline, offset connectors.Offset) (int64, error) {
	var inserts, changes int64
	sentAtOffset := offset.Rows
	var lsn uint64
	var commit, insert bool
	rows, _ := p.DB.Query(ctx, peekSlot, p.Spec.Slot(), quoted(p.Spec.Publication()), peekLimit, p.Events()) // ForEachRow returns the error
	_, err := pgx.ForEachRow(rows, []any{&lsn, &commit, &insert}, func() error {
		changes++
		// Changes come in the order of their commits, so everything up to the last one sent has been sent.
		switch {
		case commit && lsn <= offset.Commit:
			inserts = 0
		case insert && lsn == offset.LSN && sentAtOffset > 0:
			inserts, sentAtOffset = 0, sentAtOffset-1
		case insert:
			inserts++
		}
		return nil
	})
	if err == nil && inserts == 0 && changes >= peekLimit {
		err = errors.New("the slot holds too many changes to look through")
	}
	return inserts, err
}
