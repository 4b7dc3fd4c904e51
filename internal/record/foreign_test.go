package record

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

type reading struct{ id, eventType, aggregateID, payload string }

const (
	wrappedKey   = `{"schema":{"type":"string","optional":false},"payload":"42"}`
	wrappedValue = `{"schema":{"type":"string","optional":true,"name":"io.debezium.data.Json"},"payload":"{\"n\": 1}"}`
	envelope     = `{"eventId":"e-1","type":"Paid","data":{"n":1}}`
)

var foreignRecords = map[string]struct {
	format     Format
	headers    []string
	key, value string
	want       reading
	wantErr    string
}{
	"stock Debezium, expanded": {
		headers: []string{"id", "e-1"}, key: "42", value: `{"n":1}`, want: reading{"e-1", "orders", "42", `{"n":1}`},
	},
	"stock Debezium, quoted": {
		format: Format{Key: Quoted, Value: Quoted}, headers: []string{"id", "e-1", "eventType", "Paid"},
		key: `"4\u00e9"`, value: `"{\"n\": 1}"`, want: reading{"e-1", "Paid", "4é", `{"n": 1}`},
	},
	"a numeric key is not quoted": {
		format: Format{Key: Quoted}, headers: []string{"id", "7"}, key: `42`, value: `{}`, want: reading{"7", "orders", "42", `{}`},
	},
	"stock Debezium, with schemas": {
		format: Format{Key: WithSchema, Value: WithSchema}, headers: []string{"id", "e-1"},
		key: wrappedKey, value: wrappedValue, want: reading{"e-1", "orders", "42", `{"n": 1}`},
	},
	"expanded, with a schema": {
		format: Format{Value: WithSchema}, headers: []string{"id", "e-1"},
		value: `{"schema":{"type":"struct"},"payload":{"n":123456789012345678901234567890}}`,
		want:  reading{"e-1", "orders", "", `{"n":123456789012345678901234567890}`},
	},
	"bytea with a schema": {
		format: Format{Value: WithSchema}, headers: []string{"id", "e-1"},
		value: `{"schema":{"type":"bytes"},"payload":"AP8="}`, want: reading{"e-1", "orders", "", "\x00\xff"},
	},
	"bytea with none": {
		format: Format{Value: Base64}, headers: []string{"id", "e-1"}, value: `"AP8="`, want: reading{"e-1", "orders", "", "\x00\xff"},
	},
	"the router's own envelope": {
		format: Format{Value: Quoted, PayloadField: "payload", TypeField: "eventType"}, headers: []string{"id", "e-1"},
		value: `{"payload":"{\"n\": 1}","eventType":"Paid"}`, want: reading{"e-1", "Paid", "", `{"n": 1}`},
	},
	"the router's own envelope, with a schema": {
		format: Format{Value: WithSchema, PayloadField: "payload"}, headers: []string{"id", "e-1"},
		value: `{"schema":{"type":"struct","fields":[{"type":"string","field":"payload"}]},"payload":{"payload":"[1]"}}`,
		want:  reading{"e-1", "orders", "", `[1]`},
	},
	"an event-id header": {
		headers: []string{"event-id", "e-1", "event-type", "Paid"}, value: "\x22\x01x", want: reading{"e-1", "Paid", "", "\x22\x01x"},
	},
	"a payload's type is not the event's": {
		headers: []string{"id", "e-1"}, value: `{"type":"card"}`, want: reading{"e-1", "orders", "", `{"type":"card"}`},
	},
	"nor is its eventId": {
		headers: []string{"id", "e-1"}, value: `{"eventId":5}`, want: reading{"e-1", "orders", "", `{"eventId":5}`},
	},
	"an envelope whose id is in a header too": {headers: []string{"id", "e-1"}, value: envelope, want: reading{"e-1", "Paid", "", envelope}},
	"an envelope with another id, and the header named": {
		format: Format{IDHeader: "id"}, headers: []string{"id", "x"}, value: envelope, want: reading{"x", "orders", "", envelope},
	},
	"an envelope is handed on whole": {value: envelope, want: reading{"e-1", "Paid", "", envelope}},
	"unless its payload is named":    {format: Format{PayloadField: "data"}, value: envelope, want: reading{"e-1", "Paid", "", `{"n":1}`}},
	"a numeric id keeps its digits": {
		format: Format{IDField: "n", PayloadField: "n"}, headers: []string{"id", "ignored"},
		value: `{"n": 9007199254740993}`, want: reading{"9007199254740993", "orders", "", "9007199254740993"},
	},
	"a CloudEvent's id includes its source": {
		headers: []string{"ce_specversion", "1.0", "ce_id", "1", "ce_source", "/eu", "ce_type", "Paid"},
		key:     "42", value: `"text"`, want: reading{"/eu 1", "Paid", "42", `"text"`},
	},
	"named headers": {
		format: Format{IDHeader: "uid", TypeHeader: "kind"}, headers: []string{"id", "x", "uid", "e-1", "type", "y", "kind", "Paid"},
		want: reading{"e-1", "Paid", "", ""},
	},
	"the last of a repeated header": {headers: []string{"id", "a", "id", "b"}, want: reading{"b", "orders", "", ""}},
	"binary ids and types": {
		headers: []string{"id", "\x00\xff", "type", "a\x00"}, key: "\xff", want: reading{"0x00ff", "a\uFFFD", "\xff", ""},
	},
	"a string that is said to be the payload": {
		format: Format{Value: Plain}, headers: []string{"id", "e-1"}, value: `"x"`, want: reading{"e-1", "orders", "", `"x"`},
	},

	"perhaps quoted":         {headers: []string{"id", "e-1"}, value: `"{}"`, wantErr: "set Format.Value to Quoted, or to Plain"},
	"perhaps wrapped":        {headers: []string{"id", "e-1"}, value: wrappedValue, wantErr: "set Format.Value to WithSchema, or to Plain"},
	"not quoted after all":   {format: Format{Value: Quoted}, headers: []string{"id", "e-1"}, value: `{}`, wantErr: "not a JSON string"},
	"not wrapped after all":  {format: Format{Value: WithSchema}, headers: []string{"id", "e-1"}, value: `{"payload":1}`, wantErr: "Format.Value"},
	"quoted but not UTF-8":   {format: Format{Value: Quoted}, headers: []string{"id", "e-1"}, value: "\"\xff\"", wantErr: "not a JSON string"},
	"a key that is not":      {format: Format{Key: Quoted}, headers: []string{"id", "e-1"}, key: "a", wantErr: "Format.Key"},
	"two ids":                {headers: []string{"id", "a", "event-id", "b"}, wantErr: "set Format.IDHeader"},
	"an id for each send":    {headers: []string{"id", "x"}, value: envelope, wantErr: "envelope's eventId disagree"},
	"two types":              {headers: []string{"id", "a", "type", "x", "ce_type", "y"}, wantErr: "set Format.TypeHeader"},
	"no id":                  {value: `{"eventid":"case matters"}`, wantErr: "no event id"},
	"a null id":              {value: `{"eventId":null}`, wantErr: "no event id"},
	"an id that is a struct": {value: `{"eventId":{}}`, wantErr: "no event id"},
	"no id where named":      {format: Format{IDHeader: "uid"}, value: envelope, wantErr: `header "uid"`},
	"an endless id":          {headers: []string{"id", strings.Repeat("x", 2001)}, wantErr: "the limit is 2000"},
	"no payload where named": {format: Format{PayloadField: "body"}, value: envelope, wantErr: `no member "body"`},
}

