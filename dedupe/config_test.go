package dedupe_test

import (
	"context"
	"crypto/tls"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/outbox/outbox/dedupe"
)

// unconnected makes a consumer whose pool and client are never used.
func unconnected(t *testing.T, connections string, adjust func(*dedupe.Config)) (*dedupe.Consumer, error) {
	pool, err := pgxpool.New(t.Context(), "host="+t.TempDir()+" pool_max_conns="+connections)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	config := dedupe.Config{Brokers: []string{"127.0.0.1:1"}, Group: "g", Topics: []string{"t"}}
	adjust(&config)
	return dedupe.New(pool, config)
}

func TestNewReportsEveryFault(t *testing.T) {
	_, err := unconnected(t, "4", func(c *dedupe.Config) {
		*c = dedupe.Config{
			Brokers: []string{"a:1,b:1"}, Topics: []string{"a b"}, Lanes: 4, BatchSize: -1, HandlerTimeout: 30, ClaimRetention: time.Minute,
			Retry: dedupe.Retry{FirstDelay: time.Second, MaxDelay: time.Millisecond}, Format: dedupe.Format{Value: "avro"},
		}
	})
	for _, fault := range []string{
		"one host:port in each", "Group is empty", `Topics has "a b"`, "Lanes is 4, and a pool of 4 connections can serve 3", "BatchSize is negative",
		"HandlerTimeout is 30ns", "ClaimRetention is 1m", "MaxDelay is shorter", "Format.Value",
	} {
		assert.ErrorContains(t, err, fault)
	}
	_, err = unconnected(t, "1", func(*dedupe.Config) {})
	assert.ErrorContains(t, err, "needs 2 or more")
	_, err = dedupe.New(nil, dedupe.Config{})
	assert.ErrorContains(t, err, "the pool is nil")
}

func TestKafkaOptionsThatBreakAPromiseAreRefused(t *testing.T) {
	keep := func(_ context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
		return offsets, nil
	}
	for want, option := range map[string]kgo.Opt{
		"remove kgo.FetchIsolationLevel":  kgo.FetchIsolationLevel(kgo.ReadUncommitted()),
		"remove kgo.ConsumeResetOffset":   kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()),
		"remove kgo.ConsumeStartOffset":   kgo.ConsumeStartOffset(kgo.NewOffset().AtEnd()),
		"remove kgo.ConsumerGroup":        kgo.ConsumerGroup("other"),
		"remove kgo.ConsumeTopics":        kgo.ConsumeTopics("other"),
		"remove kgo.ConsumeRegex":         kgo.ConsumeRegex(),
		"remove kgo.TransactionalID":      kgo.TransactionalID("x"),
		"remove kgo.AdjustFetchOffsetsFn": kgo.AdjustFetchOffsetsFn(keep),
		"autocommit":                      kgo.AutoCommitMarks(),
		"assigned/revoked/lost":           kgo.OnPartitionsRevoked(func(context.Context, *kgo.Client, map[string][]int32) {}),
	} {
		_, err := unconnected(t, "4", func(c *dedupe.Config) { c.Kafka = []kgo.Opt{option} })
		assert.ErrorContains(t, err, want)
	}

	_, err := unconnected(t, "4", func(c *dedupe.Config) {
		c.Kafka = []kgo.Opt{
			kgo.DialTLSConfig(&tls.Config{}), kgo.SASL(scram.Auth{User: "u", Pass: "p"}.AsSha512Mechanism()), kgo.InstanceID("pod-0"),
			kgo.ServerSideBalancer(), kgo.Rack("a"), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		}
	})
	assert.NoError(t, err)
}

func TestHandlersThatCannotBeRightPanic(t *testing.T) {
	c, err := unconnected(t, "4", func(c *dedupe.Config) { c.Ignore, c.IgnoreOthers = []string{"Noise"}, true })
	require.NoError(t, err)
	assert.ErrorContains(t, c.Run(t.Context()), "no handler")
	dedupe.Handle(c, "Step", apply)
	for _, eventType := range []string{"Step", "Noise", "", dedupe.OtherTypes} {
		assert.Panics(t, func() { dedupe.Handle(c, eventType, apply) }, eventType)
	}
	assert.Panics(t, func() { dedupe.Handle[step](c, "Other", nil) })
}

func TestRunRefusesToStartWrongly(t *testing.T) {
	r := newRig(t)
	c := r.start(apply)
	c.awaitHealthy()
	assert.ErrorContains(t, c.Run(t.Context()), "running already")
	assert.Panics(t, func() { dedupe.Handle(c.Consumer, "Late", apply) })
	c.stop()

	stranger := r.consumerOn(r.poolWith(func(c *pgxpool.Config) { c.ConnConfig.Password = "wrong" })).handle(apply)
	assert.ErrorContains(t, stranger.Run(t.Context()), "password authentication failed")
	r.exec(`drop schema dedupe cascade`)
	assert.ErrorContains(t, c.Run(t.Context()), "call dedupe.Migrate")
}

func TestConsumerNeedsOnlyRowPrivileges(t *testing.T) {
	r := newRig(t)
	role := r.group
	r.exec(`create role ` + role + ` login password 'secret'; grant usage on schema dedupe to ` + role + `;
		grant select, insert, update, delete on all tables in schema dedupe, public to ` + role)
	pool := r.poolWith(func(c *pgxpool.Config) { c.ConnConfig.User, c.ConnConfig.Password = role, "secret" })
	require.NoError(t, dedupe.Migrate(t.Context(), pool))
	r.send(r.event("bad"), r.event("bad"))
	var fixed atomic.Bool
	r.consumerOn(pool).handle(failing("bad", &fixed)).run()
	r.awaitEnd()
	fixed.Store(true)
	r.replay()
	r.requireOnceInOrder()
	r.awaitCount(1, `dedupe.groups where swept_at is not null`)
}
