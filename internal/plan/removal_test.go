package plan

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/spec"
)

func TestEachNameIsRemovedWithItsOwnPipeline(t *testing.T) {
	parse := func(text string) *spec.Pipeline {
		s, err := spec.Parse("f", []byte("kafka: {brokers: localhost}\nconnect: {external: true}\n"+text))
		require.NoError(t, err)
		return s
	}
	ours := parse("name: ours\ndatabase: {url: 'postgres://localhost/a'}\nroutes: {order: {topic: orders}, refund: {topic: refunds}}")
	mapped := parse("name: mapped\ndatabase: {url: 'postgres://localhost/b', table: {name: legacy}}\nroutes: {sale: {topic: sales}}")
	both := []*spec.Pipeline{ours, mapped}

	removals, err := Removals(both, []string{"sales", "orders"}, []string{"outbox.events"})
	require.NoError(t, err)
	assert.Equal(t, Removal{Topics: []string{"orders"}, Table: true}, removals[ours])
	assert.Equal(t, Removal{Topics: []string{"sales"}}, removals[mapped])

	_, err = Removals(both, []string{"orders", "theirs"}, nil)
	assert.ErrorContains(t, err, "--topic theirs")
	_, err = Removals(both, nil, []string{"public.legacy"})
	assert.ErrorContains(t, err, "a mapped table is never dropped")
}