func TestOtherPeoplesEvents(t *testing.T) {
	orNil := func(s string) []byte { return append([]byte(nil), s...) }
	for name, c := range foreignRecords {
		t.Run(name, func(t *testing.T) {
			require.NoError(t, c.format.Validate())
			e, err := c.format.Parse(&kgo.Record{Topic: "orders", Key: orNil(c.key), Value: orNil(c.value), Headers: headers(c.headers...)})
			if c.wantErr != "" {
				require.ErrorContains(t, err, c.wantErr)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, c.want, reading{e.ID, e.Type, e.AggregateID, string(e.Payload)})
			assert.Equal(t, e.Type == "orders", e.Untyped)
		})
	}
}

func TestAnUnreadableValueKeepsItsIdentity(t *testing.T) {
	r := &kgo.Record{Key: []byte(`"42"`), Value: []byte("{"), Headers: headers("id", "e-1", "type", "Paid")}
	e, err := Format{Key: Quoted, Value: Quoted}.Parse(r)
	require.Error(t, err)
	assert.Equal(t, reading{"e-1", "Paid", "42", "{"}, reading{e.ID, e.Type, e.AggregateID, string(e.Payload)})
}

func TestForeignTimesAndVersions(t *testing.T) {
	e, err := Format{}.Parse(&kgo.Record{Timestamp: sent, Headers: headers("id", "1", "version", "2.1", "occurred_at", "1767323045")})
	require.NoError(t, err)
	assert.Zero(t, e.Version)
	assert.Equal(t, sent, e.OccurredAt)

	e, err = Format{}.Parse(&kgo.Record{Timestamp: sent, Headers: headers("ce_id", "1", "ce_time", "2026-01-02T03:04:05Z", "ce_traceparent", "00-t")})
	require.NoError(t, err)
	assert.Equal(t, occurred, e.OccurredAt)
	assert.Equal(t, sent, e.InsertedAt)
	assert.Equal(t, "00-t", e.Traceparent)
}

