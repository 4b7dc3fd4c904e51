package deadletter

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/record"
)

// Letter is an event that a group has not applied: dead, or waiting behind one that is.
type Letter struct {
	ID            string `json:"id"`
	State         State  `json:"state"`
	Type          string `json:"type"`
	AggregateType string `json:"aggregate_type"`
	AggregateID   Bytes  `json:"aggregate_id"`
	// Reason is the kind of failure. In a topic that Spring wrote, it is the exception's class.
	Reason string `json:"reason,omitempty"`
	Error  string `json:"error,omitempty"`
	// At is when it last failed, or else was held.
	At time.Time `json:"at"`
	// Held counts the events that wait behind it.
	Held      int64  `json:"held"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
}

// Detail is a Letter with its whole record.
type Detail struct {
	Letter
	Attempts int      `json:"attempts,omitempty"`
	Stack    string   `json:"stack,omitempty"`
	Headers  []Header `json:"headers"`
	Value    Bytes    `json:"value"`
}

// Header is one header of a record.
type Header struct {
	Name  Bytes `json:"name"`
	Value Bytes `json:"value"`
}

func headersOf(r *kgo.Record) []Header {
	headers := make([]Header, len(r.Headers))
	for i, h := range r.Headers {
		headers[i] = Header{Name: Bytes(h.Key), Value: h.Value}
	}
	return headers
}

// Bytes is part of a record.
type Bytes []byte

// MarshalJSON gives null, a string where the bytes are UTF-8, and otherwise {"base64": "…"}.
func (b Bytes) MarshalJSON() ([]byte, error) {
	switch {
	case b == nil:
		return []byte("null"), nil
	case utf8.Valid(b):
		return json.Marshal(string(b))
	}
	return json.Marshal(map[string][]byte{"base64": b})
}

// Selection picks letters. One must match each field that is set, and any one value of a list.
type Selection struct {
	IDs, Keys, Types []string
	// Error is looked for in the reason and the error's text, whatever its case.
	Error string
	// Since is inclusive and Until is not.
	Since, Until time.Time
}

// IsZero reports whether the selection picks everything.
func (s Selection) IsZero() bool {
	return len(s.IDs)+len(s.Keys)+len(s.Types) == 0 && s.Error == "" && s.Since.IsZero() && s.Until.IsZero()
}

func (s Selection) matches(l Letter) bool {
	among := func(values []string, value string) bool { return len(values) == 0 || slices.Contains(values, value) }
	return among(s.IDs, l.ID) && among(s.Keys, string(l.AggregateID)) && among(s.Types, l.Type) &&
		!l.At.Before(s.Since) && (s.Until.IsZero() || l.At.Before(s.Until)) &&
		(s.Error == "" || strings.Contains(strings.ToLower(l.Reason+": "+l.Error), strings.ToLower(s.Error)))
}

// Listing counts dead letters by error.
type Listing struct {
	Dead int64 `json:"dead"`
	Held int64 `json:"held"`
	// Errors has the most common first.
	Errors []*ErrorCount `json:"errors"`

	byKind map[errorKind]*ErrorCount
}

// ErrorCount is the dead letters of one type whose errors differ only in numbers, ids and quoted values.
type ErrorCount struct {
	Reason string `json:"reason"`
	Type   string `json:"type"`
	// Error is the start of the first one's text, and IDs are the first few.
	Error  string    `json:"error"`
	IDs    []string  `json:"ids"`
	Dead   int64     `json:"dead"`
	Held   int64     `json:"held"`
	Oldest time.Time `json:"oldest"`
	Newest time.Time `json:"newest"`
}

type errorKind struct{ reason, eventType, pattern string }

const (
	sampleIDs      = 5
	errorLineBytes = 300
)

// particulars matches what differs between two cases of one error: quoted values, and words with a
// digit. An SQLSTATE, and a quoted name after the word for its kind, say which error it is, and are kept.
var particulars = regexp.MustCompile(`(SQLSTATE \w+|(?:constraint|relation|column) "[^"]*")|"[^"]*"|[\w-]*\d[\w-]*`)

func (ls *Listing) add(l Letter) {
	line, _, _ := strings.Cut(record.Excerpt(l.Error, errorLineBytes), "\n")
	kind := errorKind{l.Reason, l.Type, particulars.ReplaceAllString(line, "$1")}
	count := ls.byKind[kind]
	if count == nil {
		count = &ErrorCount{Reason: l.Reason, Type: l.Type, Error: line, Oldest: l.At, Newest: l.At}
		ls.byKind[kind] = count
		ls.Errors = append(ls.Errors, count)
	}
	ls.Dead, ls.Held = ls.Dead+1, ls.Held+l.Held
	count.Dead, count.Held = count.Dead+1, count.Held+l.Held
	if l.At.Before(count.Oldest) {
		count.Oldest = l.At
	}
	if l.At.After(count.Newest) {
		count.Newest = l.At
	}
	if len(count.IDs) < sampleIDs {
		count.IDs = append(count.IDs, l.ID)
	}
}

func newListing() Listing {
	return Listing{Errors: []*ErrorCount{}, byKind: map[errorKind]*ErrorCount{}}
}

func (ls *Listing) sort() {
	slices.SortStableFunc(ls.Errors, func(a, b *ErrorCount) int { return cmp.Compare(b.Dead, a.Dead) })
}

// TooOld counts the dead letters that may have been applied before their claims were pruned.
func (ls *Listing) TooOld() (n int64) {
	for _, count := range ls.Errors {
		if count.Reason == "too_old" {
			n += count.Dead
		}
	}
	return n
}

// Page is the first letters that match, in their order.
type Page struct {
	// Matched also counts those past the limit.
	Matched int      `json:"matched"`
	Letters []Detail `json:"letters"`
}
