package consumer

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// kind is what a failed batch is put down to.
type kind uint8

const (
	// The event's own doing.
	failed kind = iota
	permanent
	undecodable

	// Not the event's doing, though only some events may meet it.
	unavailable // something that the handler needs is down
	contended   // another transaction has the locks, or has altered a table

	// Nothing to do with the events.
	outage      // of the consumer's database
	interrupted // by a shutdown or a rebalance
	fenced      // the session's memory is out of date
	duplicated  // a plain INSERT met a claim
	strayed     // a call did not fit its convoy
)

// chargeable reports whether an event that fails so, alone, spends an attempt.
func (k kind) chargeable() bool { return k == failed || k == permanent || k == undecodable }

// fault is why a batch was rolled back.
type fault struct {
	kind    kind
	err     error
	stack   string
	culprit *Event // nil if unknown
}

// markedError carries a handler's word on its error.
type markedError struct {
	kind    kind
	err     error
	culprit *Event
}

func (e *markedError) Error() string { return e.err.Error() }
func (e *markedError) Unwrap() error { return e.err }

func mark(err error, kind kind, culprit *Event) error {
	if err == nil {
		return nil
	}
	return &markedError{kind: kind, err: err, culprit: culprit}
}

// Permanent marks an error that no retry would cure.
func Permanent(err error) error { return mark(err, permanent, nil) }

// Unavailable marks an error that says nothing about the event.
func Unavailable(err error) error { return mark(err, unavailable, nil) }

// Undecodable marks the error of decoding an event's payload.
func Undecodable(ev *Event, err error) error { return mark(err, undecodable, ev) }

// The SQLSTATEs that the engine tells apart.
const (
	stateFenced          = "DD001"
	stateUniqueViolation = "23505"
	stateLockTimeout     = "55P03"
)

func sqlState(err error) string {
	if server, ok := errors.AsType[*pgconn.PgError](err); ok {
		return server.Code
	}
	return ""
}

// serverKind tells the server's troubles from the statement's.
func serverKind(err error) kind {
	// "cached plan must not change result type": the statement was prepared before an ALTER TABLE.
	if server, ok := errors.AsType[*pgconn.PgError](err); ok && server.Code == "0A000" && server.Routine == "RevalidateCachedQuery" {
		return contended
	}
	state := sqlState(err)
	switch state {
	case "40001", "40P01", stateLockTimeout: // serialization failure, deadlock
		return contended
	case "25006", "25P03", "25P04": // read-only, as a demoted primary is; ended for being idle, or long
		return outage
	case "08P01", "53400": // the wrong number of parameters; temp_file_limit
		return failed
	}
	for _, class := range []string{"08", "53", "57P", "58"} { // connection, resources, shutdown, I/O
		if strings.HasPrefix(state, class) {
			return outage
		}
	}
	return failed
}

// statementKind judges the error of a handler's statement. pgx also closes a connection when a context ends or an argument
// cannot be encoded, and those are the handler's doing.
func statementKind(err error, connectionClosed bool) kind {
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return failed
	}
	server, fromServer := errors.AsType[*pgconn.PgError](err)
	_, fromNetwork := errors.AsType[net.Error](err)
	lost := fromNetwork || fromServer && server.Severity == "FATAL" ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, pgconn.ErrConnClosed)
	if lost && connectionClosed {
		return outage
	}
	return serverKind(err)
}

// returnedKind judges an error that a handler returned, which may come from any database.
func returnedKind(err error) kind {
	if marked, ok := errors.AsType[*markedError](err); ok {
		return marked.kind
	}
	_, cannotConnect := errors.AsType[*pgconn.ConnectError](err)
	kind := serverKind(err)
	if cannotConnect || kind == outage {
		return unavailable
	}
	return kind
}

// ownFault judges the error of one of the engine's statements, which is never an event's doing.
func ownFault(err error) *fault {
	switch {
	case sqlState(err) == stateFenced:
		return &fault{kind: fenced, err: err}
	case serverKind(err) == contended:
		return &fault{kind: contended, err: err}
	}
	return &fault{kind: outage, err: err}
}

// isRefusal reports whether the server is up and will not have us: a wrong password, database or privilege.
func isRefusal(err error) bool {
	state := sqlState(err)
	return strings.HasPrefix(state, "28") || state == "3D000" || state == "42501"
}
