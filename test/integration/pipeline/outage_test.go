package pipeline_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/devstack"
	"github.com/outbox/outbox/internal/stacktest"
)

func TestEventsInsertedWhileKafkaOrConnectIsDownArriveLater(t *testing.T) {
	t.Parallel()
	stack := stacktest.Stack(t)
	p := newPipeline(t, stack.Kafka.Brokers(), fmt.Sprintf("{database: {url: %q}, kafka: {brokers: %q}, connect: {url: %q}}",
		stack.Postgres.URL(), stack.Kafka.Brokers()[0], stack.Connect.URL()))
	group := p.groups[0]
	p.consume(group)

	inserted := 0
	insert := func() {
		p.insertNumbers(inserted+1, inserted+20)
		inserted += 20
	}
	for _, servers := range []*devstack.Cluster{&stack.Connect.Cluster, &stack.Kafka.Cluster} {
		insert() // these are under way when the server dies
		require.NoError(t, servers.Kill())
		insert()
		require.NoError(t, servers.Start(t.Context()))

		all := numbersTo(inserted)
		assert.Equal(t, all, p.effectsThrough(group, all[inserted-1]))
		assert.Equal(t, all, firstArrivals(p.recordsThrough(all[inserted-1])))
	}
}
