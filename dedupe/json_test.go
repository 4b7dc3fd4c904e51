package dedupe

import (
	"encoding/json"
	"math/big"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
)

type embedded struct{ Inner string }

type everyKind struct {
	embedded
	Int      int64
	Uint     uint64
	Small    int8
	Float    float64
	Text     string `json:"text_field"`
	Quoted   int64  `json:",string"`
	Skipped  string `json:"-"`
	Bytes    []byte
	Pair     [2]int
	Number   json.Number
	Numbers  map[string]*json.Number
	Raw      json.RawMessage
	Big      *big.Int
	At       time.Time
	Wait     time.Duration
	ID       uuid.UUID
	ByNumber map[int]bool
	Anything any
	Next     *everyKind
}

func FuzzPayloadsDecodeAsWithEncodingJSON(f *testing.F) {
	for _, seed := range []string{
		`{"inner": "a", "INT": -9223372036854775808, "uint": 18446744073709551615, "float": 1.10, "text_field": "Zoë \ud83d\ude42 \ud83d"}`,
		`{"Int": 20496382304121724017}`, `{"Uint": 30000000000000000000}`, `{"Uint": -1}`, `{"Small": 128}`, `{"Int": 1.5}`, `{"Int": 1e2}`,
		`{"Int": "1"}`, `{"Float": 1e999}`, `{"Int": 1, "int": 2}`, `{"Int": null}`, `{"textfield": "no", "Text-Field": "no", "Skipped": "no"}`,
		`{"Quoted": "12"}`, `{"Quoted": 12}`, `{"Bytes": "AAE="}`, `{"Bytes": [0, 1]}`, `{"Pair": [1]}`, `{"Pair": [1, 2, 3]}`,
		`{"Number": 123456789012345678901234567890.10, "Numbers": {"a": "1.0", "b": null}}`, `{"Number": "x"}`, `{"Number": null}`,
		`{"Raw": {"a": [ ]}, "Big": 123456789012345678901234567890}`, `{"Raw": null}`, `{"ByNumber": {"1": true}}`,
		`{"At": "2026-01-02T03:04:05.000006+01:00", "Wait": 5, "ID": "8e03978e-40d5-43e8-bc93-6894a57f9324"}`, `{"At": "today"}`,
		`{"Anything": [1, {"a": null}, "b"], "Next": {"Next": {"Int": 1}}}`, "{\"text_field\": \"\xff\"}",
		``, `null`, `[]`, `{} {}`, `{"unknown": [1,]}`, `{"Int": 1`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		var want, got everyKind
		if err := json.Unmarshal(payload, &want); err != nil {
			require.Error(t, unmarshalJSON(payload, &got), "encoding/json says: %v", err)
			return
		}
		require.NoError(t, unmarshalJSON(payload, &got))
		require.Equal(t, want, got)
	})
}
