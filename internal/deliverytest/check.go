package deliverytest

import (
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/record"
	"github.com/outbox/outbox/internal/stacktest"
	"github.com/outbox/outbox/internal/topics"
)

// ID returns the id of a record's event.
func ID(r *kgo.Record) string { return string(record.Header(r, record.HeaderID)) }

// Records returns what a topic holds now, in order within each partition.
func (o *Outbox) Records(topic string) (records []*kgo.Record) {
	o.t.Helper()
	p := o.Open()
	defer p.Close()
	ranges, err := topics.Retained(o.t.Context(), p, topic)
	require.NoError(o.t, err)
	require.NoError(o.t, topics.Read(o.t.Context(), p, ranges, func(r *kgo.Record) error {
		records = append(records, r)
		return nil
	}))
	return records
}

// Arrivals returns the ids in the route's topic by key, in the order of their first copies.
func (o *Outbox) Arrivals() map[string][]string {
	o.t.Helper()
	arrivals, seen := map[string][]string{}, map[string]bool{}
	for _, r := range o.Records(o.Topic) {
		if id := ID(r); !seen[id] {
			arrivals[string(r.Key)], seen[id] = append(arrivals[string(r.Key)], id), true
		}
	}
	return arrivals
}

// Committed returns the ids of the route's rows by aggregate, in the order of their commits where the writers
// have counted them, and else of their inserts.
func (o *Outbox) Committed() map[string][]string {
	o.t.Helper()
	rows, _ := o.DB.Query(o.t.Context(), `select aggregate_id, array_agg(id::text order by (to_jsonb(payload) ->> 'n')::int, seq)
		from outbox.events where aggregate_type = 'order' group by 1`)
	committed := map[string][]string{}
	var key string
	var ids []string
	_, err := pgx.ForEachRow(rows, []any{&key, &ids}, func() error {
		committed[key] = slices.Clone(ids)
		return nil
	})
	require.NoError(o.t, err)
	return committed
}

// AwaitArrival waits until Kafka has every row that has committed by now, and returns Arrivals.
func (o *Outbox) AwaitArrival() (arrivals map[string][]string) {
	o.t.Helper()
	committed := Column[string](o, `select id::text from outbox.events where aggregate_type = 'order'`)
	stacktest.Eventually(o.t, "every committed row to reach Kafka", func() bool {
		arrivals = o.Arrivals()
		arrived := map[string]bool{}
		for _, ids := range arrivals {
			for _, id := range ids {
				arrived[id] = true
			}
		}
		return !slices.ContainsFunc(committed, func(id string) bool { return !arrived[id] })
	})
	return arrivals
}

// RequireDelivered checks, once the writers have stopped, that Kafka gets the committed rows and no others, in order.
func (o *Outbox) RequireDelivered() {
	o.t.Helper()
	committed := o.Committed()
	require.NotEmpty(o.t, committed)
	require.Equal(o.t, committed, o.AwaitArrival())
}
