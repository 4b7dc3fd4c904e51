package outboxtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox"
	"github.com/outbox/outbox/dedupe"
	"github.com/outbox/outbox/internal/consumer"
	"github.com/outbox/outbox/internal/record"
)

const (
	// With several partitions, a test cannot come to rely on the order of different aggregates.
	partitions = 3
	pollEvery  = 10 * time.Millisecond
)

// Kafka is a broker inside the test (franz-go's kfake), and a relay that publishes to it.
type Kafka struct {
	brokers  []string
	client   *kgo.Client
	admin    *kadm.Client
	outboxes []*Outbox

	mu        sync.Mutex
	published map[*Outbox][]int64 // seqs
	consumers []*running
}

// running is a consumer that Run has started.
type running struct {
	*consumer.Engine
	ended chan struct{}
	err   error // set before ended is closed
}

// StartKafka starts a broker and, until the test ends, publishes every committed event of the
// outboxes to it. Each needs a [Database] of the test's own, or it brings other tests' events along.
func StartKafka(t testing.TB, outboxes ...*Outbox) *Kafka {
	t.Helper()
	largest := record.DefaultMaxEventSize
	for _, o := range outboxes {
		largest = max(largest, o.config.MaxEventSize)
	}
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1),
		kfake.BrokerConfigs(map[string]string{"message.max.bytes": fmt.Sprint(record.DeadLetterLimit(largest))}))
	must(t, "start Kafka", err)
	t.Cleanup(cluster.Close)
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.ProducerLinger(0), kgo.MetadataMinAge(pollEvery),
		kgo.ProducerBatchMaxBytes(int32(record.ProducerLimit(largest))))
	must(t, "connect to Kafka", err)
	t.Cleanup(client.Close)

	k := &Kafka{brokers: cluster.ListenAddrs(), client: client, admin: kadm.NewClient(client), outboxes: outboxes, published: map[*Outbox][]int64{}}
	for _, o := range outboxes {
		for aggregateType := range o.config.Routes {
			k.createTopic(t, o.topic(aggregateType))
		}
	}
	background(t, func(ctx context.Context) {
		for ctx.Err() == nil {
			_, _ = k.publish(ctx) // Settle meets a lasting error too, and reports it
			time.Sleep(pollEvery)
		}
	})
	return k
}

// Brokers is for dedupe.Config, and for any other client.
func (k *Kafka) Brokers() []string { return k.brokers }

// Run runs a consumer, made with [Kafka.Brokers], until the test ends.
func (k *Kafka) Run(t testing.TB, c *dedupe.Consumer) {
	t.Helper()
	r := &running{Engine: engineOf(c), ended: make(chan struct{})}
	if !slices.Equal(r.Config().Brokers, k.brokers) {
		t.Fatal("outboxtest: the consumer would read another Kafka: make it with Brokers: kafka.Brokers()")
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	group := r.Config().Group
	if !slices.ContainsFunc(k.consumers, func(other *running) bool { return other.Config().Group == group }) {
		var ranBefore bool
		err := r.Pool().QueryRow(t.Context(), `select exists (
			select from dedupe.positions join dedupe.groups g on g.id = group_id where name = $1)`, group).Scan(&ranBefore)
		must(t, "read the consumer's tables, which outboxtest.New installs", err)
		if ranBefore {
			t.Fatalf("outboxtest: group %s has read another Kafka into this database: give the test its own, with outboxtest.Database", group)
		}
	}
	for _, topic := range r.Config().Topics {
		k.createTopic(t, topic)
	}
	background(t, func(ctx context.Context) {
		r.err = c.Run(ctx)
		close(r.ended)
	})
	k.consumers = append(k.consumers, r)
}

// Send publishes events that no outbox here holds, such as another service's, to a topic.
func (k *Kafka) Send(t testing.TB, topic string, events ...outbox.Event) {
	t.Helper()
	k.createTopic(t, topic)
	records := make([]*kgo.Record, len(events))
	for i, e := range events {
		records[i] = recordOf(t, topic, e)
	}
	must(t, "send", k.client.ProduceSync(t.Context(), records...).FirstErr())
}

// Resend publishes the outboxes' events again, as a relay does after a crash.
func (k *Kafka) Resend(t testing.TB) {
	t.Helper()
	k.mu.Lock()
	clear(k.published)
	k.mu.Unlock()
	_, err := k.publish(t.Context())
	must(t, "publish", err)
}

// publish sends the rows that it has not sent yet, and returns how many it has sent in all.
func (k *Kafka) publish(ctx context.Context) (total int, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, o := range k.outboxes {
		rows, err := o.committed(ctx, k.published[o])
		if err != nil {
			return 0, err
		}
		records := make([]*kgo.Record, len(rows))
		for i, row := range rows {
			records[i] = row.Record()
		}
		if err := k.client.ProduceSync(ctx, records...).FirstErr(); err != nil {
			return 0, err
		}
		for _, row := range rows {
			k.published[o] = append(k.published[o], row.Seq)
		}
		total += len(k.published[o])
	}
	return total, nil
}

func (k *Kafka) createTopic(t testing.TB, topic string) {
	t.Helper()
	if _, err := k.admin.CreateTopic(t.Context(), partitions, 1, nil, topic); !errors.Is(err, kerr.TopicAlreadyExists) {
		must(t, "create the topic "+topic, err)
	}
}

// background runs work until the test ends, and waits for it before earlier cleanups run.
func background(t testing.TB, work func(context.Context)) {
	ctx, stop := context.WithCancel(context.Background())
	var worker sync.WaitGroup
	worker.Go(func() { work(ctx) })
	t.Cleanup(func() {
		stop()
		worker.Wait()
	})
}
