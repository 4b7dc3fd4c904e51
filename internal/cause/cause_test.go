package cause

import (
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var reserved = Effect{
	Cause: Event{ID: "0199c1f2-7b3a-7c55-8e11-3a5f0c9d2b41", Topic: "orders"},
	Type:  "Reserved", AggregateType: "stock", AggregateID: "A-1",
}

func firstID(group string, change func(*Effect)) uuid.UUID {
	effect := reserved
	change(&effect)
	return (&Call{Group: group}).NextID(effect)
}

// The value was worked out apart from this code, with sha256sum.
func TestTheDerivationNeverChanges(t *testing.T) {
	assert.Equal(t, "0199c1f2-7b3a-8fcc-8c98-43c693a95c40", (&Call{Group: "inventory"}).NextID(reserved).String())
}

func TestEveryPartCounts(t *testing.T) {
	call := &Call{Group: "g"}
	ids := []uuid.UUID{
		call.NextID(reserved),
		call.NextID(reserved),
		firstID("h", func(*Effect) {}),
		firstID("g", func(e *Effect) { e.Type = "Released" }),
		firstID("g", func(e *Effect) { e.AggregateType = "bin" }),
		firstID("g", func(e *Effect) { e.AggregateID = "A-2" }),
		firstID("g", func(e *Effect) { e.AggregateType, e.AggregateID = "stockA", "-1" }),
		firstID("g", func(e *Effect) { e.Cause.ID = "17" }),
		firstID("g", func(e *Effect) { e.Cause = Event{ID: "17", Topic: "refunds"} }),
	}
	for i, id := range ids {
		assert.NotContains(t, ids[:i], id)
	}
}

func TestWhatDoesNotCount(t *testing.T) {
	want := firstID("g", func(*Effect) {})
	assert.Equal(t, want, firstID("g", func(e *Effect) { e.Cause.Topic, e.Cause.Traceparent = "orders-v2", "00-t" }))
	assert.Equal(t, want, firstID("g", func(e *Effect) { e.Cause.ID = strings.ToUpper(e.Cause.ID) }))

	busy := &Call{Group: "g"}
	busy.NextID(Effect{Cause: reserved.Cause, Type: "Audited"})
	busy.NextID(Effect{Cause: Event{ID: "neighbour"}, Type: reserved.Type, AggregateType: reserved.AggregateType, AggregateID: reserved.AggregateID})
	assert.Equal(t, want, busy.NextID(reserved))
}

func TestTimeOrderSurvivesHops(t *testing.T) {
	second := firstID("g", func(*Effect) {})
	third := firstID("h", func(e *Effect) { e.Cause.ID = second.String() })
	assert.Equal(t, "0199c1f2-7b3a-8", third.String()[:15])
	assert.NotEqual(t, second, third)
}

func TestFind(t *testing.T) {
	a, b := Event{ID: "a"}, Event{ID: "b"}
	single := &Call{Events: []Event{a}}
	batch := &Call{Batch: true, Events: []Event{a, b, {ID: "7", Topic: "x"}, {ID: "7", Topic: "y"}}}

	got, err := single.Find("")
	require.NoError(t, err)
	assert.Equal(t, a, got)
	got, err = batch.Find("b")
	require.NoError(t, err)
	assert.Equal(t, b, got)

	_, err = single.Find("b")
	require.ErrorContains(t, err, "not the id of an event")
	_, err = (&Call{Batch: true, Events: []Event{a}}).Find("")
	require.ErrorContains(t, err, "set Event.Cause")
	_, err = batch.Find("7")
	require.ErrorContains(t, err, "two topics")
}
