package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/outbox/outbox/internal/cause"
)

// The values of pgconn.PgConn.TxStatus.
const (
	statusIdle = 'I'
	statusOpen = 'T'
)

var (
	errEndsTransaction = errors.New("dedupe: a handler must not end its transaction, which holds other events too")
	errTxEnded         = errors.New("dedupe: the transaction was used after its handler had returned")
	errAborted         = errors.New("the transaction was aborted by an error that the handler did not return")
)

// Tx is the transaction that handlers are given. It remembers what went wrong, whatever the handler does with the error.
type Tx struct {
	conn  *pgx.Conn
	seat  *seat // in a convoy, instead of conn
	ended atomic.Bool

	queued   pgx.Batch
	queuedBy []*Event            // for each queued statement; nil where a batch handler queued it
	tags     []pgconn.CommandTag // of the statements that were last flushed

	events []*Event // of the call in progress
	call   *cause.Call
	done   <-chan struct{} // of the call's context
	used   bool            // by the call
	unfit  bool            // for a convoy: the call has done more, or other, than one shareable Exec
	waited time.Duration   // for Exec and for queued statements

	rows    pgx.Rows // the last that Query returned
	lastErr error    // of the last statement that began in a sound transaction
	doom    *fault   // the batch must fail, although PostgreSQL may not know it
}

// Exec is pgx.Tx's.
func (tx *Tx) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	if err := tx.use(tx.shareable(ctx, args)); err != nil {
		return pgconn.CommandTag{}, err
	}
	if tx.seat != nil {
		return tx.seat.exec(sql, args)
	}
	if err := tx.ready(ctx, sql); err != nil {
		return pgconn.CommandTag{}, err
	}
	defer tx.wait(time.Now())
	tag, err := tx.conn.Exec(ctx, sql, args...)
	return tag, tx.note(err)
}

// Query is pgx.Tx's.
func (tx *Tx) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	if err := tx.prepare(ctx, sql); err != nil {
		return refusal(err).Query()
	}
	rows, err := tx.conn.Query(ctx, sql, args...)
	tx.rows = rows
	return rows, tx.note(err)
}

// QueryRow is pgx.Tx's.
func (tx *Tx) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	if err := tx.prepare(ctx, sql); err != nil {
		return refusal(err).QueryRow()
	}
	return notedRow{tx.conn.QueryRow(ctx, sql, args...), tx}
}

// CopyFrom is pgx.Tx's.
func (tx *Tx) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, source pgx.CopyFromSource) (int64, error) {
	if err := tx.prepare(ctx, ""); err != nil {
		return 0, err
	}
	copied, err := tx.conn.CopyFrom(ctx, table, columns, source)
	return copied, tx.note(err)
}

// Queue adds a statement to those that are sent before the next one that is not queued, or before the commit.
func (tx *Tx) Queue(sql string, args ...any) {
	if tx.ended.Load() {
		panic(errTxEnded) // there is no other way to say that the statement will never run
	}
	if tx.use(false) == nil && tx.admit(sql) {
		tx.queued.Queue(sql, args...)
		tx.queuedBy = append(tx.queuedBy, tx.soleEvent())
	}
}

// HandlerCall lets outbox.Emit derive ids.
func (tx *Tx) HandlerCall() *cause.Call {
	if tx.ended.Load() {
		panic(errTxEnded) // as Queue would next, and the events may have been recycled
	}
	if tx.call == nil {
		tx.call = &cause.Call{Group: tx.events[0].Group, Batch: tx.events[0].handler.Batch, Events: make([]cause.Event, len(tx.events))}
		for i, ev := range tx.events {
			tx.call.Events[i] = cause.Event{ID: ev.ID, Topic: ev.Record.Topic, Traceparent: ev.Traceparent}
		}
	}
	return tx.call
}

func (tx *Tx) soleEvent() *Event {
	if len(tx.events) != 1 {
		return nil
	}
	return tx.events[0]
}

// admit dooms the batch if sql would end its transaction.
func (tx *Tx) admit(sql string) bool {
	ends := endsTransaction(sql, tx.conn.PgConn().ParameterStatus("standard_conforming_strings") == "off")
	if ends {
		tx.doom = &fault{kind: permanent, err: errEndsTransaction, culprit: tx.soleEvent()}
	}
	return !ends
}

// use notes a statement of the call in progress. In a convoy, it refuses one that does not fit.
func (tx *Tx) use(shareable bool) error {
	if tx.ended.Load() {
		return errTxEnded
	}
	tx.used, tx.unfit = true, tx.used || !shareable
	if tx.unfit && tx.seat != nil {
		return errConvoyHalted
	}
	return nil
}

