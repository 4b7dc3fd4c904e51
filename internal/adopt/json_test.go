package adopt

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/connectors"
	"github.com/outbox/outbox/internal/spec"
)

func parse(text string) (connectors.Config, error) {
	return parseConnector(spec.File{Name: "c.json", Text: []byte(text)})
}

const settings = `"port": 5432, "ratio": 1.50, "on": true, "text": "${HOME} \u00e9"`

var sameConnector = []string{
	`{"name": "c", ` + settings + `}`,
	`{"name": "c", "config": {` + settings + `}}`,
	`{"config": {"name": "c", ` + settings + `}, "initial_state": "running"}`,
	`{"name": "c", "config": {"name": "c", ` + settings + `}, "tasks": [{"task": 0}], "type": "source"}`,
}

func TestEveryFormOfAConnector(t *testing.T) {
	for _, text := range sameConnector {
		config, err := parse(text)
		require.NoError(t, err)
		assert.Equal(t, connectors.Config{"name": "c", "port": "5432", "ratio": "1.50", "on": "true", "text": "${HOME} é"}, config)
	}
}

var faults = map[string]string{
	``:                                   "c.json: the file is empty",
	"{\n  \"é\": \"hunter2\",}":          "c.json:2:18: not valid JSON",
	`[{"name": "c"}]`:                    "must hold one connector",
	`{"a": "1"}`:                         "has no name",
	`{"name": "a/b"}`:                    "refuse every URL of it",
	`{"name": "c", "config": "hunter2"}`: "config must be an object",
	`{"name": "c", "a": null, "b": ["hunter2"]}`:             "a must be a string, a number, true or false\nc.json: b must be",
	`{"name": "c", "config": {"name": "d"}}`:                 `both "c" and "d"`,
	`{"name": "c", "slot.name": "s", "config": {}}`:          "slot.name stands beside config",
	`{"name": "c", "config": {}, "initial_state": "PAUSED"}`: "initial_state must be RUNNING",

	"```json\n{}\n```\n": "Markdown fence",
}

func TestFaultyJSON(t *testing.T) {
	for text, want := range faults {
		_, err := parse(text)
		require.ErrorIs(t, err, spec.ErrInvalid, text)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestAConnectorIsToldFromAPipeline(t *testing.T) {
	for file, want := range map[[2]string]bool{
		{"-", `{"name": "c", "config": {}}`}:    true,
		{"-", `{"connector.class": "x",}`}:      true,
		{"c.JSON", ``}:                          true,
		{"outbox.json", `{"kafka": {}}`}:        false,
		{"outbox.yaml", `{name: a, kafka: {}}`}: false,
		{"outbox.yaml", `{"title": "a"}`}:       false,
		{"outbox.yaml", `null`}:                 false,
		{"outbox.yaml", `"connector.class": x`}: false,
	} {
		assert.Equal(t, want, isConnectorJSON(spec.File{Name: file[0], Text: []byte(file[1])}), file)
	}
}

func FuzzParseConnector(f *testing.F) {
	for _, text := range sameConnector {
		f.Add(text)
	}
	for text := range faults {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		config, err := parse(text)
		if err != nil {
			require.ErrorIs(t, err, spec.ErrInvalid)
			return
		}
		require.True(t, spec.IsConnectorName(config["name"]))
	})
}
