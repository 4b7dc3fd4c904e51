package dedupe

import (
	"encoding/json"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// asEncodingJSON gives the results of encoding/json, which reads a payload twice and takes three times as long.
var asEncodingJSON = jsonv2.JoinOptions(
	jsonv1.DefaultOptionsV1(),
	jsonv1.ReportErrorsWithLegacySemantics(false), // stop at the first error, which saves the validating pass
	jsonv2.WithUnmarshalers(jsonv2.UnmarshalFromFunc(func(decoder *jsontext.Decoder, number *json.Number) error {
		value, err := decoder.ReadValue()
		if err != nil {
			return err
		}
		return json.Unmarshal(value, number)
	})),
)

func unmarshalJSON(payload []byte, into any) error {
	return jsonv2.Unmarshal(payload, into, asEncodingJSON)
}
