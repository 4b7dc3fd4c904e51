package bench

import (
	"context"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

const (
	ourTable  = "our table"
	bareTable = "a table with only a primary key"
)

func BenchmarkWriter(b *testing.B) {
	s := newSource(b, ourPolling, newTopic(b, 4))
	s.db.run(b, `create table accounts as select id::bigint, 0::bigint balance from generate_series(0, 9999) id;
		alter table accounts add primary key (id);
		create table bare (id uuid primary key, aggregate_type text, aggregate_id text, event_type text, payload jsonb)`)

	into := func(table string) func() float64 {
		insert := "insert into " + table + " (id, aggregate_type, aggregate_id, event_type, payload) values ($1, 'account', $2, 'Deposited', $3)"
		return func() float64 {
			return inTransactions(b, s.db, table, scaled(16_000), func(ctx context.Context, tx pgx.Tx, d deposit) error {
				if _, err := tx.Exec(ctx, "update accounts set balance = balance + $1 where id = $2", d.amount, d.account); err != nil {
					return err
				}
				_, err := tx.Exec(ctx, insert, [16]byte(d.id), d.key, d.payload)
				return err
			})
		}
	}
	interleave(writerRate.turn(ourTable, into("outbox.events")), writerRate.turn(bareTable, into("bare")))
}

// inTransactions runs a transaction for each of count deposits, each of which must add a row to table.
// It returns the transactions per second.
func inTransactions(b *testing.B, db database, table string, count int, write func(context.Context, pgx.Tx, deposit) error) float64 {
	deposits := workload{events: count}.generate()
	return fromFourClients(b, db, table, count, 1, func(i int) error {
		return pgx.BeginFunc(b.Context(), db, func(tx pgx.Tx) error { return write(b.Context(), tx, deposits[i]) })
	})
}

// fromFourClients makes count calls, each of which must add that many rows to table, and returns the calls per second.
func fromFourClients(b *testing.B, db database, table string, count, rows int, call func(i int) error) float64 {
	before, started := db.count(b, table), time.Now()
	report := meter(b, "client", os.Getpid())
	var taken atomic.Int64
	var clients errgroup.Group
	for range 4 {
		clients.Go(func() error {
			for i := int(taken.Add(1)) - 1; i < count; i = int(taken.Add(1)) - 1 {
				if err := call(i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(b, clients.Wait())
	took := time.Since(started)
	report(count)
	require.Equal(b, before+count*rows, db.count(b, table))
	return float64(count) / took.Seconds()
}

func (db database) count(b *testing.B, table string) (rows int) {
	require.NoError(b, db.QueryRow(b.Context(), "select count(*) from "+table).Scan(&rows))
	return rows
}