func TestValidate(t *testing.T) {
	require.ErrorContains(t, Format{IDHeader: "a", IDField: "b"}.Validate(), "not both")
	require.ErrorContains(t, Format{TypeHeader: "a", TypeField: "b"}.Validate(), "not both")
	require.ErrorContains(t, Format{Key: "avro"}.Validate(), `Format.Key is "avro"`)
}

// packHeaders and unpackHeaders give a fuzzer's one string the shape of headers.
func packHeaders(all []kgo.RecordHeader) string {
	var lines []string
	for _, h := range all {
		lines = append(lines, h.Key+"="+string(h.Value))
	}
	return strings.Join(lines, "\n")
}

func unpackHeaders(packed string) (all []kgo.RecordHeader) {
	for line := range strings.SplitSeq(packed, "\n") {
		name, value, _ := strings.Cut(line, "=")
		all = append(all, headers(name, value)...)
	}
	return all
}

func FuzzParse(f *testing.F) {
	for _, c := range foreignRecords {
		f.Add(packHeaders(headers(c.headers...)), []byte(c.key), []byte(c.value), string(c.format.Key), string(c.format.Value), c.format.PayloadField)
	}
	f.Add(packHeaders(orderRow().Resent().Headers), []byte("42"), []byte("{}"), "", "", "")
	f.Fuzz(func(t *testing.T, packed string, key, value []byte, keyEncoding, valueEncoding, payloadField string) {
		format := Format{Key: Encoding(keyEncoding), Value: Encoding(valueEncoding), PayloadField: payloadField}
		before := string(value)
		e, err := format.Parse(&kgo.Record{Topic: "t", Key: key, Value: value, Headers: unpackHeaders(packed)})

		assert.Equal(t, before, string(value), "the record was changed")
		assert.True(t, isText(e.ID+" "+e.Type+" "+e.AggregateType+" "+e.Traceparent), "PostgreSQL could not store %+v", e)
		assert.NotEmpty(t, e.Type)
		assert.LessOrEqual(t, len(e.ID), maxIDBytes)
		assert.True(t, err != nil || e.ID != "", "no id and no error")
		if valueEncoding == "" && payloadField == "" {
			assert.Equal(t, before, string(e.Payload), "a payload was guessed")
		}
	})
}
