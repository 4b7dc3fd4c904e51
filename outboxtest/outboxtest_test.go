package outboxtest_test

import (
	"context"
	"encoding/json"
	"fmt"
	"runtime"
	"testing"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox"
	"github.com/outbox/outbox/dedupe"
	"github.com/outbox/outbox/internal/stacktest"
	"github.com/outbox/outbox/outboxtest"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

var neverDialled = []string{"127.0.0.1:1"}

func newOutbox(t *testing.T, config outboxtest.Config) (*outboxtest.Outbox, *pgxpool.Pool) {
	pool := stacktest.Pool(t, stacktest.Database(t))
	return outboxtest.New(t, pool, config), pool
}

func commit(t *testing.T, pool *pgxpool.Pool, events ...outbox.Event) {
	require.NoError(t, pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) error { return outbox.Emit(t.Context(), tx, events...) }))
}

type fatalRecorder struct {
	testing.TB
	message string
}

func (r *fatalRecorder) Fatal(args ...any)                 { r.message = fmt.Sprint(args...); runtime.Goexit() }
func (r *fatalRecorder) Fatalf(format string, args ...any) { r.Fatal(fmt.Sprintf(format, args...)) }

// failure returns the message with which do fails its test.
func failure(t *testing.T, do func(t testing.TB)) string {
	recorder, ended := &fatalRecorder{TB: t}, make(chan struct{})
	go func() {
		defer close(ended)
		do(recorder)
	}()
	<-ended
	return recorder.message
}

func TestAHandlerRunsInTheTestsTransaction(t *testing.T) {
	t.Parallel()
	o, pool := newOutbox(t, routes)
	inventory, tx := newInventory(t, pool, neverDialled), o.Begin(t)
	first := created("42", "A-1")
	first.ID, first.Metadata = uuid.NewString(), map[string]int{"tenant": 7}
	viewed := outbox.Event{AggregateType: "order", AggregateID: "42", Type: "OrderViewed", Payload: 1}

	o.DeliverTwice(t, tx, inventory, first)
	emitted := o.Emitted(t, tx)
	assert.Equal(t, Order{SKU: "A-1"}, outboxtest.One[Order](t, emitted, "InventoryReserved"))
	assert.JSONEq(t, `{"tenant": 7}`, string(emitted[0].Metadata.(json.RawMessage)))

	_, err := o.Deliver(t, tx, inventory, created("43", "undone"), created("44", ""))
	require.ErrorIs(t, err, errNoSKU)
	result, err := o.Deliver(t, tx, inventory, first, created("45", "B-2"), viewed)
	require.NoError(t, err)
	assert.Equal(t, outboxtest.Result{Applied: 1, Duplicates: 1, Ignored: 1}, result)

	_, err = outboxtest.DeliverRecords(t, tx, inventory, &kgo.Record{Key: []byte("46"), Value: []byte(`{"eventId": 1, "type": "OrderCreated", "sku": "C-3"}`)})
	require.NoError(t, err)
	assert.Equal(t, []Order{{"A-1"}, {"B-2"}, {"C-3"}}, outboxtest.All[Order](t, o.Emitted(t, tx), "InventoryReserved"))
	assert.Empty(t, o.Committed(t))

	assert.Contains(t, failure(t, func(t testing.TB) { o.DeliverTwice(t, tx, inventory, viewed) }), "Ignored:1}, want {Applied:1")
	assert.Contains(t, failure(t, func(t testing.TB) { o.DeliverTwice(t, tx, inventory, created("47", "")) }), "has no SKU")
	assert.Contains(t, failure(t, func(t testing.TB) { outboxtest.One[Order](t, o.Emitted(t, tx), "InventoryReserved") }), "want one InventoryReserved")
	assert.Contains(t, failure(t, func(t testing.TB) { outboxtest.One[Order](t, emitted, "Other") }), `the events are ["InventoryReserved"]`)
	assert.Contains(t, failure(t, func(t testing.TB) { outboxtest.One[int](t, emitted, "InventoryReserved") }), "decode the payload")
}

func TestTransactionsOfOneGroupDoNotWaitForEachOther(t *testing.T) {
	t.Parallel()
	o, pool := newOutbox(t, routes)
	for _, sku := range []string{"A-1", "B-2"} {
		tx := o.Begin(t)
		_, err := tx.Exec(t.Context(), "set local lock_timeout = '20s'")
		require.NoError(t, err)
		o.DeliverTwice(t, tx, newInventory(t, pool, neverDialled), created("42", sku))
		assert.Equal(t, []Order{{sku}}, outboxtest.All[Order](t, o.Emitted(t, tx), "InventoryReserved"))
	}
}

