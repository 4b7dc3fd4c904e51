package operations_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/dedupe"
	"github.com/outbox/outbox/internal/check"
	"github.com/outbox/outbox/internal/health"
	"github.com/outbox/outbox/internal/stacktest"
	"github.com/outbox/outbox/internal/topics"
)

func (o operator) allApplied() {
	o.t.Helper()
	o.whole()
	o.until("the group to catch up", caughtUp)
	assert.Zero(o.t, o.count("select count(*) from outbox.events where aggregate_type = 'order' and id not in (select id from dedupe.claims)"))
}

func TestStalledConsumer(t *testing.T) {
	t.Parallel()
	o := streaming(t, withGroup)
	absent := o.diagnosis("consumer", "has no running consumer, and 6 events waiting", impatient)
	assert.Equal(t, o.Name, absent.Group)

	var blocked sync.RWMutex
	o.consume(func(context.Context, dedupe.Tx, dedupe.Event[order]) error {
		blocked.RLock()
		defer blocked.RUnlock()
		return nil
	}, kgo.ServerSideBalancer())
	o.until("the group to catch up", caughtUp)

	blocked.Lock()
	unblock := sync.OnceFunc(blocked.Unlock)
	defer unblock()
	o.Insert("1", "{}")
	o.diagnosis("consumer", "has stalled at offset", impatient)
	unblock()
	o.allApplied()
}

func TestConsumerAboutToFallOffTheTopic(t *testing.T) {
	t.Parallel()

	o := streaming(t, withGroup)
	// With no cleanup policy, Kafka cannot delete the records before the fix has run.
	_, err := o.clients.Admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{
		{Name: "cleanup.policy", Value: new("")}, {Name: "retention.ms", Value: new("2000")},
	}, o.Topic)
	require.NoError(t, err)

	o.runFix(o.diagnosis("consumer_retention", "Kafka deletes it at 2s"), "outbox-ctl apply")
	o.until("room again", func(r health.Report) bool { return named(r, "consumer_retention").Severity == check.OK })
	o.consume(refusePoison)
	o.allApplied()
}

func TestConsumerHasFallenOffTheTopic(t *testing.T) {
	t.Parallel()
	o := streaming(t, withGroup)
	stop := o.consume(refusePoison)
	o.until("the group to catch up", caughtUp)
	stop()
	o.write(6)
	o.until("the events in Kafka", published)
	o.Must("verify")
	retained, err := topics.Retained(t.Context(), o.clients, o.Topic)
	require.NoError(t, err)
	var ends kadm.Offsets
	for partition, r := range retained {
		ends.AddOffset(partition.Topic, partition.Number, r.End, -1)
	}
	_, err = o.clients.Admin.DeleteRecords(t.Context(), ends)
	require.NoError(t, err)

	gap := o.diagnosis("consumer_retention", "never read")
	o.runFix(gap, "outbox-ctl seek --group "+o.Name+" --accept-gap")
	assert.Contains(t, gap.Fix, "republish")
	o.Must("republish", "--route", "order", "--yes")
	o.consume(refusePoison)
	o.allApplied()
}

func TestDeadLettersAreCountedAndLeaveThePipelineHealthy(t *testing.T) {
	t.Parallel()
	o := streaming(t, withGroup)
	stop := o.consume(refusePoison)
	o.Insert("bad", `{"poison": "arsenic"}`)
	o.Insert("bad", "{}")
	o.Insert("bad", "{}")
	o.until("the group to catch up", caughtUp)

	report := o.status() // that look may have counted the dead letters just before it read the positions
	store := report.Groups[0].Store
	assert.Equal(t, []int64{1, 1, 2}, []int64{store.DeadLetters, store.HeldKeys, store.HeldEvents})
	assert.Equal(t, []health.Cause{{Reason: "permanent", EventType: "OrderCreated", Count: 1}}, store.Causes)
	assert.Positive(t, store.Bytes)
	assert.Equal(t, check.Warning, named(report, "dead_letters").Severity)

	stop()
	o.consume(func(context.Context, dedupe.Tx, dedupe.Event[order]) error { return nil })
	o.runFix(named(report, "dead_letters"), "outbox-ctl dlt list")
	stacktest.Eventually(t, "the replay", func() bool { return o.count("select count(*) from dedupe.parked") == 0 })
	o.allApplied()
}
