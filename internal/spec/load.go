package spec

import (
	"errors"
	"fmt"
	"os"
	"regexp"

	"github.com/goccy/go-yaml"
)

// ErrInvalid marks every error that is the file's fault.
var ErrInvalid = errors.New("invalid file")

var variable = regexp.MustCompile(`\$\{[A-Z_][A-Z0-9_]*\}`)

// Load reads the pipelines in the given files.
func Load(paths ...string) ([]*Pipeline, error) {
	var pipelines []*Pipeline
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
		}
		p, err := Parse(path, text)
		if err != nil {
			return nil, err
		}
		pipelines = append(pipelines, p)
	}
	return pipelines, nil
}

// Parse reads one pipeline. Errors call the text by name.
func Parse(name string, text []byte) (*Pipeline, error) {
	text = variable.ReplaceAllFunc(text, func(reference []byte) []byte {
		return []byte(os.Getenv(string(reference[2 : len(reference)-1])))
	})
	var p Pipeline
	if err := yaml.UnmarshalWithOptions(text, &p, yaml.Strict()); err != nil {
		return nil, fmt.Errorf("%w: %s: %s", ErrInvalid, name, yaml.FormatError(err, false, false))
	}
	p.fillDefaults()
	return &p, nil
}
