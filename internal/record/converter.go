package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"
)

// Encoding names what a Kafka Connect converter did to a key or a value. The bytes alone do not
// tell: a payload may itself be a JSON string, or an object with a schema and a payload.
type Encoding string

const (
	// Plain is no change: StringConverter, BinaryDataConverter, an ordinary producer, or
	// JsonConverter with no schemas after table.expand.json.payload.
	Plain Encoding = "plain"
	// Quoted is a text or JSON column in a JSON string: JsonConverter with schemas.enable=false.
	Quoted Encoding = "quoted"
	// Base64 is a bytea column in a JSON string: JsonConverter with schemas.enable=false.
	Base64 Encoding = "base64"
	// WithSchema is {"schema": …, "payload": …}: JsonConverter on its defaults.
	WithSchema Encoding = "with-schema"
)

func (enc Encoding) validate(setting string) error {
	switch enc {
	case "", Plain, Quoted, Base64, WithSchema:
		return nil
	}
	return fmt.Errorf("%s is %q; use Plain, Quoted, Base64 or WithSchema", setting, string(enc))
}

// connectSchema is the part of JsonConverter's schema that says how a value is written.
type connectSchema struct {
	Type   string          `json:"type"`
	Field  string          `json:"field"`
	Fields []connectSchema `json:"fields"`
}

func (s connectSchema) encoding() Encoding {
	switch s.Type {
	case "string":
		return Quoted
	case "bytes":
		return Base64
	}
	return Plain
}

// decoded is a value with the converter's work undone, except on its members. Those are encoded
// where Debezium's router has placed the payload in a struct, beside other columns.
type decoded struct {
	bytes   []byte
	members Encoding
	fields  []connectSchema
}

func (enc Encoding) decode(data []byte, mayBeStruct bool) (decoded, error) {
	switch {
	case data == nil:
		return decoded{}, nil
	case enc == WithSchema:
		return unwrapSchema(data)
	case mayBeStruct && bytes.HasPrefix(data, []byte("{")):
		return decoded{bytes: data, members: enc}, nil
	}
	plain, err := enc.unquote(data)
	return decoded{bytes: plain}, err
}

func (d decoded) decodeMember(name string, member []byte) ([]byte, error) {
	for _, field := range d.fields {
		if field.Field == name {
			return field.encoding().unquote(member)
		}
	}
	return d.members.unquote(member)
}

func (enc Encoding) decodeKey(key []byte) ([]byte, error) {
	if enc == Quoted && !bytes.HasPrefix(key, []byte(`"`)) && scalar(key) != "" {
		return key, nil // JsonConverter does not quote a numeric column
	}
	d, err := enc.decode(key, false)
	if err != nil {
		return nil, fmt.Errorf("the key is not what Format.Key says (%s): %w", enc, err)
	}
	return d.bytes, nil
}

func unwrapSchema(data []byte) (decoded, error) {
	wrapper := object(data)
	if !isSchemaWrapper(wrapper) {
		return decoded{}, errors.New(`it is not a JSON object of "schema" and "payload"`)
	}
	var schema connectSchema
	if err := json.Unmarshal(wrapper["schema"], &schema); err != nil {
		return decoded{}, fmt.Errorf("its schema is unreadable: %w", err)
	}
	plain, err := schema.encoding().unquote(wrapper["payload"])
	return decoded{bytes: plain, fields: schema.Fields}, err
}

func isSchemaWrapper(members map[string]json.RawMessage) bool {
	return len(members) == 2 && members["schema"] != nil && members["payload"] != nil
}

// unquote undoes Quoted and Base64. JSON's null is a NULL column, and gives nil.
func (enc Encoding) unquote(data []byte) ([]byte, error) {
	switch {
	case enc != Quoted && enc != Base64:
		return data, nil
	case string(data) == "null":
		return nil, nil
	case !isJSONString(data):
		return nil, errors.New("it is not a JSON string")
	case enc == Base64:
		var raw []byte
		err := json.Unmarshal(data, &raw)
		return raw, err
	}
	var text string
	err := json.Unmarshal(data, &text)
	return []byte(text), err
}

// isJSONString insists on UTF-8 because encoding/json would quietly replace other bytes.
func isJSONString(data []byte) bool {
	return bytes.HasPrefix(data, []byte(`"`)) && utf8.Valid(data) && json.Valid(data)
}

// refuseConverted stops a value that may be JsonConverter's work. Handed on as it is, a schema
// wrapper would decode into the handler's struct with no error and every field zero.
func refuseConverted(value []byte) error {
	const ambiguous = "the value is %s, which may be the payload or Kafka Connect's wrapping of it; set Format.Value to %s, or to Plain"
	switch {
	case isJSONString(value):
		return fmt.Errorf(ambiguous, "a JSON string", "Quoted")
	case bytes.HasPrefix(value, []byte(`{"schema":`)) && isSchemaWrapper(object(value)):
		return fmt.Errorf(ambiguous, `an object of "schema" and "payload"`, "WithSchema")
	}
	return nil
}

// object returns the members of a JSON object, or nil for anything else.
func object(data []byte) map[string]json.RawMessage {
	var members map[string]json.RawMessage
	if json.Unmarshal(data, &members) != nil {
		return nil
	}
	return members
}

// scalar returns a JSON string's text or a JSON number's digits, and "" for anything else.
func scalar(data []byte) string {
	if text, err := Quoted.unquote(data); err == nil {
		return string(text)
	}
	var number json.Number
	if json.Unmarshal(data, &number) != nil {
		return ""
	}
	return number.String()
}
