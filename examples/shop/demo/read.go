package main

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/outbox/outbox/examples/shop/events"
)

// readBooks asks the two databases and Kafka what happened.
func (s *shop) readBooks(ctx context.Context) (b books, err error) {
	b.placed, b.peaceful, b.rolledBack = s.placed, s.peaceful, s.rolledBack
	b.orders, err = query[order](ctx, s.ordersDB, `
		select id::text, sku, quantity, o.status, count(c), coalesce(min(changed_at) - created_at, '0')
		from orders o left join status_changes c on order_id = id group by id`)
	if err != nil {
		return b, err
	}
	if b.decisions, err = query[decision](ctx, s.inventoryDB, `select order_id::text, reserved from decisions`); err != nil {
		return b, err
	}
	if b.stock, err = query[stock](ctx, s.inventoryDB, `select sku, received, available from stock order by sku`); err != nil {
		return b, err
	}

	for _, name := range []string{events.OrderTopic, events.InventoryTopic} {
		records, err := s.readTopic(ctx, name)
		if err != nil {
			return b, err
		}
		t := topic{name: name, records: len(records), keyByEvent: map[string]string{}}
		for _, record := range records {
			for _, header := range record.Headers {
				if header.Key == "id" {
					t.keyByEvent[string(header.Value)] = string(record.Key)
				}
			}
		}
		b.topics = append(b.topics, t)
	}
	return b, nil
}

func query[Row any](ctx context.Context, db *pgxpool.Pool, sql string) ([]Row, error) {
	rows, _ := db.Query(ctx, sql) // CollectRows returns the error
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Row])
}
