package audit

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/cursor"
	"github.com/outbox/outbox/internal/spec"
	"github.com/outbox/outbox/internal/topics"
)

var now = time.Date(2026, 1, 20, 0, 0, 0, 0, time.UTC)

func daysAgo(n int) time.Time { return now.AddDate(0, 0, -n) }

type span struct{ Start, End int64 }

const week = 7 * 24 * time.Hour

func TestJudge(t *testing.T) {
	streaming, seven := progress{relay: spec.Debezium, slotUsable: true}, cursor.Of(7)
	for name, c := range map[string]struct {
		progress   progress
		behindSlot bool
		due        cursor.Set
		blind      time.Time
		want       fate
	}{
		"in the slot":                    {progress: streaming, want: pending},
		"in the slot, however old":       {progress: streaming, blind: now, want: pending},
		"older than the slot's horizon":  {progress: streaming, behindSlot: true, want: missing},
		"past a deadline":                {progress: streaming, due: seven, want: missing},
		"with no slot":                   {progress: progress{relay: spec.Debezium}, want: missing},
		"from a time that was not read":  {progress: streaming, due: seven, blind: now, want: expired},
		"from after that time":           {progress: streaming, due: seven, blind: daysAgo(2), want: missing},
		"not yet polled":                 {progress: progress{relay: spec.Polling}, behindSlot: true, want: pending},
		"polled":                         {progress: progress{relay: spec.Polling, published: seven}, want: missing},
		"polled by a former relay":       {progress: progress{relay: spec.Debezium, slotUsable: true, published: seven}, want: pending},
		"waiting for the first apply":    {progress: progress{relay: "none"}, want: pending},
		"missing before a recover began": {progress: progress{relay: "none"}, due: seven, want: missing},
	} {
		assert.Equal(t, c.want, judge(row{seq: 7, createdAt: daysAgo(1), behindSlot: c.behindSlot}, c.progress, c.due, c.blind), name)
	}
}

func TestRetentionIsToldFromTruncation(t *testing.T) {
	for name, c := range map[string]struct {
		topic   topic
		has     span
		witness time.Time
		void    bool
	}{
		"grown":                       {has: span{0, 120}, witness: daysAgo(1)},
		"trimmed before the witness":  {has: span{50, 100}, witness: daysAgo(1)},
		"emptied by retention":        {has: span{100, 100}, witness: daysAgo(8)},
		"emptied by a bound on size":  {topic: topic{sizeBound: true}, has: span{100, 100}, witness: daysAgo(1)},
		"emptied too early":           {has: span{100, 100}, witness: daysAgo(1), void: true},
		"cut short":                   {has: span{0, 99}, witness: daysAgo(8), void: true},
		"replaced by one of its name": {topic: topic{id: "new"}, has: span{0, 120}, witness: daysAgo(1), void: true},
	} {
		m := topicMark{Partitions: map[int32]*mark{0: {Next: 100, Witness: sighting{50, c.witness}}}}
		c.topic.retention, c.topic.partitions = week, map[int32]topics.Range{0: topics.Range(c.has)}
		assert.Equal(t, c.void, m.void(c.topic, now), name)
	}
}

func TestRecordsThatWentUnreadLeaveABlindTime(t *testing.T) {
	for name, c := range map[string]struct {
		topic   topic
		start   int64
		offsets []int64
		blind   time.Time
	}{
		"nothing lost":                 {start: 5, offsets: []int64{10, 11}},
		"an aborted transaction":       {start: 5, offsets: []int64{13, 14}},
		"removed by age":               {start: 12, offsets: []int64{12}, blind: daysAgo(7)},
		"removed by size":              {topic: topic{sizeBound: true}, start: 12, offsets: []int64{12}, blind: daysAgo(1)},
		"all removed by size":          {topic: topic{sizeBound: true}, start: 20, blind: now},
		"compacted, with none removed": {topic: topic{compacted: true}, offsets: []int64{10, 11}},
		"compacted":                    {topic: topic{compacted: true}, offsets: []int64{10, 12}, blind: now},
	} {
		m := topicMark{Partitions: map[int32]*mark{0: {Next: 10}}}
		c.topic.retention, c.topic.partitions = week, map[int32]topics.Range{0: {Start: c.start, End: 20}}
		assert.Equal(t, topics.Range{Start: max(c.start, 10), End: 20}, m.unread(c.topic, 0, now), name)
		for _, offset := range c.offsets {
			m.advance(c.topic, []*kgo.Record{{Offset: offset, Timestamp: daysAgo(1)}}, now)
		}
		assert.Equal(t, c.blind, m.Blind, name)
	}
}

// pauses records which partitions are paused.
type pauses map[int32]bool

func (pauses) Reading(topics.Partition) bool { return true }
func (p pauses) Pause(at topics.Partition)   { p[at.Number] = true }
func (p pauses) Resume(at topics.Partition)  { delete(p, at.Number) }

func TestASparsePartitionWaitsForTheDenseOnes(t *testing.T) {
	const dense, sparse = 0, 1
	f, paused := newField(topics.Ranges{{Number: dense}: {}, {Number: sparse}: {}}), pauses{}
	fetched := func(partition int32, from, to int) pauses {
		f.keepAbreast(paused, [][]*kgo.Record{{{Partition: partition, Timestamp: daysAgo(from)}, {Partition: partition, Timestamp: daysAgo(to)}}})
		return paused
	}
	assert.Equal(t, pauses{sparse: true}, fetched(sparse, 30, 20), "the other has not started")
	assert.Empty(t, fetched(dense, 30, 29))
	assert.Equal(t, pauses{sparse: true}, fetched(sparse, 20, 10))
	assert.Equal(t, pauses{sparse: true}, fetched(dense, 29, 21))
	assert.Empty(t, fetched(dense, 21, 19))
}

func TestFetchesShrinkForEventsThatCompressWell(t *testing.T) {
	large := &kgo.Record{Value: make([]byte, 1<<20)}
	assert.EqualValues(t, 32<<10, nextFetchSize(256<<10, [][]*kgo.Record{slices.Repeat([]*kgo.Record{large}, 63), {{Value: make([]byte, 1<<20-1)}}}))
	assert.EqualValues(t, 512<<10, nextFetchSize(256<<10, [][]*kgo.Record{{large}}))
	assert.EqualValues(t, maxFetchBytes, nextFetchSize(maxFetchBytes, nil))
}
