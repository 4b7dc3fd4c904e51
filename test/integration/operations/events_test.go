package operations_test

import (
	"os"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/deadletter"
	"github.com/outbox/outbox/internal/inspect"
	"github.com/outbox/outbox/internal/record"
	"github.com/outbox/outbox/internal/stacktest"
)

// Text that would retitle the window, clear the screen and reverse the line, were it printed as it is.
const (
	controlKey     = "\x1b]0;title\a\r\n"
	controlPayload = "{\"poison\": \"\u009b2J\u202e\"}"
	controls       = "\x1b\a\r\u009b\u202e"
)

func TestPing(t *testing.T) {
	t.Parallel()
	o := operate(t, stacktest.Apply(t))
	pings := lines[struct{ Seconds float64 }](t, o.Must("ping", "--count=2", "--timeout=2m", "-o", "json"))
	require.Len(t, pings, 2)
	assert.Positive(t, pings[1].Seconds)
	assert.Empty(t, o.records(), "no consumer sees a canary")
	assert.Zero(t, o.count("select count(*) from outbox.events"))

	require.NoError(t, o.clients.Connect.Pause(t.Context(), o.Name))
	lost := o.Ctl("ping", "--timeout=20s") // which also covers connecting and inserting
	assert.Equal(t, 3, lost.Status, lost)
	assert.Contains(t, lost.Stdout, "did not reach")
}

func TestPingBeforeApply(t *testing.T) {
	t.Parallel()
	assert.Contains(t, stacktest.NewPipeline(t).Ctl("ping").Stderr, "does not exist; run: outbox-ctl apply")
}

func TestTraceClaimsNothingOfAServerThatIsDown(t *testing.T) {
	t.Parallel()
	db := stacktest.Postgres(t)
	p := stacktest.NewPipeline(t, "database: {url: '"+db.URL()+"'}")
	require.NoError(t, db.Stop())

	result := p.Ctl("trace", "019b7c3e-5a10-7cc2-9d41-6f0e8a2b7d55")
	assert.Equal(t, 1, result.Status, result)
	assert.Regexp(t, `row +unknown\n`, result.Stdout)
	assert.Contains(t, result.Stdout, "cannot reach the source database")
	assert.Contains(t, p.Ctl("trace").Stderr, "takes one argument: the event's id")
}

func TestTail(t *testing.T) {
	t.Parallel()
	o := operate(t, stacktest.Apply(t, "routes: {refund: {topic: $NAME.order, partitions: 3}, payment: {topic: $NAME.payment, partitions: 1}}"))
	earlier := o.Insert("earlier", `{"n": 123456789012345678901234567890}`)
	o.until("the event in Kafka", published)

	live := o.start("tail")
	live.Await("its start", printed("reading "))
	o.sql(`insert into outbox.events (aggregate_type, aggregate_id, event_type, payload)
		values ('refund', '7', 'Refunded', '{}'), ('payment', '7', 'Paid', '{}'), ('order', '7', 'OrderPaid', '{}')`)
	o.Must("ping", "--timeout=2m")
	o.Insert(controlKey, controlPayload)
	live.Await("four events", func(r stacktest.Result) bool { return strings.Count(r.Stdout, "\n") >= 4 })
	live.Signal(os.Interrupt)
	result := live.Wait()
	assert.Zero(t, result.Status)
	assert.Equal(t, 4, strings.Count(result.Stdout, "\n"), "neither the earlier event nor the canary")
	assert.Contains(t, result.Stdout, `order/\x1b]0;title\a\r\n`)
	assert.False(t, strings.ContainsAny(result.Stdout, controls))

	first := func(filter ...string) inspect.Event {
		t.Helper()
		result := o.Must(append([]string{"tail", "--since=1h", "--count=1", "-o", "json"}, filter...)...)
		assert.False(t, strings.ContainsAny(result.Stdout, controls))
		return decode[inspect.Event](t, result)
	}
	assert.Equal(t, "OrderPaid", first("--route=order", "--key=7").Type, "not the refund on the same topic")
	assert.Equal(t, o.Name+".payment", first("--type=Paid").Topic)
	assert.JSONEq(t, controlPayload, string(first("--key="+controlKey).Payload))
	old := first("--key=earlier")
	assert.Equal(t, earlier, old.ID)
	assert.Contains(t, string(old.Payload), "123456789012345678901234567890")

	misspelt := o.Ctl("tail", "--route=ordre")
	assert.Equal(t, 2, misspelt.Status)
	assert.Contains(t, misspelt.Stderr, `no route "ordre"`)
}

func (o operator) trace(id string, args ...string) inspect.Trace {
	o.t.Helper()
	return decode[inspect.Trace](o.t, o.Ctl(append([]string{"trace", id, "-o", "json"}, args...)...))
}

func TestTrace(t *testing.T) {
	t.Parallel()
	o := streaming(t, withGroup)
	stop := o.consume(refusePoison)
	applied, dead, held := o.Insert("42", "{}"), o.Insert(controlKey, controlPayload), o.Insert(controlKey, "{}")
	o.until("the group to catch up", caughtUp)
	stop()
	o.Insert("42", "{}")
	waiting := o.Insert("42", "{}")
	o.until("the events in Kafka", published)

	trace := o.trace(strings.ToUpper(applied))
	assert.Equal(t, "42", trace.Row.AggregateID)
	assert.Equal(t, deadletter.Applied, trace.Groups[0].State)
	for _, r := range o.records() {
		assert.Equal(t, string(record.Header(r, record.HeaderID)) == applied, r.Partition == trace.Record.Partition && r.Offset == trace.Record.Offset)
	}
	assert.Equal(t, deadletter.Dead, o.trace(dead).Groups[0].State)
	text := o.Must("trace", dead).Stdout
	assert.Contains(t, text, `(permanent): cannot digest \u009b2J\u202e`)
	assert.False(t, strings.ContainsAny(text, controls))
	assert.Contains(t, o.Must("trace", held).Stdout, "held behind dead letter "+dead)
	assert.Contains(t, o.Must("trace", waiting).Stdout, "waiting behind 1 record")

	o.sql("delete from outbox.events where id = '%s'", applied)
	pruned := o.trace(applied)
	assert.Nil(t, pruned.Row)
	assert.Equal(t, trace.Record, pruned.Record)
	assert.Equal(t, trace.Groups, pruned.Groups)

	require.NoError(t, o.clients.Connect.Pause(t.Context(), o.Name))
	unpublished := o.trace(o.Insert("42", "{}"))
	assert.NotNil(t, unpublished.Row)
	assert.Nil(t, unpublished.Record)
	assert.Equal(t, inspect.Waiting, unpublished.Groups[0].State)

	for _, unknown := range []string{uuid.NewString(), "no'uuid"} {
		result := o.Ctl("trace", unknown)
		assert.Equal(t, 3, result.Status, result)
		assert.Contains(t, result.Stdout, "not among the 11 records")
	}
	assert.Contains(t, o.trace(uuid.NewString(), "--limit=4").Unseen[0], "raise --limit")
}
