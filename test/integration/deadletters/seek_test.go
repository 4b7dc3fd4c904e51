package deadletters_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/stacktest"
)

func (f *fixture) oneMove(from, to, lost, skipped, reread int, replaced bool) string {
	return fmt.Sprintf(`{"moves": [{"topic": %q, "partition": 0, "from": %d, "to": %d, "lost": %d, "skipped": %d, "reread": %d, "replaced": %t}]}`,
		f.topic, from, to, lost, skipped, reread, replaced)
}

// awaitGap waits until the first group has stopped and names the way out.
func (f *fixture) awaitGap() {
	f.t.Helper()
	stacktest.Eventually(f.t, "the consumer stops at the gap", func() bool {
		return strings.Contains(f.summary(f.first).Positions[0].Problem, "--accept-gap")
	})
}

func TestSeekToATimeAndBackWhileRunning(t *testing.T) {
	f := newFixture(t)
	old := f.event(step{Name: "a1"})
	old.Timestamp = time.Now().Add(-2 * time.Hour)
	f.produce(old)
	f.send("b1", "c1")

	// A group that has never run starts where it was sent.
	f.assertJSON(0, f.oneMove(-1, 1, 0, 1, 0, false), "seek --yes --to-time 1h -g "+f.first)
	f.consume(f.first)
	f.awaitOffset(f.first, 3)
	f.awaitEffects(f.first, "b1", "c1")

	assert.Contains(t, f.ctl(0, "seek --to-start --dry-run -g "+f.first).Stdout, "reads 3 again")
	assert.Contains(t, f.ctl(2, "seek --to-start -g "+f.first).Stderr, "pass --yes")
	f.assertJSON(0, `{"store": "database", "moves": []}`, "seek --accept-gap -g "+f.first)
	f.assertJSON(0, `{"moves": []}`, "seek --to-time 2999-01-01 -g "+f.first)

	f.assertJSON(0, f.oneMove(3, 0, 0, 0, 3, false), "seek --yes --partition 0 --to-offset 0 -g "+f.first)
	f.awaitOffset(f.first, 3)
	f.awaitEffects(f.first, "a1", "b1", "c1")
}

func TestSeekAcceptsDeletedRecords(t *testing.T) {
	f := newFixture(t)
	f.send("a1")
	stop := f.consume(f.first)
	f.awaitOffset(f.first, 1)
	stop()

	f.send("a2", "a3", "a4")
	var upTo kadm.Offsets
	upTo.AddOffset(f.topic, 0, 3, -1)
	deleted, err := f.admin.DeleteRecords(t.Context(), upTo)
	require.NoError(t, err)
	require.NoError(t, deleted.Error())
	f.consume(f.first)
	f.awaitGap()
	assert.Equal(t, []string{"a1"}, f.effects(f.first))

	assert.Contains(t, f.ctl(0, "seek --accept-gap --yes -g "+f.first).Stderr, "2 were deleted unread")
	f.awaitEffects(f.first, "a1", "a4")
}

func TestSeekAcceptsARecreatedTopic(t *testing.T) {
	f := newFixture(t)
	f.send("a1")
	f.consume(f.first)
	f.awaitOffset(f.first, 1)

	stacktest.DeleteTopic(t, f.admin, f.topic)
	f.createTopic(f.topic, 1)
	f.kafka.PurgeTopicsFromClient(f.topic)
	f.send("b1", "a1", "a2")
	f.awaitGap()

	f.assertJSON(0, f.oneMove(1, 0, 0, 0, 0, true), "seek --accept-gap --yes -g "+f.first)
	f.awaitEffects(f.first, "a1", "a2", "b1")
}

func TestSeekMovesAGroupThatKeepsItsOffsetsInKafka(t *testing.T) {
	f := newFixture(t)
	f.send("a1", "a2")
	f.assertJSON(0, `{"store": "kafka"}`, "seek --yes --partition 0 --to-offset 1 -g "+f.bare)

	member := stacktest.Kafka(t, kgo.ConsumerGroup(f.bare), kgo.ConsumeTopics(f.topic), kgo.DisableAutoCommit())
	fetches := member.PollFetches(t.Context())
	require.NoError(t, fetches.Err())
	assert.EqualValues(t, 1, fetches.Records()[0].Offset)
	assert.Contains(t, f.ctl(1, "seek --yes --to-end -g "+f.bare).Stderr, "stop its consumers")
}

func TestSeekRefusesWhatMakesNoSense(t *testing.T) {
	f := newFixture(t)
	for command, want := range map[string]string{
		"":                        "say where to",
		"--to-end=false":          "say where to",
		"--to-end --to-start":     "say where to",
		"--to-offset 0":           "belongs to one partition",
		"--to-end --topic other":  "one of the group's topics",
		"--to-time 2026-01-02T03": "a time with its zone",
	} {
		assert.Contains(t, f.ctl(2, "seek --yes -g "+f.first+" "+command).Stderr, want)
	}
	assert.Contains(t, f.ctl(1, "seek --yes --to-end --partition 1 -g "+f.first).Stderr, "has no partition 1")
	assert.Contains(t, f.ctl(1, "seek --yes --to-offset 1 --partition 0 -g "+f.first).Stderr, "goes from 0 to 0")
}
