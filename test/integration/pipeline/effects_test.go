package pipeline_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestEachGroupAppliesAnEventOnceHoweverOftenItIsSent(t *testing.T) {
	t.Parallel()
	p := sharedPipeline(t)
	early, late := p.groups[0], p.groups[1]
	p.consume(early)
	p.insertNumbers(1, 3)
	p.effectsThrough(early, "3")

	producer := p.kafka()
	for _, sent := range p.recordsThrough("3") {
		for range 2 {
			again := &kgo.Record{Topic: sent.Topic, Key: sent.Key, Value: sent.Value, Headers: sent.Headers}
			require.NoError(t, producer.ProduceSync(t.Context(), again).FirstErr())
			require.Equal(t, sent.Partition, again.Partition)
		}
	}
	p.insertNumbers(4, 4)
	require.GreaterOrEqual(t, len(p.recordsThrough("4")), 10)

	// One group meets the copies after it has committed; the other, together with the originals.
	p.consume(late)
	assert.Equal(t, numbersTo(4), p.effectsThrough(early, "4"))
	assert.Equal(t, numbersTo(4), p.effectsThrough(late, "4"))
}
