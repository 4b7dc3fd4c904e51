package deadletters_test

import (
	"crypto/rand"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/deadletter"
	"github.com/outbox/outbox/internal/record"
	"github.com/outbox/outbox/internal/stacktest"
)

func TestReplayRestoresOrderInOneGroup(t *testing.T) {
	f := newFixture(t)
	f.fail("a1", "order 17 has no stock")
	f.fail("b2", "order 23 has no stock")
	f.fail("c1", "the warehouse is closed")
	f.send("a1", "b1", "a2", "b2", "c1", "a3", "b3", "d1")
	f.consume(f.second)
	stop := f.consume(f.first)
	f.awaitOffset(f.first, 8)
	f.awaitEffects(f.first, "b1", "d1")

	summary := f.summary(f.first)
	assert.Equal(t, []int64{3, 3, 3}, []int64{summary.Dead, summary.Held, summary.HeldKeys})
	assert.Equal(t, []deadletter.Cause{{Reason: "permanent", Type: "Step", Dead: 3}}, summary.Causes)
	assert.Equal(t, deadletter.Applied, f.fate("b1").State)
	assert.Equal(t, deadletter.Unknown, f.fate("z9").State)
	assert.Contains(t, f.fate("a1").Error, "order 17")
	assert.Equal(t, idOf("a1"), f.fate("a3").HeldBy)

	assert.Regexp(t, `(?s)^2 dead letters holding 3 events  Step  permanent\n.*has no stock\n  oldest .*1 dead letter  Step.*in all: 3 dead`,
		f.ctl(0, "dlt list -g "+f.first).Stdout)
	f.assertJSON(0, `{"dead": 0, "errors": []}`, "dlt list -g "+f.second)
	f.assertJSON(0, `{"dead": 1, "held": 1}`, "dlt list --type Step --since 1h --key b -g "+f.first)
	f.assertJSON(0, `{"dead": 0}`, "dlt list --until 2000-01-01 -g "+f.first)
	assert.Regexp(t, `(?s)dead since.*order 17.*holding +2.*"a1".*held since.*"a2".*and 1 more`, f.ctl(0, "dlt show --key a --limit 2 -g "+f.first).Stdout)
	assert.Contains(t, f.ctl(1, "dlt show -g "+f.first, idOf("b1")).Stderr, "outbox-ctl trace")

	f.mend("a1")
	f.assertJSON(0, `{"dead": 2, "dry_run": true, "replayed": 0}`, "dlt replay --dry-run --error STOCK -g "+f.first)
	assert.Equal(t, deadletter.Dead, f.fate("a1").State)
	f.assertJSON(3, `{"replayed": 2, "applied": 1, "failed_again": 1, "waiting": 0}`, "dlt replay --error stock -g "+f.first)
	assert.Equal(t, []string{"a1", "a2", "a3", "b1", "d1"}, f.effects(f.first))

	// With no consumer a replay waits in the database, and asking again changes nothing.
	stop()
	f.mend("b2")
	f.mend("c1")
	assert.Contains(t, f.ctl(0, "dlt replay -g "+f.first).Stdout, "no consumer is running: 3 events run when one starts")
	f.assertJSON(0, `{"replayed": 0}`, "dlt replay -g "+f.first)
	f.send("b4", "b2")
	f.consume(f.first)
	for _, group := range []string{f.first, f.second} {
		f.awaitOffset(group, 10)
		f.awaitEffects(group, "a1", "a2", "a3", "b1", "b2", "b3", "b4", "c1", "d1")
	}
}

func TestDiscard(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"a1", "b1", "c1"} {
		f.fail(name, "refused")
	}
	f.send("a1", "a2", "b1", "b2", "b3", "c1", "c2")
	f.consume(f.first)
	f.awaitOffset(f.first, 7)

	assert.Contains(t, f.ctl(2, "dlt discard --yes -g "+f.first).Stderr, "say which to discard")
	assert.Contains(t, f.ctl(2, "dlt discard --yes --key a -g "+f.first, "--error", "").Stderr, "--error is empty")
	assert.Contains(t, f.ctl(2, "dlt discard --all -g "+f.first).Stderr, "pass --yes")
	assert.Contains(t, f.ctl(2, "dlt discard --all --yes").Stderr, "--group must name one of")
	assert.Contains(t, f.ctl(2, "dlt discard --all --yes -g "+f.bare).Stderr, ".database in the file")
	f.assertJSON(0, `{"dead": 3, "held": 4, "discarded": 0}`, "dlt discard --all --dry-run -g "+f.first)

	f.assertJSON(0, `{"discarded": 1, "discarded_held": 0}`, "dlt discard --yes -g "+f.first, "--id", idOf("a1"))
	f.assertJSON(0, `{"discarded": 1, "discarded_held": 2}`, "dlt discard --yes --key b --with-held -g "+f.first)
	assert.Contains(t, f.ctl(0, "dlt show -g "+f.first, idOf("b3")).Stdout, "discarded since")

	f.mend("a1")
	f.send("a1", "b2", "a3", "b4")
	f.awaitOffset(f.first, 11)
	f.awaitEffects(f.first, "a2", "a3", "b4")
	assert.Equal(t, deadletter.Held, f.fate("c2").State)
}

