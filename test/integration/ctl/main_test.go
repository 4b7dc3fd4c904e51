// Package ctl_test runs plan, apply, destroy and sql as a user does, against real servers.
package ctl_test

import (
	"encoding/json"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/spec"
	"github.com/outbox/outbox/internal/stacktest"
	"github.com/outbox/outbox/internal/topics"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

// open returns the clients for the file as it is now.
func open(t testing.TB, p *stacktest.Pipeline) *pipeline.Pipeline {
	specs, err := spec.Load(p.File)
	require.NoError(t, err)
	clients, err := pipeline.Open(t.Context(), specs[0])
	require.NoError(t, err)
	t.Cleanup(clients.Close)
	return clients
}

// firstArrivals returns each key's values in the order in which they first reached the topic.
func firstArrivals(t testing.TB, clients *pipeline.Pipeline, topic string) map[string][]string {
	ranges, err := topics.Retained(t.Context(), clients, topic)
	require.NoError(t, err)
	values, seen := map[string][]string{}, map[[2]string]bool{}
	require.NoError(t, topics.Read(t.Context(), clients, ranges, func(r *kgo.Record) error {
		if key, value := string(r.Key), string(r.Value); !seen[[2]string{key, value}] {
			values[key], seen[[2]string{key, value}] = append(values[key], value), true
		}
		return nil
	}))
	return values
}

// write keeps inserting events until the returned function is called, which gives each key's payloads in order.
func write(t *testing.T, p *stacktest.Pipeline) (stop func() map[string][]string) {
	written, done := map[string][]string{}, make(chan struct{})
	var writer sync.WaitGroup
	writer.Go(func() {
		for n := 0; ; n++ {
			key, payload := "key"+strconv.Itoa(n%7), strconv.Itoa(n)
			_, err := p.DB.Exec(t.Context(), `insert into outbox.events (aggregate_type, aggregate_id, event_type, payload)
				values ('order', $1, 'OrderCreated', $2)`, key, json.RawMessage(payload))
			if !assert.NoError(t, err) {
				return
			}
			written[key] = append(written[key], payload)
			select {
			case <-done:
				return
			case <-time.After(10 * time.Millisecond):
			}
		}
	})
	stop = sync.OnceValue(func() map[string][]string {
		close(done)
		writer.Wait()
		return written
	})
	t.Cleanup(func() { stop() })
	return stop
}

// requireDelivered waits for as many events as were written, and compares them.
func requireDelivered(t *testing.T, p *stacktest.Pipeline, written map[string][]string) {
	clients := open(t, p)
	var arrived map[string][]string
	stacktest.Eventually(t, "every key's last event", func() bool {
		arrived = firstArrivals(t, clients, p.Topic)
		for key, payloads := range written {
			if len(arrived[key]) < len(payloads) {
				return false
			}
		}
		return true
	})
	require.NotEmpty(t, written)
	require.Equal(t, written, arrived)
}
