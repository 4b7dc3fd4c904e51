package dedupe

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

type embedded struct{ Inner string }

// keeper keeps the bytes that it is lent. It should not, but with encoding/json it gets away with it.
type keeper struct{ raw []byte }

func (k *keeper) UnmarshalJSON(raw []byte) error {
	k.raw = raw
	return nil
}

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
	Kept     keeper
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
		decodesAsWithEncodingJSON(t, reflect.TypeFor[everyKind](), payload)
	})
}

func decodesAsWithEncodingJSON(t require.TestingT, into reflect.Type, payload []byte) {
	want, got, lent := reflect.New(into).Interface(), reflect.New(into).Interface(), bytes.Clone(payload)
	err := unmarshalJSON(lent, got)
	require.Equal(t, payload, lent, "a retry and a dead letter need the payload as it was")
	if refusal := json.Unmarshal(payload, want); refusal != nil {
		require.Error(t, err, "encoding/json says: %v", refusal)
		return
	}
	require.NoError(t, err)
	// The decoder reuses its buffers.
	require.NoError(t, unmarshalJSON(fmt.Appendf(nil, `"%*s"`, len(payload), ""), new(string)))
	require.Equal(t, want, got)
}

// The decoder compiles each type, and takes other paths by the number and the length of a struct's names. Two known
// differences are not drawn: it refuses a quoted json.Number that is no number, and keeps the bytes of a member that is
// repeated as null.
func TestPayloadsOfAnyTypeDecodeAsWithEncodingJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		into := drawType(t, 3)
		for range 10 {
			payload := drawJSON(t, into)
			t.Logf("%s into %s", payload, into)
			decodesAsWithEncodingJSON(t, into, []byte(payload))
		}
	})
}

var (
	memberNames = rapid.StringMatching(`(amount_in_minor_|currency)?[aAkKs\x{212a}ſé_1]{1,3}`)
	blanks      = rapid.SampledFrom([]string{"", "", " ", "\n\t"})

	numbers = rapid.StringMatching(`-?(0|[1-9][0-9]{0,2}|[1-9][0-9]{8,19}|922337203685477580[78]|1844674407370955161[56])`)
	floats  = rapid.StringMatching(`-?(0|[1-9][0-9]{0,20})(\.[0-9]{1,22})?([eE][+-]?[0-9]{1,2})?`)
	texts   = rapid.StringMatching(`"([a-z ]{1,33}|[é🙂{}\[\],]|\\["\\/bnt]|\\u(00e9|0000|d83d|de42)){0,5}"`)
	digits  = rapid.StringMatching(`[1-9][0-9]?`)
	anyJSON = rapid.OneOf(numbers, floats, texts, rapid.SampledFrom([]string{`null`, `true`, `[]`, `{}`, `{"a": [1, {"b": "]}"}]}`}))

	// leaves are types, with JSON that mostly fits them.
	leaves = []struct {
		reflect.Type
		json *rapid.Generator[string]
	}{
		{reflect.TypeFor[int64](), rapid.OneOf(digits, numbers)},
		{reflect.TypeFor[uint64](), rapid.OneOf(digits, digits, numbers)},
		{reflect.TypeFor[int32](), rapid.OneOf(digits, digits, numbers)},
		{reflect.TypeFor[int8](), digits},
		{reflect.TypeFor[float64](), floats},
		{reflect.TypeFor[float32](), floats},
		{reflect.TypeFor[json.Number](), floats},
		{reflect.TypeFor[big.Int](), numbers},
		{reflect.TypeFor[string](), texts},
		{reflect.TypeFor[bool](), rapid.SampledFrom([]string{"true", "false"})},
		{reflect.TypeFor[[]byte](), rapid.StringMatching(`"([A-Za-z0-9+/]{4}){0,9}(AA==)?"`)},
		{reflect.TypeFor[time.Time](), rapid.StringMatching(`"202[0-9]-0[1-9]-1[0-9]T10:00:00(\.[0-9]{1,9})?(Z|\+01:30)"`)},
		{reflect.TypeFor[json.RawMessage](), anyJSON},
		{reflect.TypeFor[keeper](), anyJSON},
		{reflect.TypeFor[any](), anyJSON},
	}
)

func drawType(t *rapid.T, depth int) reflect.Type {
	switch shape := rapid.IntRange(0, 9).Draw(t, "shape"); {
	case depth == 0 || depth < 3 && shape > 4:
		return leaves[rapid.IntRange(0, len(leaves)-1).Draw(t, "leaf")].Type
	case shape == 1:
		return reflect.PointerTo(drawType(t, depth-1))
	case shape == 2:
		return reflect.SliceOf(drawType(t, depth-1))
	case shape == 3:
		return reflect.ArrayOf(2, drawType(t, depth-1))
	case shape == 4:
		return reflect.MapOf(reflect.TypeFor[string](), drawType(t, depth-1))
	}
	fields := make([]reflect.StructField, rapid.IntRange(0, 4*depth*depth).Draw(t, "fields"))
	for i := range fields {
		of, tag := drawType(t, depth-1), memberNames.Draw(t, "name")
		if !strings.Contains(of.String(), "json.Number") {
			tag += rapid.SampledFrom([]string{"", "", "", ",omitempty", ",string"}).Draw(t, "option")
		}
		fields[i] = reflect.StructField{Name: fmt.Sprint("F", i), Type: of, Tag: reflect.StructTag(`json:"` + tag + `"`)}
	}
	return reflect.StructOf(fields)
}

// drawJSON now and then draws a value of another type, or a member that is unknown, repeated or in another case.
func drawJSON(t *rapid.T, of reflect.Type) string {
	if rapid.IntRange(0, 20).Draw(t, "misfit") == 20 && !strings.HasSuffix(of.String(), "[]uint8") {
		return anyJSON.Draw(t, "json")
	}
	for _, leaf := range leaves {
		if leaf.Type == of {
			return leaf.json.Draw(t, "json")
		}
	}
	if of.Kind() == reflect.Pointer {
		return drawJSON(t, of.Elem())
	}
	parts, brackets := make([]string, rapid.IntRange(0, 6).Draw(t, "parts")), "{%s}"
	for i := range parts {
		switch name := memberNames.Draw(t, "name"); {
		case of.Kind() == reflect.Map:
			parts[i] = `"` + name + `":` + drawJSON(t, of.Elem())
		case of.Kind() != reflect.Struct:
			parts[i], brackets = drawJSON(t, of.Elem()), "[%s]"
		case of.NumField() == 0 || i == 2:
			parts[i] = `"` + name + `":` + anyJSON.Draw(t, "json")
		default:
			parts[i] = drawMember(t, of.Field(rapid.IntRange(0, of.NumField()-1).Draw(t, "field")))
		}
	}
	return fmt.Sprintf(brackets, strings.Join(parts, ","+blanks.Draw(t, "blank")))
}

func drawMember(t *rapid.T, field reflect.StructField) string {
	name, option, _ := strings.Cut(field.Tag.Get("json"), ",")
	name = rapid.SampledFrom([]string{name, name, strings.ToUpper(name), strings.ReplaceAll(name, "a", `\u0061`)}).Draw(t, "spelling")
	value := drawJSON(t, field.Type)
	if option == "string" {
		value = fmt.Sprintf("%q", value)
	}
	return `"` + name + `":` + blanks.Draw(t, "blank") + value
}