func TestOnlyWhatWasListedIsDiscarded(t *testing.T) {
	f := newFixture(t)
	f.fail("a1", "refused")
	f.fail("b1", "refused")
	f.send("a1", "a2")
	f.consume(f.first)
	f.awaitOffset(f.first, 2)
	picked, err := deadletter.Group{Name: f.first, DB: f.db}.Pick(t.Context(), deadletter.Selection{})
	require.NoError(t, err)

	f.send("b1", "a3") // while the operator reads the question
	f.awaitOffset(f.first, 4)
	dead, held, err := picked.Discard(t.Context(), true)
	require.NoError(t, err)
	assert.Equal(t, []int64{1, 1}, []int64{dead, held})
	f.awaitEffects(f.first, "a3")
	assert.Equal(t, deadletter.Dead, f.fate("b1").State)
}

func TestReplayingAPossibleDuplicateAsks(t *testing.T) {
	f := newFixture(t)
	f.send("a1")
	f.exec("select dedupe.group_id($1)", f.first)
	f.exec("update dedupe.groups set pruned_up_to = now() + interval '1 minute'")
	f.consume(f.first)
	f.awaitOffset(f.first, 1)

	assert.Contains(t, f.ctl(2, "dlt replay -g "+f.first).Stderr, "will be applied twice")
	assert.Empty(t, f.effects(f.first))
	f.assertJSON(0, `{"applied": 1}`, "dlt replay --yes -g "+f.first)
}

func TestTheLargestEventWithTheWorstErrorReachesTheTopic(t *testing.T) {
	f := newFixture(t)
	var padding strings.Builder
	for padding.Len() < record.DefaultMaxEventSize {
		padding.WriteString(rand.Text())
	}
	const unpadded = len(`{"name":"a1","padding":""}`+"a"+"Step"+"order"+"1"+"2026-01-02T03:04:05.000000Z") + 36
	largest := f.event(step{Name: "a1", Padding: padding.String()[:record.DefaultMaxEventSize-unpadded]})
	f.fail("a1", "\x00\xff\x1b[2J\u009b"+padding.String())
	f.produce(largest)
	f.consume(f.first)

	dead, err := record.ParseDeadLetter(stacktest.Records(t, record.DeadLetterTopic(f.topic, f.first), 1)[0])
	require.NoError(t, err)
	assert.Equal(t, f.first, dead.Group)
	assert.Equal(t, largest.Headers, dead.Original.Headers)
	assert.Equal(t, largest.Timestamp.UnixMilli(), dead.Original.Timestamp.UnixMilli())
	assert.Len(t, dead.Original.Value, len(largest.Value))

	for _, command := range []string{"dlt list", "dlt show", "-o json dlt show", "dlt show --topic " + record.DeadLetterTopic(f.topic, f.first)} {
		output := f.ctl(0, command+" -g "+f.first).Stdout
		assert.Contains(t, output, padding.String()[:100], command)
		assert.False(t, strings.ContainsAny(output, "\x00\x1b\u009b"), "%s can drive the terminal", command)
	}
}

func TestARecordThatIsNoEventCanBeSelected(t *testing.T) {
	f := newFixture(t)
	f.produce(&kgo.Record{Topic: f.topic, Value: []byte{0xff, 0}, Headers: []kgo.RecordHeader{{Key: "empty"}}})
	f.consume(f.first)
	f.awaitOffset(f.first, 1)

	var page struct {
		Letters []struct {
			ID, Reason     string
			Value, Headers json.RawMessage
		}
	}
	require.NoError(t, json.Unmarshal([]byte(f.ctl(0, "-o json dlt show -g "+f.first).Stdout), &page))
	require.Len(t, page.Letters, 1)
	letter := page.Letters[0]
	assert.Equal(t, "undecodable", letter.Reason)
	assert.JSONEq(t, `{"base64": "/wA="}`, string(letter.Value))
	assert.JSONEq(t, `[{"name": "empty", "value": null}]`, string(letter.Headers))
	f.assertJSON(0, `{"discarded": 1}`, "dlt discard --yes -g "+f.first, "--id", letter.ID)
}

func TestADatabaseWithNoTables(t *testing.T) {
	f := newFixture(t)
	f.exec("drop schema dedupe cascade")
	assert.Contains(t, f.ctl(1, "dlt list -g "+f.first).Stderr, "has no dedupe tables")
}