func (tx *Tx) wait(since time.Time) { tx.waited += time.Since(since) }

// prepare is for a statement that no convoy can share.
func (tx *Tx) prepare(ctx context.Context, sql string) error {
	if err := tx.use(false); err != nil {
		return err
	}
	return tx.ready(ctx, sql)
}

func (tx *Tx) ready(ctx context.Context, sql string) error {
	tx.admit(sql)
	if tx.rows != nil && !tx.conn.PgConn().IsBusy() {
		tx.closeRows()
	}
	if tx.flush(ctx); tx.doom != nil {
		return tx.doom.err
	}
	if tx.sound() {
		tx.lastErr = nil
	}
	return nil
}

func (tx *Tx) sound() bool {
	return tx.conn.PgConn().TxStatus() == statusOpen && !tx.conn.IsClosed()
}

func (tx *Tx) note(err error) error {
	if tx.lastErr == nil {
		tx.lastErr = err
	}
	return err
}

func (tx *Tx) closeRows() {
	if tx.rows != nil {
		tx.rows.Close()
		_ = tx.note(tx.rows.Err())
		tx.rows = nil
	}
}

// flush sends the queued statements. Their failure dooms the batch: no savepoint of the present handler can make up for
// the statements of earlier ones.
func (tx *Tx) flush(ctx context.Context) {
	if len(tx.queuedBy) == 0 || tx.doom != nil {
		return
	}
	if !tx.sound() {
		tx.doom = tx.unsound()
		return
	}
	defer tx.wait(time.Now())
	failedAt, err := tx.send(ctx)
	if err != nil {
		tx.doom = &fault{kind: statementKind(err, tx.conn.IsClosed()), err: fmt.Errorf("a queued statement failed: %w", err)}
		if failedAt >= 0 {
			tx.doom.culprit = tx.queuedBy[failedAt]
		}
	} else if !tx.sound() {
		tx.doom = &fault{kind: failed, err: errEndsTransaction}
	}
	tx.queued.QueuedQueries, tx.queuedBy = tx.queued.QueuedQueries[:0], tx.queuedBy[:0]
}

// send runs the queued statements. With an error it returns the index of the one that failed, or -1 if that is not known.
func (tx *Tx) send(ctx context.Context) (failedAt int, err error) {
	results := tx.conn.SendBatch(ctx, &tx.queued)
	tx.tags = slices.Grow(tx.tags[:0], tx.queued.Len())[:tx.queued.Len()]
	for i := range tx.tags {
		if tx.tags[i], err = results.Exec(); err != nil {
			_ = results.Close() // repeats err
			if _, unsent := errors.AsType[pgx.ErrPreprocessingBatch](err); unsent || sqlState(err) == "" {
				return -1, err
			}
			return i, err
		}
	}
	return -1, results.Close()
}

func (tx *Tx) unsound() *fault {
	err := tx.lastErr
	if tx.conn.PgConn().TxStatus() == statusIdle && !tx.conn.IsClosed() {
		err = errEndsTransaction
	} else if err == nil {
		err = errAborted
	}
	return &fault{kind: statementKind(err, tx.conn.IsClosed()), err: err, culprit: tx.soleEvent()}
}

// judge returns the fault of the call that has just returned, or nil. What the transaction knows outranks the handler's
// word: an outage stays one when a handler wraps it in Permanent, or swallows it.
func (tx *Tx) judge(returned error) *fault {
	if tx.seat != nil && tx.unfit {
		return &fault{kind: strayed, err: errStrayed}
	}
	tx.closeRows()
	if tx.doom != nil {
		return tx.doom
	}
	if tx.seat == nil && !tx.sound() {
		if f := tx.unsound(); f.kind != failed {
			return f
		} else if returned == nil {
			f.err = fmt.Errorf("the handler returned nil after this: %w", f.err)
			return f
		}
	}
	if returned == nil {
		return nil
	}
	f := &fault{kind: returnedKind(returned), err: returned, culprit: tx.soleEvent()}
	if marked, ok := errors.AsType[*markedError](returned); ok && marked.culprit != nil {
		f.culprit = marked.culprit
	}
	return f
}

// refusal gives rows that report err.
func refusal(err error) pgx.BatchResults { return pgx.FailedBatchResults(&pgx.Batch{}, err) }

type notedRow struct {
	pgx.Row
	tx *Tx
}

func (r notedRow) Scan(into ...any) error { return r.tx.note(r.Row.Scan(into...)) }
