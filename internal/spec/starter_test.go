package spec

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var starterVariables = variables("OUTBOX_DATABASE_URL", "postgres://db/shop", "INVENTORY_DATABASE_URL", "postgres://db/inventory",
	"OUTBOX_KAFKA_BROKERS", "k:9092", "KAFKA_PASSWORD", "p", "OUTBOX_CONNECT_URL", "http://localhost:8083")

func TestTheStarterLoadsWithAndWithoutItsExamples(t *testing.T) {
	example := regexp.MustCompile(`(?m)^( *)# ( *\w+:)`)
	for _, starter := range []Starter{{"orders", Debezium}, {"null", Polling}} {
		text, err := starter.Text()
		require.NoError(t, err)
		for consumers, text := range [][]byte{text, example.ReplaceAll(text, []byte("$1$2"))} {
			pipelines, err := ParseAll(starterVariables, File{Name: "f", Text: text})
			require.NoError(t, err)
			assert.Equal(t, starter.Name, pipelines[0].Name)
			assert.Equal(t, starter.Relay, pipelines[0].Relay)
			assert.Len(t, pipelines[0].Consumers, consumers)
		}
	}
}

func TestTheStarterOverwritesNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "outbox.yaml")
	schema, err := Starter{"first", Debezium}.Write(path)
	require.NoError(t, err)
	assert.FileExists(t, schema)

	_, err = Starter{"second", Debezium}.Write(path)
	require.ErrorContains(t, err, "exists already")
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Contains(t, string(text), "name: first")
}

func TestAnyTextMakesAName(t *testing.T) {
	assert.Equal(t, "my-shop-v2", NameFrom("2 My Shop.v2!"))
	rapid.Check(t, func(t *rapid.T) { require.Regexp(t, pipelineName, NameFrom(rapid.String().Draw(t, "text"))) })
}
