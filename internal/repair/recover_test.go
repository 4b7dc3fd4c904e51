package repair_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/deliverytest"
	"github.com/outbox/outbox/internal/plan"
	"github.com/outbox/outbox/internal/repair"
	"github.com/outbox/outbox/internal/stacktest"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

func prepare(t *testing.T, o *deliverytest.Outbox) *repair.Recovery {
	t.Helper()
	recovery, err := repair.Prepare(t.Context(), plan.Runner{Pipeline: o.Open()}, repair.Options{})
	require.NoError(t, err)
	return recovery
}

func TestRowsOnTheirWayNeedNoRecovery(t *testing.T) {
	t.Parallel()
	o := deliverytest.Polling(t)
	o.Fill(5, 5)
	assert.True(t, prepare(t, o).Plan.Empty())
}

func TestRecoveryIsRefusedBeforeItStopsAnything(t *testing.T) {
	t.Parallel()
	for refusal, mistake := range map[string]func(*deliverytest.Outbox){
		"other_relay": func(o *deliverytest.Outbox) { o.Exec(`update outbox.pipeline set relay = 'debezium'`) },
		"not_applied": func(o *deliverytest.Outbox) { o.Exec(`delete from outbox.pipeline`) },
		"renamed":     func(o *deliverytest.Outbox) { o.Edit("name: $NAME_other") },
		"no_route": func(o *deliverytest.Outbox) {
			o.Edit("routes: {order: null, payment: {topic: $NAME.payment, partitions: 1}}")
			o.Apply()
			o.DeleteTopic(o.Topic)
		},
	} {
		t.Run(refusal, func(t *testing.T) {
			t.Parallel()
			o := deliverytest.Polling(t)
			o.Fill(5, 5)
			o.Lose("seq = 5", nil)
			mistake(o)

			recovery := prepare(t, o)
			require.Len(t, recovery.Plan.Refusals, 1)
			assert.Equal(t, refusal, recovery.Plan.Refusals[0].Name)
			assert.False(t, recovery.Runnable())
		})
	}
}

func TestAConsumersDatabaseThatIsDownHoldsNoRecoveryUp(t *testing.T) {
	t.Parallel()
	down := stacktest.Postgres(t)
	require.NoError(t, down.Stop())
	o := deliverytest.Polling(t)
	o.Fill(5, 5)
	o.Lose("seq = 5", nil)
	o.Edit("consumers: {$NAME: {topics: [$NAME.order], database: '" + down.URL() + "'}}")

	recovery := prepare(t, o)
	require.NoError(t, recovery.Run(t.Context()))
	assert.EqualValues(t, 1, recovery.Sent)
	o.RequireDelivered()
}

func TestASoundSlotIsKept(t *testing.T) {
	t.Parallel()
	o := deliverytest.Debezium(t)
	titles := func() (titles []string) {
		for _, step := range prepare(t, o).Plan.Steps {
			titles = append(titles, step.Title)
		}
		return titles
	}
	assert.Empty(t, titles())

	o.DeleteTopic("__debezium-heartbeat." + o.Name)
	assert.NotContains(t, titles(), "drop slot "+o.Name)

	o.Apply()
	require.NoError(t, o.Open().Connect.Stop(t.Context(), o.Name))
	o.Fill(5, 5)
	o.Age("1 minute")
	stopped := titles()
	assert.Contains(t, stopped, "start connector "+o.Name)
	assert.NotContains(t, stopped, "drop slot "+o.Name)
}
