package record

import (
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Envelope is an event as a record carries it. Payload and Metadata may share the record's memory.
// ID, Type, AggregateType and Traceparent are always text that PostgreSQL can store.
type Envelope struct {
	// ID need not be a UUID. A CloudEvent's id is unique only within its source, so its ID is the
	// source, a space and the id. An id that is not text is given in hexadecimal.
	ID string
	// Type is the topic's name when the record states no type, as a stock Debezium outbox does not.
	Type string
	// Untyped is set when the record states no type.
	Untyped       bool
	AggregateType string
	// AggregateID is the record's key, which may be any bytes.
	AggregateID string
	// Version is 0 when the record states none.
	Version int
	// OccurredAt is the record's timestamp when it states no time.
	OccurredAt  time.Time
	Traceparent string
	Metadata    []byte
	Payload     []byte
	// InsertedAt is about when the event first existed: its row's insert time for a re-sent record,
	// and the record's timestamp otherwise.
	InsertedAt time.Time
}

// Parse reads a record as an event. With an error it still returns what it could read, so that a
// dead letter has its id and its aggregate where the record has them.
//
// A record with all of our headers is read as it is, whatever f says. So one consumer can read a
// topic while its writer moves from a table of its own to ours.
func (f Format) Parse(r *kgo.Record) (Envelope, error) {
	h := readHeaders(r)
	e := Envelope{Payload: r.Value, Metadata: h.metadata, InsertedAt: timeOr(h.insertedAt, r.Timestamp)}
	e.OccurredAt = timeOr(h.occurredAt, e.InsertedAt)
	if version, err := strconv.ParseInt(string(h.version), 10, 32); err == nil {
		e.Version = int(version)
	}

	// The strings share one allocation.
	var all strings.Builder
	all.Grow(len(h.id) + len(h.eventType) + len(h.aggregateType) + len(h.traceparent) + len(r.Key))
	text := func(value []byte) string {
		all.Write(value)
		return all.String()[all.Len()-len(value):]
	}
	e.ID, e.Type, e.AggregateType = text(h.id), text(h.eventType), text(h.aggregateType)
	e.Traceparent, e.AggregateID = text(h.traceparent), text(r.Key)

	var err error
	if !h.complete {
		err = f.parseForeign(r, &e)
	}
	if e.Type == "" {
		e.Type, e.Untyped = r.Topic, true
	}
	e.Type, e.AggregateType, e.Traceparent = storable(e.Type), storable(e.AggregateType), storable(e.Traceparent)
	var idErr error
	if e.ID, idErr = usableID(e.ID); err == nil {
		err = idErr
	}
	return e, err
}

// IsOurs reports whether the record has all of the headers that a row of our table gets.
func IsOurs(r *kgo.Record) bool { return readHeaders(r).complete }

// ownHeaders holds the values of the headers that a row's record has.
type ownHeaders struct {
	id, eventType, aggregateType, version, occurredAt, traceparent, metadata, insertedAt []byte

	complete bool // all of Headers are there, even if some are null
}

func readHeaders(r *kgo.Record) ownHeaders {
	var h ownHeaders
	var seen uint
	for _, header := range r.Headers {
		switch header.Key {
		case HeaderID:
			h.id, seen = header.Value, seen|1<<0
		case HeaderEventType:
			h.eventType, seen = header.Value, seen|1<<1
		case HeaderAggregateType:
			h.aggregateType, seen = header.Value, seen|1<<2
		case HeaderVersion:
			h.version, seen = header.Value, seen|1<<3
		case HeaderOccurredAt:
			h.occurredAt, seen = header.Value, seen|1<<4
		case HeaderTraceparent:
			h.traceparent, seen = header.Value, seen|1<<5
		case HeaderMetadata:
			h.metadata, seen = header.Value, seen|1<<6
		case HeaderInsertedAt:
			h.insertedAt = header.Value
		}
	}
	h.complete = seen == 1<<len(Headers)-1
	return h
}

// timeOr reads an RFC 3339 time. Other people use the same header names for other things, so a
// value that is no such time is not an error.
func timeOr(text []byte, fallback time.Time) time.Time {
	var t time.Time
	if len(text) == 0 || t.UnmarshalText(text) != nil {
		return fallback
	}
	return t
}

// storable replaces what PostgreSQL's text cannot hold: NUL and invalid UTF-8.
func storable(s string) string {
	if isText(s) {
		return s
	}
	return strings.ToValidUTF8(strings.ReplaceAll(s, "\x00", "\uFFFD"), "\uFFFD")
}
