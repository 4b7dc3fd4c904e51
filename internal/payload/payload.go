// Package payload turns the Go values of an outbox.Event into bytes.
package payload

import (
	"bytes"
	"encoding/json"
)

// Encode returns raw bytes as they are, and anything else as JSON. The result is never nil, and is a
// copy: a handler's INSERT is sent after Emit has returned.
func Encode(value any) ([]byte, error) {
	switch raw := value.(type) {
	case []byte:
		return append([]byte{}, raw...), nil
	case json.RawMessage:
		return append([]byte{}, raw...), nil
	}
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(encoded.Bytes(), []byte("\n")), err
}
