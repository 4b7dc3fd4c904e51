package bench

import (
	"context"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

const usualRelayColumns = `alter table outbox add seq bigint generated always as identity, add published boolean not null default false;
	create index on outbox (seq) where not published`

// startUsualRelay runs the polling relay that most teams write: lock 200 rows, send them, mark them, and sleep for half a
// second when there are none.
func startUsualRelay(b *testing.B, db database, topic string) (stop func()) {
	// It waits for each batch, so lingering would only slow it.
	client := newKafka(b, kgo.DefaultProduceTopic(topic), kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.Lz4Compression()))
	stopping, ended := make(chan struct{}), make(chan error, 1)
	go func() {
		defer close(ended)
		for pause := time.Duration(0); ; {
			select {
			case <-stopping:
				return
			case <-time.After(pause):
			}
			err := pgx.BeginFunc(b.Context(), db, func(tx pgx.Tx) error {
				sent, err := publishLocked(b.Context(), tx, client)
				if pause = 0; sent == 0 {
					pause = 500 * time.Millisecond
				}
				return err
			})
			if err != nil {
				ended <- err
				return
			}
		}
	}()
	return func() {
		close(stopping)
		require.NoError(b, <-ended)
	}
}

func publishLocked(ctx context.Context, tx pgx.Tx, client *kgo.Client) (sent int, err error) {
	var ids [][16]byte
	rows, _ := tx.Query(ctx, `select id, aggregateid, type, payload from outbox where not published
		order by seq limit 200 for update skip locked`)
	records, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (*kgo.Record, error) {
		var id [16]byte
		var key, eventType, payload []byte
		err := row.Scan(&id, &key, &eventType, &payload)
		ids = append(ids, id)
		return &kgo.Record{Key: key, Value: payload, Headers: []kgo.RecordHeader{
			{Key: "id", Value: []byte(uuid.UUID(id).String())}, {Key: "event_type", Value: eventType},
		}}, err
	})
	if err != nil || len(records) == 0 {
		return 0, err
	}
	if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return 0, err
	}
	_, err = tx.Exec(ctx, "update outbox set published = true where id = any($1)", ids)
	return len(records), err
}
