package spec

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/invopop/jsonschema"
	validator "github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

// The generator lives in a test, so that the program links none of it.

var update = flag.Bool("update", false, "write the generated files again")

func TestGeneratedFilesAreCurrent(t *testing.T) {
	const page, begin, end = "../../docs/file.md", "<!-- generated: go generate ./internal/spec -->\n", "<!-- end -->\n"
	schema := generateSchema(t)
	encoded, err := json.MarshalIndent(schema, "", "  ")
	require.NoError(t, err)

	text, err := os.ReadFile(page)
	require.NoError(t, err)
	before, rest, _ := strings.Cut(string(text), begin)
	_, after, found := strings.Cut(rest, end)
	require.True(t, found)
	table := "| Key | Value | Meaning |\n|---|---|---|\n" + referenceRows(schema, "")

	for path, want := range map[string]string{schemaFile: string(encoded) + "\n", page: before + begin + table + end + after} {
		if *update {
			require.NoError(t, os.WriteFile(path, []byte(want), 0o666))
		}
		have, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, want, string(have), "run: go generate ./internal/spec")
	}
}

func generateSchema(t *testing.T) *jsonschema.Schema {
	reflector := &jsonschema.Reflector{Anonymous: true, DoNotReference: true}
	require.NoError(t, reflector.AddGoComments(reflect.TypeFor[Pipeline]().PkgPath(), ".", jsonschema.WithFullComment()))
	plain := *reflector
	plain.Mapper = valueSchema
	reflector.Mapper = func(t reflect.Type) *jsonschema.Schema {
		switch t {
		case reflect.TypeFor[TLS]():
			return either("true, or the keys below", object(&plain, t), valueSchema(reflect.TypeFor[bool]()))
		case reflect.TypeFor[Route]():
			return either("the keys below, or nothing", object(&plain, t), &jsonschema.Schema{Type: "null"})
		}
		return valueSchema(t)
	}
	schema := reflector.Reflect(Pipeline{})
	schema.Title, schema.Description = "outbox.yaml", "One transactional outbox pipeline."
	schema.PatternProperties = map[string]*jsonschema.Schema{"^x-": jsonschema.TrueSchema}
	return schema
}

func object(r *jsonschema.Reflector, t reflect.Type) *jsonschema.Schema {
	schema := r.ReflectFromType(t)
	schema.Version, schema.Description = "", ""
	return schema
}

func either(title string, forms ...*jsonschema.Schema) *jsonschema.Schema {
	return &jsonschema.Schema{Title: title, AnyOf: forms}
}

// valueSchema describes the forms that decode.go takes for a value, or returns nil for the library's own.
func valueSchema(t reflect.Type) *jsonschema.Schema {
	text := func(pattern string) *jsonschema.Schema { return &jsonschema.Schema{Type: "string", Pattern: pattern} }
	variable, count := text(`\$\{`), &jsonschema.Schema{Type: "integer", Minimum: "1"}
	switch value := reflect.Zero(t).Interface().(type) {
	case choice:
		var choices []any
		for _, c := range value.choices() {
			choices = append(choices, c)
		}
		return either(strings.Join(value.choices(), ", "), &jsonschema.Schema{Enum: choices}, variable)
	case Duration:
		return either("duration", text(`^(forever|([0-9.]+(ms|s|m|h|d|w))+)$`), variable)
	case Size:
		return either("size", count, text(`^[0-9.]+ ?([kKmM]i?)?[bB]?$`), variable)
	case int16, int32, uint16:
		return either("number", count, text(`^[0-9]+$`), variable)
	case bool:
		return either("true, false", &jsonschema.Schema{Type: "boolean"}, text(`^(true|false|yes|no|on|off)$`), variable)
	case List, []string:
		return either("list", &jsonschema.Schema{Type: "array", Items: text("")}, text(""))
	case map[string]string:
		setting := either("", text(""), &jsonschema.Schema{Type: "number"}, &jsonschema.Schema{Type: "boolean"})
		return &jsonschema.Schema{Title: "keys and values", Type: "object", AdditionalProperties: setting}
	}
	return nil
}

func referenceRows(schema *jsonschema.Schema, prefix string) string {
	if len(schema.AnyOf) > 0 {
		schema = schema.AnyOf[0]
	}
	if named := schema.AdditionalProperties; named != nil && named != jsonschema.FalseSchema {
		return referenceRows(named, prefix+"NAME.")
	}
	var rows strings.Builder
	for pair := schema.Properties.Oldest(); pair != nil; pair = pair.Next() {
		key, value, kind := prefix+pair.Key, pair.Value, pair.Value.Title
		if value.Type == "string" {
			kind = "text"
		}
		for _, required := range schema.Required {
			if required == pair.Key {
				kind = strings.TrimPrefix(kind+"; required", "; ")
			}
		}
		description := regexp.MustCompile(`\$\{.*?\}`).ReplaceAllString(value.Description, "`$0`")
		fmt.Fprintf(&rows, "| `%s` | %s | %s |\n", key, kind, description)
		rows.WriteString(referenceRows(value, key+"."))
	}
	return rows.String()
}

func TestTheSchemaAgreesWithTheLoader(t *testing.T) {
	document, err := validator.UnmarshalJSON(bytes.NewReader(JSONSchema))
	require.NoError(t, err)
	compiler := validator.NewCompiler()
	require.NoError(t, compiler.AddResource(schemaFile, document))
	schema, err := compiler.Compile(schemaFile)
	require.NoError(t, err)

	starter, err := Starter{"orders", Debezium}.Text()
	require.NoError(t, err)
	for text, valid := range map[string]bool{
		orders:                                 true,
		string(starter):                        true,
		base + "x-anchors: [a]":                true,
		base + "max_event_size: 1.5 MiB":       true,
		edit("k:9092", "[k], tls: true"):       true,
		edit("k:9092", "k, tls: {ca_file: c}"): true,
		base + "routes: {a: {partitions: '6', retention: 1d12h, config: {a: 1}}}": true,

		base + "colour: red":                  false,
		base + "relay: poling":                false,
		base + "routes: {a: {partitions: 0}}": false,
		base + "routes: {a: {retention: 7}}":  false,
		base + "consumers: {g: {}}":           false,
		edit("k:9092", "k, tls: {ca: c}"):     false,
	} {
		var value any
		require.NoError(t, yaml.Unmarshal([]byte(text), &value))
		assert.Equal(t, valid, schema.Validate(value) == nil, "schema: %s", text)
		_, err := ParseAll(starterVariables, File{Name: "f", Text: []byte(text)})
		assert.Equal(t, valid, err == nil, "loader: %s", text)
	}
}
