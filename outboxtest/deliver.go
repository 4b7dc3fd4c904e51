package outboxtest

import (
	"cmp"
	"context"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox"
	"github.com/outbox/outbox/dedupe"
	"github.com/outbox/outbox/internal/consumer"
	"github.com/outbox/outbox/internal/payload"
	"github.com/outbox/outbox/internal/record"
)

// Result counts what became of delivered events.
type Result struct {
	Applied, Duplicates, Ignored int
}

// Deliver claims the events and runs the consumer's handlers on them, as one batch, inside tx. The
// consumer is not run, and its brokers are never dialled. An event with no ID gets a new one.
//
// Nothing is retried. If an event would fail, Deliver undoes the batch, leaves tx usable and returns
// the error, which errors.Is finds the handler's own in.
func (o *Outbox) Deliver(t testing.TB, tx pgx.Tx, c *dedupe.Consumer, events ...outbox.Event) (Result, error) {
	t.Helper()
	return DeliverRecords(t, tx, c, o.records(t, c, events)...)
}

// DeliverTwice delivers the events and then copies of them, as Kafka may. It fails the test unless all
// are applied the first time and none the second.
func (o *Outbox) DeliverTwice(t testing.TB, tx pgx.Tx, c *dedupe.Consumer, events ...outbox.Event) {
	t.Helper()
	records := o.records(t, c, events)
	for _, want := range []Result{{Applied: len(events)}, {Duplicates: len(events)}} {
		got, err := DeliverRecords(t, tx, c, records...)
		must(t, "deliver", err)
		if got != want {
			t.Fatalf("outboxtest: a delivery gave %+v, want %+v", got, want)
		}
	}
}

// DeliverRecords is [Outbox.Deliver] for records in any form, such as another system's.
func DeliverRecords(t testing.TB, tx pgx.Tx, c *dedupe.Consumer, records ...*kgo.Record) (Result, error) {
	t.Helper()
	must(t, "register the group in the tables that New installs", registerGroup(t.Context(), tx, engineOf(c).Config().Group))
	outcomes, err := engineOf(c).Deliver(t.Context(), tx, records...)
	counts := map[consumer.Outcome]int{}
	for _, outcome := range outcomes {
		counts[outcome]++
	}
	return Result{Applied: counts[consumer.Applied], Duplicates: counts[consumer.Duplicate], Ignored: counts[consumer.Ignored]}, err
}

// registerGroup commits a new group's row apart from tx. Left to tx, it would make every other
// transaction of that group wait for the end of this test. The pool may have no connection to spare.
func registerGroup(ctx context.Context, tx pgx.Tx, group string) error {
	var needless bool
	err := tx.QueryRow(ctx, `select exists (select from dedupe.groups where name = $1)
		or current_setting('transaction_isolation') <> 'read committed' -- tx would not see the row`, group).Scan(&needless)
	if err != nil || needless {
		return err
	}
	return execApart(ctx, tx.Conn().Config(), "select dedupe.group_id($1)", group)
}

func engineOf(c *dedupe.Consumer) *consumer.Engine { return (*consumer.Engine)(c) }

// records puts each event on its route's topic, or else on the consumer's first: the events that a
// service consumes usually come from another's outbox.
func (o *Outbox) records(t testing.TB, c *dedupe.Consumer, events []outbox.Event) []*kgo.Record {
	t.Helper()
	topics := engineOf(c).Config().Topics
	records := make([]*kgo.Record, len(events))
	for i, e := range events {
		topic := o.topic(e.AggregateType)
		if !slices.Contains(topics, topic) {
			topic = topics[0]
		}
		records[i] = recordOf(t, topic, e)
		records[i].Offset = int64(i)
	}
	return records
}

func recordOf(t testing.TB, topic string, e outbox.Event) *kgo.Record {
	t.Helper()
	now := time.Now()
	row := record.Row{
		ID: cmp.Or(e.ID, uuid.Must(uuid.NewV7()).String()), AggregateType: e.AggregateType, AggregateID: e.AggregateID,
		EventType: e.Type, Version: cmp.Or(e.Version, 1), OccurredAt: cmp.Or(e.OccurredAt, now), Topic: topic,
	}
	var err error
	row.Payload, err = payload.Encode(e.Payload)
	must(t, "encode the payload of "+e.Type, err)
	if e.Metadata != nil {
		row.Metadata, err = payload.Encode(e.Metadata)
		must(t, "encode the metadata of "+e.Type, err)
	}
	r := row.Record()
	r.Timestamp = now
	return r
}
