package pipeline_test

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/record"
	"github.com/outbox/outbox/internal/stacktest"
)

func TestOnlyWhatCommitsIsPublished(t *testing.T) {
	t.Parallel()
	p := sharedPipeline(t)
	insert := func(tx pgx.Tx, payload string) {
		_, err := tx.Exec(t.Context(), insertSQL, "key", payload)
		require.NoError(t, err)
	}
	begin := func(in interface {
		Begin(context.Context) (pgx.Tx, error)
	}) pgx.Tx {
		tx, err := in.Begin(t.Context())
		require.NoError(t, err)
		t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
		return tx
	}

	rolledBack := begin(p.DB)
	insert(rolledBack, `"rolled back"`)
	require.NoError(t, rolledBack.Rollback(t.Context()))

	releasedInVain := begin(p.DB)
	savepoint := begin(releasedInVain)
	insert(savepoint, `"released, then rolled back"`)
	require.NoError(t, savepoint.Commit(t.Context()))
	require.NoError(t, releasedInVain.Rollback(t.Context()))

	committed := begin(p.DB)
	insert(committed, "1")
	savepoint = begin(committed)
	insert(savepoint, `"rolled back to a savepoint"`)
	require.NoError(t, savepoint.Rollback(t.Context()))
	savepoint = begin(committed)
	insert(savepoint, "2")
	require.NoError(t, savepoint.Commit(t.Context()))
	require.NoError(t, committed.Commit(t.Context()))

	p.insertNumbers(3, 3)
	assert.Equal(t, numbersTo(3), firstArrivals(p.recordsThrough("3")))
}

func TestPayloadsArriveAsPostgreSQLStoredThem(t *testing.T) {
	t.Parallel()
	p := sharedPipeline(t)
	// Each is in jsonb's own form, so what we write is also what it stores.
	payloads := []string{
		`{"a": null, "b": {"c": null}, "d": [null, 1, null]}`,
		`{"list": [], "nested": [[], {}], "object": {}}`,
		`[]`,
		`null`,
		`{"big": 123456789012345678901234567890, "exact": -0.123456789012345678901234567890, "zeros": 1.10}`,
		`{"名前": "Zoë Łukasz 注文 שלום 🙂", "escapes": "\"\\\n\t\u0001"}`,
		`[1, "two", 3.0, true, {"mixed": "types"}]`,
		`"{\"a string\": \"that looks like JSON\"}"`,
	}
	const key = "ключ 🔑"
	for _, payload := range payloads {
		p.Insert(key, payload)
	}
	last := payloads[len(payloads)-1]

	records := p.recordsThrough(last)
	assert.Equal(t, payloads, firstArrivals(records))
	assert.Equal(t, key, string(records[0].Key))
	p.consume(p.groups[0])
	assert.Equal(t, payloads, p.effectsThrough(p.groups[0], last))
}

func TestTheLargestEventArrivesAndOneByteMoreIsRefused(t *testing.T) {
	t.Parallel()
	// Random bytes grow under compression, which is what could take them past a topic's limit.
	random := func(size int) []byte {
		noise := make([]byte, size)
		rand.Read(noise)
		return noise
	}
	randomJSON := func(size int) []byte {
		return []byte(`"` + base64.StdEncoding.EncodeToString(random(size))[:size-2] + `"`)
	}
	for name, c := range map[string]struct {
		limit   int
		edit    string
		payload func(size int) []byte
	}{
		"json at the default limit": {record.DefaultMaxEventSize, "{}", randomJSON},
		"bytes at a raised limit":   {4_000_000, "{max_event_size: 4000000, database: {payload: bytes}}", random},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := sharedPipeline(t, c.edit)
			insert := func(payload []byte) error {
				_, err := p.DB.Exec(t.Context(), insertSQL, "key", payload)
				return err
			}

			// A small event shows what Kafka's record holds besides the payload.
			require.NoError(t, insert([]byte("1")))
			small := p.recordsThrough("1")[0]
			room := c.limit - len(small.Key)
			for _, header := range small.Headers {
				room -= len(header.Value)
			}

			largest := c.payload(room)
			require.NoError(t, insert(largest))
			assert.ErrorContains(t, insert(c.payload(room+1)), "raise max_event_size")
			require.NoError(t, insert([]byte("2")))

			arrived := firstArrivals(p.recordsThrough("2"))
			require.Len(t, arrived, 3)
			assert.True(t, arrived[1] == string(largest), "the largest event arrives unchanged") //nolint:testifylint // Equal would print megabytes
		})
	}
}

func TestTheSlotAdvancesWhileOnlyOtherTablesAreWritten(t *testing.T) {
	t.Parallel()
	p := sharedPipeline(t)
	for _, db := range []string{p.DatabaseURL, stacktest.Database(t)} {
		var written string
		pool := stacktest.Pool(t, db)
		_, err := pool.Exec(t.Context(), `create table other as select generate_series(1, 10000)`)
		require.NoError(t, err)
		require.NoError(t, pool.QueryRow(t.Context(), `select pg_current_wal_insert_lsn()::text`).Scan(&written))

		stacktest.Eventually(t, "the slot to pass "+written, func() bool {
			return len(p.texts(`select slot_name from pg_replication_slots where slot_name = $1 and confirmed_flush_lsn >= $2::text::pg_lsn`, p.Name, written)) == 1
		})
	}
}
