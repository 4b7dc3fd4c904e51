package record

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Format says how to read events that another system wrote. The zero value reads an id from the
// header id, event-id or ce_id (CloudEvents in binary mode), or else from the member eventId of a
// JSON value. It hands the value on unchanged, and refuses a record that could be read in two ways.
type Format struct {
	// IDHeader or IDField names the header, or the member of a JSON value, that holds the id.
	IDHeader, IDField string
	// TypeHeader or TypeField names where the type is. By default it is in the header event_type,
	// event-type, eventType, type or ce_type, or in the member type where the id is a member
	// too. A record with no type has its topic's name for one.
	TypeHeader, TypeField string
	// PayloadField names the member of a JSON value that is the payload. By default the whole value is.
	PayloadField string
	// Key and Value say what Kafka Connect's converters did to the record's key and value.
	Key, Value Encoding
}

// Validate reports settings that contradict each other.
func (f Format) Validate() error {
	switch {
	case f.IDHeader != "" && f.IDField != "":
		return errors.New("set one of Format.IDHeader and Format.IDField, not both")
	case f.TypeHeader != "" && f.TypeField != "":
		return errors.New("set one of Format.TypeHeader and Format.TypeField, not both")
	}
	return errors.Join(f.Key.validate("Format.Key"), f.Value.validate("Format.Value"))
}

// maxIDBytes keeps an id within what a PostgreSQL index entry holds.
const maxIDBytes = 2000

const (
	cloudEventID             = "ce_id"
	envelopeID, envelopeType = "eventId", "type"
)

var (
	idHeaders   = []string{HeaderID, "event-id", cloudEventID}
	typeHeaders = []string{HeaderEventType, "event-type", "eventType", "type", "ce_type"}

	errNoID = errors.New("the record has no event id in a header id, event-id or ce_id, or in a JSON member eventId; " +
		"set Format.IDHeader or Format.IDField to say where it is")
)

// parseForeign fills in the parts of e that other people's records keep elsewhere.
func (f Format) parseForeign(r *kgo.Record, e *Envelope) error {
	var idErr, typeErr error
	e.ID, e.Type = "", ""
	if f.IDField == "" {
		e.ID, idErr = f.idFromHeaders(r)
	}
	if f.TypeField == "" {
		e.Type, _, typeErr = agreedHeader(r, f.TypeHeader, typeHeaders, "Format.TypeHeader")
	}
	e.OccurredAt = timeOr(Header(r, "ce_time"), e.OccurredAt)
	if e.Traceparent == "" {
		e.Traceparent = string(Header(r, "ce_traceparent"))
	}

	key, keyErr := f.Key.decodeKey(r.Key)
	if keyErr == nil && f.Key != "" {
		e.AggregateID = string(key)
	}
	if err := cmp.Or(idErr, typeErr); err != nil {
		return err
	}
	return cmp.Or(f.parseValue(r, e), keyErr)
}

func (f Format) idFromHeaders(r *kgo.Record) (string, error) {
	id, header, err := agreedHeader(r, f.IDHeader, idHeaders, "Format.IDHeader")
	if id == "" && f.IDHeader != "" {
		return "", fmt.Errorf("the record has no event id in the header %q that Format.IDHeader names", f.IDHeader)
	}
	if source := Header(r, "ce_source"); header == cloudEventID && len(source) > 0 {
		id = string(source) + " " + id
	}
	return id, err
}

// agreedHeader returns the value of the named header, or else that of the usual ones, provided that
// those which the record has agree. It also returns the first header that had the value.
func agreedHeader(r *kgo.Record, named string, usual []string, setting string) (value, header string, err error) {
	if named != "" {
		return string(Header(r, named)), named, nil
	}
	for _, name := range usual {
		switch found := Header(r, name); {
		case len(found) == 0:
		case value == "":
			value, header = string(found), name
		case value != string(found):
			return "", "", fmt.Errorf("the headers %s and %s disagree; set %s to the one that counts", header, name, setting)
		}
	}
	return value, header, nil
}

// parseValue sets the payload, and the id and type where the value holds them.
func (f Format) parseValue(r *kgo.Record, e *Envelope) error {
	if e.ID == "" && f.IDField == "" {
		f.IDField = envelopeID
	}
	cloudEvent := Header(r, cloudEventID) != nil // its value is its data, by that specification
	if f.Value == "" && !cloudEvent {
		if err := refuseConverted(r.Value); err != nil {
			return err
		}
	}
	value, err := f.Value.decode(r.Value, f.PayloadField != "")
	if err != nil {
		return fmt.Errorf("the value is not what Format.Value says (%s): %w", f.Value, err)
	}
	var members map[string]json.RawMessage
	mayBeEnvelope := e.Type == "" && !cloudEvent && bytes.Contains(value.bytes, []byte(`"`+envelopeID+`"`))
	if mayBeEnvelope || f.IDField != "" || f.TypeField != "" || f.PayloadField != "" {
		members = object(value.bytes)
		if err := f.identifyByMembers(members, e); err != nil {
			return err
		}
	}
	if f.PayloadField == "" {
		e.Payload = value.bytes
		return nil
	}
	member, ok := members[f.PayloadField]
	if !ok {
		return fmt.Errorf("the value has no member %q, which Format.PayloadField names", f.PayloadField)
	}
	payload, err := value.decodeMember(f.PayloadField, member)
	if err != nil {
		return fmt.Errorf("the member %q is not what Format.Value says (%s): %w", f.PayloadField, f.Value, err)
	}
	e.Payload = payload
	return nil
}

func (f Format) identifyByMembers(members map[string]json.RawMessage, e *Envelope) error {
	if f.IDField != "" {
		if e.ID = scalar(members[f.IDField]); e.ID == "" {
			return fmt.Errorf("the value has no string or number in the member %q: %w", f.IDField, errNoID)
		}
	}
	if f.TypeField != "" {
		e.Type = scalar(members[f.TypeField])
	}
	if e.Type != "" || f.TypeField != "" || f.TypeHeader != "" {
		return nil
	}
	// Any payload may have a member called type. It is the event's only beside the event's id.
	switch id, eventType := scalar(members[cmp.Or(f.IDField, envelopeID)]), scalar(members[envelopeType]); {
	case id == e.ID:
		e.Type = eventType
	case id != "" && eventType != "" && f.IDHeader == "":
		// Some frameworks give each send an id header of its own, by which no copy would be a duplicate.
		return errors.New("the id header and the envelope's eventId disagree; set Format.IDHeader or Format.IDField to the one that counts")
	}
	return nil
}

// usableID returns the id as text, keeping different ids different.
func usableID(id string) (string, error) {
	if !isText(id) {
		id = "0x" + hex.EncodeToString([]byte(id))
	}
	switch {
	case id == "":
		return "", errNoID
	case len(id) > maxIDBytes:
		return "", fmt.Errorf("the event id has %d bytes, and the limit is %d", len(id), maxIDBytes)
	}
	return id, nil
}

func isText(s string) bool {
	return utf8.ValidString(s) && strings.IndexByte(s, 0) < 0
}
