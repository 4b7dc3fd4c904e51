package outbox_test

import (
	"context"
	"testing"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox"
	"github.com/outbox/outbox/dedupe"
	"github.com/outbox/outbox/internal/record"
	"github.com/outbox/outbox/internal/stacktest"
	"github.com/outbox/outbox/outboxtest"
)

// newConsumer is never run, so its broker is never dialled.
func newConsumer(t *testing.T, pool *pgxpool.Pool) *dedupe.Consumer {
	c, err := dedupe.New(pool, dedupe.Config{Brokers: []string{"127.0.0.1:1"}, Group: "g", Topics: []string{"orders"}})
	require.NoError(t, err)
	return c
}

func TestEmitInsideAHandler(t *testing.T) {
	t.Parallel()
	tb := newTable(t, outbox.DefaultSchema, "jsonb")
	o := outboxtest.New(t, tb.owner, outboxtest.Config{})
	_, err := tb.owner.Exec(t.Context(), "grant usage on schema dedupe to public; grant all on all tables in schema dedupe to public;"+
		"grant execute on all functions in schema dedupe to public")
	require.NoError(t, err)
	writer := stacktest.Pool(t, tb.writerURL)

	// Each cause gives two events that differ in nothing, for an aggregate that all causes share.
	single, batch := newConsumer(t, writer), newConsumer(t, writer)
	dedupe.Handle(single, "Cause", func(ctx context.Context, tx dedupe.Tx, e dedupe.Event[int]) error {
		require.NoError(t, outbox.Emit(ctx, tx, order(e.Payload)))
		return outbox.Emit(ctx, tx, order(e.Payload))
	})
	dedupe.HandleBatch(batch, "Cause", func(ctx context.Context, tx dedupe.Tx, causes []dedupe.Event[int]) error {
		var events []outbox.Event
		for _, e := range causes {
			event := order(e.Payload)
			event.Cause = e.ID
			events = append(events, event, event)
		}
		return outbox.Emit(ctx, tx, events...)
	})
	cause := func(n string, traceparent *string) *kgo.Record {
		return record.Row{ID: uuid.NewString(), AggregateID: n, EventType: "Cause", Payload: []byte(n), Traceparent: traceparent}.Record()
	}
	one, two := cause("1", new(traceparent)), cause("2", nil)
	// run delivers each batch as if no claim had survived.
	run := func(c *dedupe.Consumer, batches ...[]*kgo.Record) {
		for _, records := range batches {
			require.NoError(t, pgx.BeginFunc(t.Context(), writer, func(tx pgx.Tx) error {
				result, err := outboxtest.DeliverRecords(t, tx, c, records...)
				require.NoError(t, err)
				require.Equal(t, len(records), result.Applied)
				_, err = tx.Exec(t.Context(), "delete from dedupe.claims")
				return err
			}))
		}
	}
	takeIDs := func() (ids []string) {
		for _, row := range tb.take(t) {
			ids = append(ids, row.ID)
			assert.Equal(t, string(row.Payload) == "1", row.Traceparent != nil && *row.Traceparent == traceparent, "the trace of cause %s", row.Payload)
		}
		return ids
	}

	run(single, []*kgo.Record{one, two})
	want := takeIDs()
	require.Len(t, want, 4)

	t.Run("the ids do not depend on the batches", func(t *testing.T) {
		run(batch, []*kgo.Record{one, two})
		assert.Equal(t, want, takeIDs())
		run(batch, []*kgo.Record{two}, []*kgo.Record{one})
		assert.ElementsMatch(t, want, takeIDs())
	})

	t.Run("rows that are still there are skipped", func(t *testing.T) {
		run(single, []*kgo.Record{one}, []*kgo.Record{one})
		run(batch, []*kgo.Record{one, two})
		assert.Equal(t, want, takeIDs())
	})

	t.Run("refusals", func(t *testing.T) {
		named := order(1)
		named.ID = uuid.NewString()
		for want, handle := range map[string]func(context.Context, dedupe.Tx, string) error{
			"set Event.Cause": func(ctx context.Context, tx dedupe.Tx, _ string) error { return outbox.Emit(ctx, tx, order(1)) },
			"nothing wrapped around it": func(ctx context.Context, tx dedupe.Tx, _ string) error {
				return outbox.Emit(ctx, struct{ dedupe.Tx }{tx}, order(1))
			},
			"duplicate key": func(ctx context.Context, tx dedupe.Tx, cause string) error {
				named.Cause = cause
				require.NoError(t, outbox.Emit(ctx, tx, named))
				return outbox.Emit(ctx, tx, named)
			},
		} {
			c := newConsumer(t, writer)
			dedupe.HandleBatch(c, "Cause", func(ctx context.Context, tx dedupe.Tx, causes []dedupe.Event[int]) error {
				return handle(ctx, tx, causes[0].ID)
			})
			tx := o.Begin(t)
			_, err := outboxtest.DeliverRecords(t, tx, c, one)
			assert.ErrorContains(t, err, want)
			require.NoError(t, tx.Rollback(t.Context()))
		}
	})
}