func TestEmittedLeavesOutOtherTransactions(t *testing.T) {
	t.Parallel()
	config := routes
	config.Schema, config.Bytes = "Own Schema", true
	o, pool := newOutbox(t, config)
	outboxtest.New(t, pool, config)
	ctx := t.Context()
	event := func(payload byte) outbox.Event {
		return outbox.Event{AggregateType: "order", AggregateID: "1", Type: "Raw", Payload: []byte{payload}}
	}
	neighbour := func() {
		require.NoError(t, pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error { return config.Schema.Emit(ctx, tx, event(0)) }))
	}

	neighbour()
	tx := o.Begin(t)
	assert.Empty(t, o.Emitted(t, tx))
	require.NoError(t, config.Schema.Emit(ctx, tx, event(1)))
	neighbour()
	require.NoError(t, pgx.BeginFunc(ctx, tx, func(savepoint pgx.Tx) error { return config.Schema.Emit(ctx, savepoint, event(0xff)) }))
	assert.Equal(t, [][]byte{{1}, {0xff}}, outboxtest.All[[]byte](t, o.Emitted(t, tx), "Raw"))

	db := stdlib.OpenDBFromPool(pool)
	defer db.Close()
	sqlTx, err := db.BeginTx(ctx, nil)
	require.NoError(t, err)
	defer sqlTx.Rollback()
	require.NoError(t, config.Schema.EmitSQL(ctx, sqlTx, event(2)))
	assert.Equal(t, []byte{2}, outboxtest.One[[]byte](t, o.EmittedSQL(t, sqlTx), "Raw"))
	assert.Contains(t, failure(t, func(t testing.TB) { o.EmittedSQL(t, db) }), "not a transaction")
	assert.Len(t, o.Committed(t), 2)
}

func TestTheWholePathOverTwoDatabases(t *testing.T) {
	t.Parallel()
	orders, ordersDB := newOutbox(t, routes)
	stock, stockDB := newOutbox(t, routes)
	_, err := ordersDB.Exec(t.Context(), "create table confirmed (sku text)")
	require.NoError(t, err)
	confirmed := func() []string {
		rows, _ := ordersDB.Query(t.Context(), "select sku from confirmed order by 1")
		skus, err := pgx.CollectRows(rows, pgx.RowTo[string])
		require.NoError(t, err)
		return skus
	}

	commit(t, ordersDB, created("1", "before the start"))
	kafka := outboxtest.StartKafka(t, orders, stock)
	kafka.Run(t, newInventory(t, stockDB, kafka.Brokers()))
	confirmer, err := dedupe.New(ordersDB, dedupe.Config{Brokers: kafka.Brokers(), Group: "orders", Topics: []string{"outbox.event.inventory"}})
	require.NoError(t, err)
	dedupe.Handle(confirmer, "InventoryReserved", func(_ context.Context, tx dedupe.Tx, e dedupe.Event[Order]) error {
		tx.Queue("insert into confirmed values ($1)", e.Payload.SKU)
		return nil
	})
	kafka.Run(t, confirmer)

	late := orders.Begin(t)
	require.NoError(t, outbox.Emit(t.Context(), late, created("2", "late")))
	commit(t, ordersDB, created("3", "prompt"))
	assert.Empty(t, kafka.Settle(t))
	assert.Equal(t, []string{"before the start", "prompt"}, confirmed())

	require.NoError(t, late.Commit(t.Context()))
	bad := created("4", "")
	bad.ID = uuid.NewString()
	kafka.Send(t, "order-events", bad, created("4", "held"), created("5", "sent"))
	kafka.Resend(t)
	assert.Equal(t, []outboxtest.DeadLetter{{Group: "inventory", ID: bad.ID, Type: "OrderCreated", Reason: "permanent", Error: errNoSKU.Error()}}, kafka.Settle(t))
	assert.Equal(t, []string{"before the start", "late", "prompt", "sent"}, confirmed())
}

func TestSettleSaysWhyItCannot(t *testing.T) {
	t.Parallel()
	o, pool := newOutbox(t, routes)
	kafka := outboxtest.StartKafka(t, o)
	assert.Contains(t, failure(t, func(tb testing.TB) { kafka.Run(tb, newInventory(t, pool, neverDialled)) }), "kafka.Brokers()")

	idle, err := dedupe.New(pool, dedupe.Config{Brokers: kafka.Brokers(), Group: "idle", Topics: []string{"order-events"}})
	require.NoError(t, err)
	commit(t, pool, created("1", "A-1"))
	kafka.Run(t, idle)
	assert.Contains(t, failure(t, func(t testing.TB) { kafka.Settle(t) }), "has no handler")
}

func TestPositionsFromAnotherTestAreRefused(t *testing.T) {
	t.Parallel()
	o, pool := newOutbox(t, routes)
	commit(t, pool, created("1", "A-1"))
	t.Run("first", func(t *testing.T) {
		kafka := outboxtest.StartKafka(t, o)
		kafka.Run(t, newInventory(t, pool, kafka.Brokers()))
		assert.Empty(t, kafka.Settle(t))
	})
	kafka := outboxtest.StartKafka(t, o)
	assert.Contains(t, failure(t, func(tb testing.TB) { kafka.Run(tb, newInventory(t, pool, kafka.Brokers())) }), "outboxtest.Database")
}

func TestDatabaseCopiesATemplateAndIsDropped(t *testing.T) {
	t.Parallel()
	templateURL, serverURL := stacktest.Database(t), stacktest.Database(t)
	template := stacktest.Pool(t, templateURL)
	_, err := template.Exec(t.Context(), "create table mine ()")
	require.NoError(t, err)
	template.Close()

	var name string
	t.Run("a user's test", func(t *testing.T) {
		pool := outboxtest.Database(t, serverURL, template.Config().ConnConfig.Database)
		require.NoError(t, pool.QueryRow(t.Context(), "select current_database(), count(*) from mine").Scan(&name, nil))
	})
	var left bool
	require.NoError(t, stacktest.Pool(t, serverURL).QueryRow(t.Context(), "select exists (select from pg_database where datname = $1)", name).Scan(&left))
	assert.False(t, left)
	assert.NotContains(t, failure(t, func(t testing.TB) { outboxtest.Database(t, "postgres://a:secret@:x", "") }), "secret")
}
