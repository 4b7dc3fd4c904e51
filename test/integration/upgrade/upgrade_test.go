// Package upgrade_test tries every migration on a database that the first schema version filled.
package upgrade_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/rogpeppe/go-internal/diff"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/schema"
	"github.com/outbox/outbox/internal/stacktest"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

func TestTheFirstSchemaVersionCarriesOn(t *testing.T) {
	if *freezing {
		require.True(t, t.Run("freeze", freeze))
	}
	s := newService(t)
	s.thawDatabase()
	kafka := s.client()
	for _, name := range []string{topic, "outbox.ping.orders"} {
		stacktest.CreateTopic(t, kadm.NewClient(kafka), name, 1, map[string]*string{"retention.ms": new("-1")})
	}
	s.sendFrozenRecords(kafka)

	s.migrate()
	s.requireSchemaOfANewDatabase()

	retry := s.order("key-a1", "a1")
	assert.Equal(t, http.StatusCreated, retry.Code)
	assert.Equal(t, "true", retry.Header().Get("Idempotent-Replayed"))
	assert.Equal(t, "/orders/a1", retry.Header().Get("Location"))
	assert.Equal(t, "took a1", retry.Body.String())
	assert.Equal(t, http.StatusUnprocessableEntity, s.order("key-a1", "z1").Code, "an old key with another request")

	// The five old records come again, as after a relay's crash. Then come a3 from the dump, and three new events.
	s.sendFrozenRecords(kafka)
	for _, step := range []string{"a4", "b3", "c2"} {
		require.Equal(t, http.StatusCreated, s.order("key-"+step, step).Code)
	}
	const records = 5 + 5 + 1 + 3
	s.relay()
	s.consume()
	s.awaitOffset(records)
	require.Equal(t, []string{"a1", "a2", "a3", "a4", "c2"}, s.effects(), "old claims drop the copies, and the old dead letter holds b")

	assert.Contains(t, s.Must("dlt", "list", "--group", group).Stdout, "out of stock")
	s.Must("dlt", "replay", "--yes", "--group", group)
	all := []string{"a1", "a2", "a3", "a4", "b1", "b2", "b3", "c2"}
	stacktest.Eventually(t, "the held events follow the replay", func() bool { return len(s.effects()) >= len(all) })
	assert.Equal(t, all, s.effects())

	s.Must("verify")
	ends, err := kadm.NewClient(kafka).ListEndOffsets(t.Context(), topic)
	require.NoError(t, err)
	assert.EqualValues(t, records, ends[topic][0].Offset, "the relay remembers what it had published")
}

func (s *service) thawDatabase() {
	dump, err := os.ReadFile(databaseFile)
	require.NoError(s.t, err)
	// Not through the pool: a dump changes its session's settings.
	conn, err := pgx.Connect(s.t.Context(), s.DatabaseURL)
	require.NoError(s.t, err)
	_, err = conn.Exec(s.t.Context(), string(dump))
	require.NoError(s.t, errors.Join(err, conn.Close(s.t.Context())))
}

func (s *service) sendFrozenRecords(kafka *kgo.Client) {
	text, err := os.ReadFile(topicFile)
	require.NoError(s.t, err)
	var records []frozenRecord
	require.NoError(s.t, json.Unmarshal(text, &records))
	for _, frozen := range records {
		r := &kgo.Record{Key: []byte(frozen.Key), Value: []byte(frozen.Value), Timestamp: frozen.Timestamp}
		for _, header := range frozen.Headers {
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: header[0], Value: []byte(header[1])})
		}
		require.NoError(s.t, kafka.ProduceSync(s.t.Context(), r).FirstErr())
	}
}

// requireSchemaOfANewDatabase finds a migration that was edited, which a database that has run it would never see.
func (s *service) requireSchemaOfANewDatabase() {
	s.exec("create database new")
	url := strings.Replace(s.DatabaseURL, "/postgres?", "/new?", 1)
	require.NotEqual(s.t, s.DatabaseURL, url)
	db := stacktest.Pool(s.t, url)
	for _, set := range []schema.Set{schema.Outbox("outbox", "jsonb"), schema.Dedupe("dedupe"), schema.Idempotency("idempotency")} {
		require.NoError(s.t, set.Migrate(s.t.Context(), db))
	}
	flags := []string{"--schema-only", "--exclude-schema=public"}
	if changes := diff.Diff("new", []byte(s.dump(url, flags...)), "upgraded", []byte(s.dump(s.DatabaseURL, flags...))); changes != nil {
		s.t.Fatalf("an upgraded database differs from a new one: put the change in a new migration\n%s", changes)
	}
}
