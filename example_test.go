package outbox_test

import (
	"context"
	"database/sql"
	"log"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/outbox/outbox"
)

type OrderPaid struct {
	Cents int64 `json:"cents"`
}

func ExampleEmit() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("OUTBOX_DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	err = pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		// The update comes first: its row lock puts this order's events in the order of its changes.
		if _, err := tx.Exec(ctx, "update orders set status = 'PAID' where id = $1", "42"); err != nil {
			return err
		}
		return outbox.Emit(ctx, tx, outbox.Event{
			AggregateType: "order", AggregateID: "42", Type: "OrderPaid", Payload: OrderPaid{Cents: 1250},
			Metadata: map[string]string{"tenant": "acme"},
		})
	})
	if err != nil {
		log.Print(err)
	}
}

func ExampleEmitSQL() {
	pay := func(ctx context.Context, db *sql.DB, id string) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer tx.Rollback()

		if _, err := tx.ExecContext(ctx, "update orders set status = 'PAID' where id = $1", id); err != nil {
			return err
		}
		paid := outbox.Event{AggregateType: "order", AggregateID: id, Type: "OrderPaid", Payload: OrderPaid{Cents: 1250}}
		if err := outbox.EmitSQL(ctx, tx, paid); err != nil {
			return err
		}
		return tx.Commit()
	}

	db, err := sql.Open("pgx", os.Getenv("OUTBOX_DATABASE_URL"))
	if err == nil {
		err = pay(context.Background(), db, "42")
	}
	if err != nil {
		log.Print(err)
	}
}

// Several events, already encoded, go in one round trip to an outbox in the schema billing that
// has "payload: bytes".
func ExampleSchema_Emit() {
	const billing outbox.Schema = "billing"
	issued, sent := []byte{0x08, 0x96, 0x01}, []byte{} // as from proto.Marshal

	ctx := context.Background()
	conn, err := pgx.Connect(ctx, os.Getenv("OUTBOX_DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close(ctx)

	err = pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		return billing.Emit(ctx, tx,
			outbox.Event{AggregateType: "invoice", AggregateID: "7", Type: "InvoiceIssued", Payload: issued},
			outbox.Event{AggregateType: "invoice", AggregateID: "7", Type: "InvoiceSent", Payload: sent},
		)
	})
	if err != nil {
		log.Print(err)
	}
}
