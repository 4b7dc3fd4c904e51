package examples_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStepKilledInATransactionLeavesNoTrace(t *testing.T) {
	t.Parallel()
	e := newExample(t, "enrich")
	source, enriched := e.name+"-events", e.name+"-enriched"
	require.Zero(t, e.start("topic").Wait().Status)
	e.apply("sales")
	sell := func(customer, cents string) {
		e.exec(`insert into outbox.events (aggregate_type, aggregate_id, event_type, payload)
			values ('sale', 'till-1', 'SaleMade', jsonb_build_object('customer', $1::text, 'cents', $2::jsonb))`, customer, cents)
	}

	// All four are waiting in one partition when the step starts, so they share a transaction. It stops at the last.
	e.exec(`alter table customers rename to people;
		create view customers as select id, case when id <> 'bo' then region when stop_here() then region end as region from people;
		update people set region = 'aborted'`)
	sell("ada", "1")
	sell("ada", "2")
	sell("ada", "3")
	sell("bo", "4")
	originals := e.records(source, 4)
	release := e.hold()
	e.start("report")
	step := e.start("step")

	e.awaitStop()
	for _, record := range e.records(enriched, 3) {
		require.True(t, record.Attrs.IsTransactional())
		require.Contains(t, string(record.Value), "aborted")
	}
	e.kill(step, e.name+"-step")
	release()

	// The aborted records come first and have the same ids, so they would win if the report read them.
	e.exec("update people set region = 'committed'")
	e.start("step")
	e.resend(originals)
	sell("ada", "5")
	e.await("the last sale", "select from report where cents = 5")
	assert.Equal(t,
		e.texts("select format('%s committed %s', id, payload->'cents') from outbox.events where aggregate_type = 'sale' order by seq"),
		e.texts("select format('%s %s %s', event_id, region, cents) from report order by line"))

	sell("ada", `"not a number"`)
	e.await("a dead letter for what the step cannot read", "select from dedupe.parked where state = 'dead'")
	e.awaitCaughtUp(e.name+"-step", source)
}
