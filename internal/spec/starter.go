package spec

import (
	"bytes"
	_ "embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"
)

// schemaFile is the name by which the starter file refers to its JSON Schema.
const schemaFile = "outbox.schema.json"

// JSONSchema describes the file to editors. It is generated from the types.
//
//go:generate go test -run TestGeneratedFilesAreCurrent -update
//go:embed outbox.schema.json
var JSONSchema []byte

//go:embed starter.yaml
var starterTemplate string

// Starter is a first file for a pipeline.
type Starter struct {
	Name  string
	Relay Relay
}

// Text returns the file.
func (s Starter) Text() ([]byte, error) {
	if !pipelineName.MatchString(s.Name) {
		return nil, Invalid("the name %q must be a lower-case letter followed by up to 62 of a-z, 0-9, _ and -; try %s", s.Name, NameFrom(s.Name))
	}
	if !slices.Contains(s.Relay.choices(), string(s.Relay)) {
		return nil, Invalid("the relay %q is not one of %s", s.Relay, strings.Join(s.Relay.choices(), ", "))
	}
	if s.Name == "null" {
		s.Name = `"null"`
	}
	var text bytes.Buffer
	err := template.Must(template.New("starter").Parse(starterTemplate)).Execute(&text, s)
	return text.Bytes(), err
}

// Write creates the file, which must not exist, with the JSON Schema beside it. It returns the schema's path.
func (s Starter) Write(path string) (string, error) {
	text, err := s.Text()
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return "", err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return "", Invalid("%s exists already: remove it, or name another file with -f", path)
	} else if err != nil {
		return "", err
	}
	_, err = f.Write(text)
	if err := errors.Join(err, f.Close()); err != nil {
		return "", errors.Join(err, os.Remove(path))
	}
	schema := filepath.Join(filepath.Dir(path), schemaFile)
	return schema, os.WriteFile(schema, JSONSchema, 0o666)
}
