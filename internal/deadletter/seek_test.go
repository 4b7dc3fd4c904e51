package deadletter

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMove(t *testing.T) {
	log := partitionLog{topicID: [16]byte{1}, start: 10, end: 50, atTime: 30}
	at := func(offset int64) Position { return Position{NextOffset: offset, TopicID: log.topicID} }
	for name, c := range map[string]struct {
		from   Position
		target Target
		want   Move
	}{
		"no gap to accept":      {at(10), Target{}, Move{From: 10, To: 10}},
		"caught up":             {at(50), Target{}, Move{From: 50, To: 50}},
		"never ran":             {Position{NextOffset: noPosition}, Target{}, Move{From: -1, To: -1}},
		"any topic will do":     {Position{NextOffset: 20}, Target{}, Move{From: 20, To: 20}},
		"deleted records":       {at(4), Target{}, Move{From: 4, To: 10, Lost: 6}},
		"past the end":          {at(51), Target{}, Move{From: 51, To: 10, Replaced: true}},
		"a re-created topic":    {Position{NextOffset: 20, TopicID: [16]byte{2}}, Target{}, Move{From: 20, To: 10, Replaced: true}},
		"back to the start":     {at(20), Target{Destination: ToStart}, Move{From: 20, To: 10, Reread: 10}},
		"over a gap to the end": {at(4), Target{Destination: ToEnd}, Move{From: 4, To: 50, Lost: 6, Skipped: 40}},
		"on to a time":          {at(20), Target{Destination: ToTime}, Move{From: 20, To: 30, Skipped: 10}},
		"a first position":      {Position{NextOffset: noPosition}, Target{Destination: ToOffset, Offset: 15}, Move{From: -1, To: 15, Skipped: 5}},
	} {
		got, err := c.target.move(c.from, log)
		require.NoError(t, err, name)
		assert.Equal(t, c.want, got, name)
	}
	for _, offset := range []int64{9, 51} {
		_, err := Target{Destination: ToOffset, Offset: offset}.move(at(20), log)
		assert.ErrorContains(t, err, "goes from 10 to 50")
	}
}
