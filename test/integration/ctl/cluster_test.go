package ctl_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/outbox/outbox/internal/devstack"
	"github.com/outbox/outbox/internal/observe"
	"github.com/outbox/outbox/internal/plan"
	"github.com/outbox/outbox/internal/stacktest"
)

// otherCluster stands in for a second, larger cluster, and can count its requests.
func otherCluster(t *testing.T) (cluster *kfake.Cluster, edit string) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(3))
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	return cluster, "kafka: {brokers: '" + strings.Join(cluster.ListenAddrs(), ",") + "'}"
}

func TestAConnectOfAnotherClusterIsRefused(t *testing.T) {
	t.Parallel()
	_, brokers := otherCluster(t)
	result := stacktest.NewPipeline(t, brokers).Ctl("apply", "--yes")
	assert.Equal(t, 1, result.Status)
	assert.Contains(t, result.Stdout, "refused: Connect writes to Kafka cluster")
}

func TestThreeBrokersGetThreeReplicas(t *testing.T) {
	t.Parallel()
	_, brokers := otherCluster(t)
	p := stacktest.Apply(t, brokers, "connect: {external: true}", "consumers: {$NAME: {topics: [$NAME.order]}}")
	found := observe.ReadKafka(t.Context(), open(t, p))
	require.Len(t, found.Topics, 4)
	for name, topic := range found.Topics {
		assert.Equal(t, 3, topic.Replicas, name)
		assert.Equal(t, "2", topic.Config[observe.MinInSyncReplicas], name)
	}
}

type queryCounter struct{ *atomic.Int64 }

func (c queryCounter) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	c.Add(1)
	return ctx
}
func (c queryCounter) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) { c.Add(1) }
func (queryCounter) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData)       {}
func (queryCounter) TraceBatchEnd(context.Context, *pgx.Conn, pgx.TraceBatchEndData)       {}
func (queryCounter) TraceBatchStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceBatchStartData) context.Context {
	return ctx
}

func TestAPlanOf500RoutesAsksNoMoreThanOneOfOne(t *testing.T) {
	t.Parallel()
	cluster, brokers := otherCluster(t)
	p := stacktest.Apply(t, brokers, "connect: {external: true}")
	var queries, requests atomic.Int64
	cluster.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		// How many connections the client opens, and how often it looks for brokers, is up to chance.
		if metadata, is := request.(*kmsg.MetadataRequest); request.Key() != kmsg.ApiVersions.Int16() && (!is || len(metadata.Topics) > 0) {
			requests.Add(1)
		}
		return nil, nil, false
	})
	cost := func() [2]int64 {
		clients := open(t, p)
		config := clients.DB.Config()
		config.ConnConfig.Tracer = queryCounter{&queries}
		traced, err := pgxpool.NewWithConfig(t.Context(), config)
		require.NoError(t, err)
		clients.DB.Close()
		clients.DB = traced

		queries.Store(0)
		requests.Store(0)
		next, err := plan.ForApply(t.Context(), clients, plan.Options{})
		require.NoError(t, err)
		require.True(t, next.Empty(), next.Text())
		return [2]int64{queries.Load(), requests.Load()}
	}

	few := cost()
	require.NotContains(t, few, int64(0))
	var routes []string
	for i := range 500 {
		routes = append(routes, fmt.Sprintf("type%d: {}", i))
	}
	p.Edit("routes: {" + strings.Join(routes, ", ") + "}")
	p.Must("apply", "--yes")
	assert.Equal(t, few, cost())
}

func TestAServerThatIsDownGivesOneLine(t *testing.T) {
	t.Parallel()
	unused, err := devstack.ReservePort(0)
	require.NoError(t, err)
	t.Cleanup(unused.Release)
	for server, edit := range map[string]string{
		"the source database": "database: {url: 'postgres://app:secret-word@%s/app'}",
		"Kafka":               "kafka: {brokers: '%s'}",
		"Connect":             "connect: {url: 'http://app:secret-word@%s'}",
	} {
		p := stacktest.NewPipeline(t, fmt.Sprintf(edit, unused.Addr()))
		result := p.Ctl("plan")
		assert.Equal(t, 1, result.Status)
		assert.Regexp(t, `\Aerror: cannot reach `+server+`.*refused\n\z`, result.Stderr)
		result = p.Ctl("apply", "--yes")
		assert.Equal(t, 1, result.Status)
		assert.Regexp(t, `(?m)^error: .*cannot reach `+server+`.*\n\z`, result.Stderr)
		assert.NotContains(t, result.String(), "secret-word")
	}
}
