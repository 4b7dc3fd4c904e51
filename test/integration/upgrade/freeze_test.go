package upgrade_test

import (
	"context"
	"encoding/json"
	"flag"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/stacktest"
)

var freezing = flag.Bool("freeze", false, "replace testdata with what this build stores; never after a release")

const databaseFile, topicFile = "testdata/database.sql", "testdata/topic.json"

type frozenRecord struct {
	Key, Value string
	Headers    [][2]string
	Timestamp  time.Time
}

// freeze runs the service, and saves its database and its topic with these steps:
//
//	a1, a2  applied
//	b1, b2  a dead letter, and the event that it holds
//	c1      discarded
//	a3      committed, and not yet published
func freeze(t *testing.T) {
	s := newService(t)
	s.migrate()
	s.exec("create table effects (n int generated always as identity, step text not null)")

	stopRelay, stopConsumer := s.relay(), s.consume("b1", "c1")
	published := []string{"a1", "b1", "c1", "a2", "b2"}
	for _, step := range published {
		require.Equal(t, http.StatusCreated, s.order("key-"+step, step).Code)
	}
	s.awaitOffset(int64(len(published)))
	s.Must("dlt", "discard", "--yes", "--group", group, "--key", "c")
	s.Must("verify")
	stopConsumer()
	stopRelay()
	require.Equal(t, http.StatusCreated, s.order("key-a3", "a3").Code)
	require.Equal(t, []string{"a1", "a2"}, s.effects())

	// Kafka draws a topic's id, so the topic that the test fills cannot have this one.
	s.exec("update dedupe.positions set topic_id = null")
	dump := "-- Made by freeze_test.go. It stands for users' databases: do not edit it.\n" + s.dump(s.DatabaseURL, "--column-inserts")
	require.NoError(t, os.WriteFile(databaseFile, []byte(dump), 0o666))

	ctx, cancel := context.WithTimeout(t.Context(), stacktest.Patience)
	defer cancel()
	var records []frozenRecord
	for client := s.client(); len(records) < len(published); {
		fetches := client.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) {
			frozen := frozenRecord{Key: string(r.Key), Value: string(r.Value), Timestamp: r.Timestamp}
			for _, header := range r.Headers {
				frozen.Headers = append(frozen.Headers, [2]string{header.Key, string(header.Value)})
			}
			records = append(records, frozen)
		})
	}
	text, err := json.MarshalIndent(records, "", "  ")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(topicFile, append(text, '\n'), 0o666))
}
