package dedupe_test

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/dedupe"
	"github.com/outbox/outbox/internal/record"
	"github.com/outbox/outbox/internal/stacktest"
)

func TestMain(m *testing.M) {
	if os.Getenv(childDatabase) != "" {
		runChild()
	}
	_ = flag.Set("rapid.seed", "1") // the command line overrides it
	stacktest.Main(m)
}

// rig is a topic, a group and the group's database. Events have the type Step, and are numbered from 1 within each key.
// Their effect is a row in the table effects, which has no constraint, so that a double or a swap shows.
type rig struct {
	*testing.T
	url          string
	pool         *pgxpool.Pool // the test's own, apart from any consumer's
	fake         *kfake.Cluster
	brokers      []string
	kafka        *kgo.Client
	admin        *kadm.Client
	topic, group string
	sent         map[string]int // by key
}

type step struct {
	N int `json:"n"`
}

type stepEvent = dedupe.Event[step]

type handler = func(context.Context, dedupe.Tx, stepEvent) error

type rigOptions struct {
	url        string // of a database; a new one by default
	realBroker bool
	partitions int32
}

// newRig runs the test in parallel with others, on one partition of a fake Kafka.
func newRig(t *testing.T) *rig {
	t.Parallel()
	return newRigWith(t, rigOptions{})
}

func newRigWith(t *testing.T, options rigOptions) *rig {
	if options.url == "" {
		options.url = stacktest.Database(t)
	}
	r := &rig{T: t, url: options.url, pool: stacktest.Pool(t, options.url), topic: stacktest.Name(t), group: stacktest.Name(t), sent: map[string]int{}}
	var err error
	if options.realBroker {
		r.brokers = stacktest.Brokers(t)
	} else {
		r.fake, err = kfake.NewCluster(kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(time.Second))
		require.NoError(t, err)
		t.Cleanup(r.fake.Close)
		r.brokers = r.fake.ListenAddrs()
	}
	r.kafka = r.client()
	r.admin = kadm.NewClient(r.kafka)
	r.createTopic(r.topic, max(1, options.partitions), nil)

	require.NoError(t, dedupe.Migrate(t.Context(), r.pool))
	r.exec(`create table effects (seq bigint generated always as identity, key text, n int, xid xid8 default pg_current_xact_id())`)
	return r
}

func (r *rig) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(r.brokers...), kgo.MetadataMinAge(50*time.Millisecond),
		kgo.UnknownTopicRetries(-1), kgo.ProducerLinger(0))...)
	require.NoError(r, err)
	r.Cleanup(client.Close)
	return client
}

func (r *rig) createTopic(name string, partitions int32, configs map[string]*string) {
	stacktest.CreateTopic(r, r.admin, name, partitions, configs)
}

func (r *rig) exec(sql string, args ...any) {
	r.Helper()
	_, err := r.pool.Exec(r.Context(), sql, args...)
	require.NoError(r, err)
}

func column[T any](r *rig, sql string, args ...any) []T {
	r.Helper()
	rows, _ := r.pool.Query(r.Context(), sql, args...)
	values, err := pgx.CollectRows(rows, pgx.RowTo[T])
	require.NoError(r, err)
	return values
}

func (r *rig) count(from string, args ...any) int {
	r.Helper()
	return column[int](r, "select count(*) from "+from, args...)[0]
}

func (r *rig) await(what string, condition func() bool) {
	r.Helper()
	stacktest.Eventually(r.T, what, condition)
}

func (r *rig) awaitCount(want int, from string) {
	r.Helper()
	r.await(fmt.Sprintf("%d rows in %s", want, from), func() bool { return r.count(from) >= want })
	require.Equal(r, want, r.count(from), from)
}

// event returns the key's next event, as a relay would send it.
func (r *rig) event(key string) *kgo.Record {
	r.sent[key]++
	return r.eventOf("Step", key, fmt.Sprintf(`{"n": %d}`, r.sent[key]))
}

func (r *rig) eventOf(eventType, key, payload string) *kgo.Record {
	rec := &kgo.Record{Topic: r.topic, Key: []byte(key), Value: []byte(payload)}
	for _, name := range record.Headers {
		rec.Headers = append(rec.Headers, kgo.RecordHeader{Key: name})
	}
	setHeader(rec, record.HeaderID, uuid.Must(uuid.NewV7()).String())
	setHeader(rec, record.HeaderEventType, eventType)
	setHeader(rec, record.HeaderAggregateType, "order")
	return rec
}

