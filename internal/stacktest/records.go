package stacktest

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Records waits for the first n records of a topic on the shared Kafka.
func Records(t testing.TB, topic string, n int) []*kgo.Record {
	t.Helper()
	client := Kafka(t, kgo.ConsumeTopics(topic))
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	var records []*kgo.Record
	for len(records) < n {
		fetches := client.PollRecords(ctx, n-len(records))
		require.NoError(t, fetches.Err(), "%s has %d of %d records", topic, len(records), n)
		records = append(records, fetches.Records()...)
	}
	return records
}
