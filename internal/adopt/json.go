package adopt

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/outbox/outbox/internal/connectors"
	"github.com/outbox/outbox/internal/spec"
)

// isConnectorJSON tells a connector from an outbox.yaml, which may be written as JSON too.
func isConnectorJSON(file spec.File) bool {
	var top map[string]json.RawMessage
	if json.Unmarshal(file.Text, &top) == nil && top["kafka"] != nil {
		return false
	}
	return top["config"] != nil || strings.EqualFold(filepath.Ext(file.Name), ".json") ||
		bytes.HasPrefix(bytes.TrimSpace(file.Text), []byte("{")) && bytes.Contains(file.Text, []byte(`"connector.class"`))
}

// parseConnector reads the body of a POST to /connectors, or the flat one of a PUT to its config.
func parseConnector(file spec.File) (connectors.Config, error) {
	var settings map[string]json.RawMessage
	if err := json.Unmarshal(file.Text, &settings); err != nil {
		return nil, explain(file, err)
	}
	var outerName string
	var problems []error
	fault := func(format string, args ...any) {
		problems = append(problems, spec.Invalid("%s: %s", file.Name, fmt.Sprintf(format, args...)))
	}
	if wrapped := settings["config"]; wrapped != nil {
		for _, key := range slices.Sorted(maps.Keys(settings)) {
			switch value, _ := scalar(settings[key]); {
			case key == "name":
				outerName = strings.TrimSpace(value)
			case key == "initial_state" && !strings.EqualFold(value, "RUNNING"):
				fault("initial_state must be RUNNING, since apply returns when events flow; use outbox-ctl pause afterwards")
			case !slices.Contains([]string{"config", "initial_state", "tasks", "type"}, key): // a GET adds the last two
				fault("%s stands beside config: move it inside", key)
			}
		}
		settings = nil
		if json.Unmarshal(wrapped, &settings) != nil {
			fault("config must be an object of settings")
		}
	}
	config := connectors.Config{}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		value, ok := scalar(settings[key])
		if !ok {
			fault("%s must be a string, a number, true or false", key)
		}
		config[key] = value
	}
	switch innerName := strings.TrimSpace(config["name"]); {
	case outerName == "" && innerName == "":
		fault(`the connector has no name: add "name": "…"`)
	case !spec.IsConnectorName(cmp.Or(outerName, innerName)):
		fault("name %s", spec.ConnectorNameRule)
	case outerName != "" && innerName != "" && outerName != innerName:
		fault("the connector is called both %q and %q", outerName, innerName)
	}
	config["name"] = cmp.Or(outerName, strings.TrimSpace(config["name"]))
	return config, errors.Join(problems...)
}

// scalar returns a value as Connect stores it: a number or a boolean as it is written.
func scalar(raw json.RawMessage) (string, bool) {
	var text string
	switch raw[0] {
	case '"':
		err := json.Unmarshal(raw, &text)
		return text, err == nil
	case '{', '[', 'n':
		return "", false
	}
	return string(raw), true
}

func explain(file spec.File, err error) error {
	switch text := bytes.TrimSpace(file.Text); {
	case len(text) == 0:
		return spec.Invalid("%s: the file is empty", file.Name)
	case bytes.HasPrefix(text, []byte("```")):
		return spec.Invalid("%s: the JSON is inside a Markdown fence: remove that", file.Name)
	}
	syntax, ok := errors.AsType[*json.SyntaxError](err)
	if !ok {
		return spec.Invalid("%s must hold one connector, as a JSON object", file.Name)
	}
	before := file.Text[:max(syntax.Offset-1, 0)]
	line, column := 1+bytes.Count(before, []byte("\n")), 1+utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:])
	return spec.Invalid("%s:%d:%d: not valid JSON, which has no comments and no comma after a last item: %v", file.Name, line, column, syntax)
}