func setHeader(rec *kgo.Record, name, value string) {
	rec.Headers = slices.DeleteFunc(rec.Headers, func(h kgo.RecordHeader) bool { return h.Key == name })
	rec.Headers = append(rec.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
}

// events returns that many rounds of one event for each of the keys k0, k1 and so on.
func (r *rig) events(keys, rounds int) []*kgo.Record {
	var records []*kgo.Record
	for i := range keys * rounds {
		records = append(records, r.event("k"+strconv.Itoa(i%keys)))
	}
	return records
}

// send produces copies, so that the records can be sent again.
func (r *rig) send(records ...*kgo.Record) {
	r.Helper()
	copies := make([]*kgo.Record, len(records))
	for i, rec := range records {
		copies[i] = new(*rec)
	}
	require.NoError(r, r.kafka.ProduceSync(r.Context(), copies...).FirstErr())
}

const insertEffect = `insert into effects (key, n) values ($1, $2)`

func apply(ctx context.Context, tx dedupe.Tx, e stepEvent) error {
	_, err := tx.Exec(ctx, insertEffect, e.AggregateID, e.Payload.N)
	return err
}

func applyQueued(_ context.Context, tx dedupe.Tx, e stepEvent) error {
	tx.Queue(insertEffect, e.AggregateID, e.Payload.N)
	return nil
}

// instance is a consumer with a pool of its own.
type instance struct {
	*dedupe.Consumer
	rig  *rig
	pool *pgxpool.Pool
	stop func()
}

func (r *rig) config() dedupe.Config {
	return dedupe.Config{
		Brokers: r.brokers, Group: r.group, Topics: []string{r.topic},
		Retry:  dedupe.Retry{FirstDelay: 5 * time.Millisecond},
		Logger: slog.New(slog.NewTextHandler(r.Output(), nil)),
	}
}

func (r *rig) consumerOn(pool *pgxpool.Pool, adjust ...func(*dedupe.Config)) *instance {
	config := r.config()
	for _, change := range adjust {
		change(&config)
	}
	c, err := dedupe.New(pool, config)
	require.NoError(r, err)
	return &instance{Consumer: c, rig: r, pool: pool}
}

func (r *rig) consumer(adjust ...func(*dedupe.Config)) *instance {
	return r.consumerOn(r.poolWith(func(*pgxpool.Config) {}), adjust...)
}

// poolWith returns a pool of four connections, unless adjust says otherwise.
func (r *rig) poolWith(adjust func(*pgxpool.Config)) *pgxpool.Pool {
	config, err := pgxpool.ParseConfig(r.url)
	require.NoError(r, err)
	config.MaxConns = 4
	adjust(config)
	pool, err := pgxpool.NewWithConfig(r.Context(), config)
	require.NoError(r, err)
	r.Cleanup(pool.Close)
	return pool
}

func (r *rig) start(handle handler, adjust ...func(*dedupe.Config)) *instance {
	return r.consumer(adjust...).handle(handle).run()
}

func (c *instance) handle(handle handler) *instance {
	dedupe.Handle(c.Consumer, "Step", handle)
	return c
}

func (c *instance) run() *instance {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(c.rig, c.Run(ctx)) })
	c.stop = func() {
		cancel()
		running.Wait()
	}
	c.rig.Cleanup(c.stop)
	return c
}

func (c *instance) awaitHealthy() {
	c.rig.Helper()
	c.rig.await("good health", func() bool { return c.Health() == nil })
}

func (c *instance) awaitProblem(text string) {
	c.rig.Helper()
	c.rig.await("the problem "+text, func() bool { return strings.Contains(fmt.Sprint(c.Health()), text) })
}

// committed sums the group's offsets in Kafka.
func (r *rig) committed() (sum int64) {
	offsets, _ := r.admin.FetchOffsets(r.Context(), r.group) // none while the coordinator loads
	offsets.Each(func(o kadm.OffsetResponse) { sum += max(0, o.At) })
	return sum
}

// awaitEnd returns when the group's positions, and its offsets in Kafka, are at the end of the topic.
func (r *rig) awaitEnd() {
	r.Helper()
	ends, err := r.admin.ListEndOffsets(r.Context(), r.topic)
	require.NoError(r, err)
	var end int64
	ends.Each(func(o kadm.ListedOffset) { end += o.Offset })
	r.await("the end of the topic", func() bool {
		var position int64
		err := r.pool.QueryRow(r.Context(), `select sum(next_offset) from dedupe.positions join dedupe.groups g on g.id = group_id
			where name = $1`, r.group).Scan(&position)
		return err == nil && position == end && r.committed() == end
	})
}

func (r *rig) effectsOf(key string) []int {
	return column[int](r, `select n from effects where key = $1 order by seq`, key)
}

// requireOnceInOrder waits until nothing is left to do. Each event must have had one effect, in order, but for those of
// the keys named.
func (r *rig) requireOnceInOrder(except ...string) {
	r.Helper()
	r.awaitEnd()
	r.await("no parked event of other keys", func() bool {
		return r.count(`dedupe.parked where state in ('held', 'replay') and not coalesce(encode(key, 'escape') = any($1), false)`, except) == 0
	})
	want, got := map[string][]int{}, map[string][]int{}
	for key, sent := range r.sent {
		for n := 1; n <= sent && !slices.Contains(except, key); n++ {
			want[key] = append(want[key], n)
		}
	}
	var key string
	var n int
	rows, _ := r.pool.Query(r.Context(), `select key, n from effects where not coalesce(key = any($1), false) order by seq`, except)
	_, err := pgx.ForEachRow(rows, []any{&key, &n}, func() error { got[key] = append(got[key], n); return nil })
	require.NoError(r, err)
	require.Equal(r, want, got)
}

// parked describes each parked row as "key state reason attempts", in order.
func (r *rig) parked() []string {
	return column[string](r, `select concat_ws(' ', encode(key, 'escape'), state, reason, attempts) from dedupe.parked order by key, seq`)
}

func (r *rig) replay() { r.exec(`update dedupe.parked set state = 'replay' where state = 'dead'`) }

func (r *rig) discard() {
	r.exec(`update dedupe.parked set state = 'discarded', discarded_at = now() where state = 'dead'`)
}

// gate blocks handlers until it is opened.
type gate struct {
	entered, opened chan struct{}
	enter, open     func()
}

func (r *rig) gate() *gate {
	g := &gate{entered: make(chan struct{}), opened: make(chan struct{})}
	g.enter, g.open = sync.OnceFunc(func() { close(g.entered) }), sync.OnceFunc(func() { close(g.opened) })
	context.AfterFunc(r.Context(), g.open)
	return g
}

func (g *gate) wait(ctx context.Context) error {
	g.enter()
	select {
	case <-g.opened:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *rig) awaitEntry(g *gate) {
	r.Helper()
	select {
	case <-g.entered:
	case <-time.After(stacktest.Patience):
		r.Fatal("no handler reached the gate")
	}
}
