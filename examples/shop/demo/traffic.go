package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/examples/shop/events"
)

const orderEvery = 20 * time.Millisecond

// place sends orders at a steady rate. There is too little of C-3, so some are rejected.
func (s *shop) place(ctx context.Context, count int) error {
	skus := []string{"A-1", "B-2", "A-1", "C-3", "A-1"}
	pace := time.NewTicker(orderEvery)
	defer pace.Stop()
	for range count {
		<-pace.C
		n := len(s.placed)
		id, err := s.post(ctx, fmt.Sprintf(`{"sku": %q, "quantity": %d}`, skus[n%len(skus)], 1+n%3))
		if err != nil {
			return err
		}
		s.placed = append(s.placed, id)
	}
	return nil
}

func (s *shop) post(ctx context.Context, item string) (id string, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+s.port.Addr()+"/orders", strings.NewReader(item))
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	var order struct{ ID, Status string }
	err = json.NewDecoder(response.Body).Decode(&order)
	if err != nil || response.StatusCode != http.StatusCreated || order.Status != "PENDING" {
		return "", errors.Join(fmt.Errorf("POST /orders gave %s and status %q, not 201 and PENDING", response.Status, order.Status), err)
	}
	return order.ID, nil
}

func (s *shop) placeInPeace(ctx context.Context) error {
	before := len(s.placed)
	if err := s.place(ctx, ordersPerRound); err != nil {
		return err
	}
	s.peaceful = slices.Clone(s.placed[before:])
	return s.awaitAnswers(ctx)
}

func (s *shop) rollBack(ctx context.Context) error {
	tx, err := s.ordersDB.Begin(ctx)
	if err != nil {
		return err
	}
	err = tx.QueryRow(ctx, `
		with new as (insert into orders (sku, quantity) values ('A-1', 1) returning *)
		insert into outbox.events (aggregate_type, aggregate_id, event_type, payload)
		select 'order', id, $1, jsonb_build_object('sku', sku, 'quantity', quantity) from new
		returning aggregate_id`, events.OrderCreated).Scan(&s.rolledBack)
	return errors.Join(err, tx.Rollback(ctx))
}

func (s *shop) resend(ctx context.Context) error {
	for _, topic := range []string{events.OrderTopic, events.InventoryTopic} {
		records, err := s.readTopic(ctx, topic)
		if err != nil {
			return err
		}
		var copies []*kgo.Record
		for _, r := range records[:min(len(records), resentEvents/2)] {
			copies = append(copies, &kgo.Record{Topic: topic, Key: r.Key, Value: r.Value, Headers: r.Headers})
		}
		if err := s.kafka.ProduceSync(ctx, copies...).FirstErr(); err != nil {
			return err
		}
	}
	return nil
}

func (s *shop) placeThroughACrash(ctx context.Context) error {
	if err := s.place(ctx, ordersPerRound/2); err != nil {
		return err
	}
	s.kill("inventory")
	if err := s.place(ctx, ordersPerRound/2); err != nil {
		return err
	}
	return s.start(ctx, "inventory")
}

func (s *shop) awaitAnswers(ctx context.Context) error {
	return await(ctx, "an answer to every order", func() (answered bool, err error) {
		err = s.ordersDB.QueryRow(ctx, `select not exists (select from orders where status = 'PENDING')`).Scan(&answered)
		return answered, err
	})
}

// awaitConsumers waits until both groups are past every record, the copies included.
func (s *shop) awaitConsumers(ctx context.Context) error {
	return await(ctx, "the consumers to reach the end of their topics", func() (bool, error) {
		lags, err := kadm.NewClient(s.kafka).Lag(ctx, "orders", "inventory")
		if err != nil {
			return false, err
		}
		for _, group := range lags {
			if group.Error() != nil || group.Lag.IsEmpty() || group.Lag.Total() > 0 {
				return false, group.Error()
			}
		}
		return true, nil
	})
}

// readTopic returns all that a topic holds now.
func (s *shop) readTopic(ctx context.Context, topic string) ([]*kgo.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	ends, err := kadm.NewClient(s.kafka).ListEndOffsets(ctx, topic)
	if err := errors.Join(err, ends.Error()); err != nil {
		return nil, err
	}
	var count int
	ends.Each(func(end kadm.ListedOffset) { count += int(end.Offset) })

	reader, err := kgo.NewClient(brokers(), kgo.ConsumeTopics(topic))
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	var records []*kgo.Record
	for len(records) < count {
		fetches := reader.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, err
		}
		records = append(records, fetches.Records()...)
	}
	return records, nil
}
