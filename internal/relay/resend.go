package relay

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/cursor"
	"github.com/outbox/outbox/internal/record"
)

// layout is how rows are read as records.
type layout struct {
	columns string
	scan    func(pgx.CollectableRow) (int64, *kgo.Record, error)
}

func ownLayout(asRecord func(record.Row) *kgo.Record) layout {
	return layout{record.Columns, func(row pgx.CollectableRow) (int64, *kgo.Record, error) {
		r, err := record.ScanRow(row)
		return r.Seq, asRecord(r), err
	}}
}

// Selection names rows to send.
type Selection struct {
	// In must end at a seq that was visible beforehand; cursor.Table.Walk says why.
	In cursor.Set
	// Where is a further condition on the row e, or empty.
	Where string
	Args  pgx.NamedArgs
}

// Resend sends the selected rows once, in seq order, marked as re-sent, and returns how many Kafka acknowledged.
// progress, if set, is called with the size of each batch.
func Resend(ctx context.Context, t cursor.Table, rows Selection, progress func(int)) (int64, error) {
	form, err := resendLayout(ctx, t)
	if err != nil {
		return 0, err
	}
	p, err := newPublisher(ctx, t)
	if err != nil {
		return 0, err
	}
	var sent int64
	err = p.pump(ctx, func(ctx context.Context, f *feed) error {
		defer f.cut(cursor.Set{})
		return t.Walk(ctx, rows.In, cursor.Query{
			Columns: form.columns, Where: rows.Where, Args: rows.Args,
			Scan: func(row pgx.CollectableRow) (int64, error) {
				seq, r, err := form.scan(row)
				if err != nil {
					return 0, err
				}
				return seq, f.add(seq, r)
			},
		})
	}, func(o outcome) {
		if sent += int64(o.sent); progress != nil {
			progress(o.sent)
		}
	})
	return sent, err
}

// CanResend returns an error that wraps cursor.ErrUnsupported if Go cannot make the connector's records of this table.
func CanResend(ctx context.Context, t cursor.Table) error {
	_, err := resendLayout(ctx, t)
	return err
}

func resendLayout(ctx context.Context, t cursor.Table) (layout, error) {
	if err := checkFormat(t.Spec); err != nil {
		return layout{}, err
	}
	if t.Spec.OwnsTable() {
		return ownLayout(record.Row.Resent), nil
	}
	return mappedLayout(ctx, t)
}
