package spec

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v3"
)

// Load reads the pipelines in the given files and folders. Its error lists every problem of every file.
func Load(paths ...string) ([]*Pipeline, error) {
	files, err := ReadAll(paths)
	if err != nil {
		return nil, err
	}
	return ParseAll(os.LookupEnv, files...)
}

// LoadTables is Load for a job that needs only the table, its writers and its routes. It passes over faulty values
// elsewhere, so the variables that lead to the servers need not be set. No client can be opened from the result.
func LoadTables(paths ...string) ([]*Pipeline, error) {
	files, err := ReadAll(paths)
	if err != nil {
		return nil, err
	}
	pipelines := parseTogether(os.LookupEnv, files)
	for _, p := range pipelines {
		p.source.problems = slices.DeleteFunc(p.source.problems, problem.sparesTables)
	}
	if err := problemsOf(pipelines); err != nil {
		return nil, err
	}
	return pipelines, nil
}

func (p problem) sparesTables() bool {
	return len(p.at) > 0 && slices.Contains([]string{"kafka", "connect", "consumers"}, p.at[0]) || slices.Equal(p.at, path{"database", "url"})
}

// Parse reads one pipeline, with the environment's variables. Errors call the text by name.
func Parse(name string, text []byte) (*Pipeline, error) {
	pipelines, err := ParseAll(os.LookupEnv, File{Name: name, Text: text})
	if err != nil {
		return nil, err
	}
	if len(pipelines) != 1 {
		return nil, Invalid("%s holds %d pipelines, not one", name, len(pipelines))
	}
	return pipelines[0], nil
}

// ParseAll reads a pipeline from each YAML document of each file, and checks them one by one and together.
func ParseAll(variables Variables, files ...File) ([]*Pipeline, error) {
	pipelines := parseTogether(variables, files)
	if err := problemsOf(pipelines); err != nil {
		return nil, err
	}
	return pipelines, nil
}

func parseTogether(variables Variables, files []File) (pipelines []*Pipeline) {
	for _, file := range files {
		pipelines = append(pipelines, parseFile(file, variables)...)
	}
	checkTogether(pipelines)
	return pipelines
}

// parseFile returns at least one pipeline, which may be nothing but its problems.
func parseFile(file File, variables Variables) []*Pipeline {
	unreadable := func(line int, text string) []*Pipeline {
		s := newSource(file)
		s.reportAt(position{line: line}, text)
		s.faulty[path{}.id()] = true
		return []*Pipeline{{source: s}}
	}
	text := string(file.Text)
	if strings.ContainsAny(text, standIns) {
		return unreadable(0, "the file holds U+FDD0 or U+FDD1, which are not characters")
	}
	var pipelines []*Pipeline
	left := budget(fullBudget)
	for parser := yaml.NewDecoder(strings.NewReader(shieldReferences(text))); ; {
		var document yaml.Node
		if err := parser.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return unreadable(explainSyntax(err, text))
		}
		if root := document.Content[0]; !isNull(root) {
			pipelines = append(pipelines, parseDocument(root, &decoder{newSource(file), variables, &left}))
		}
		if left <= 0 {
			return unreadable(0, "with its aliases and variables written out, the file is larger than the limit of "+humanize.IBytes(fullBudget))
		}
	}
	if pipelines == nil {
		return unreadable(0, "the file is empty: outbox-ctl init writes one to start from")
	}
	return pipelines
}

func parseDocument(root *yaml.Node, d *decoder) *Pipeline {
	p := &Pipeline{source: d.source}
	d.positions[path{}.id()] = positionOf(root)
	d.decode(root, reflect.ValueOf(p).Elem(), nil)
	p.fillDefaults()
	if !d.derived {
		p.Kafka.TLS.startPathsAt(filepath.Dir(d.file))
		p.Connect.TLS.startPathsAt(filepath.Dir(d.file))
	}
	p.check()
	return p
}

var syntaxError = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)

// pasteMarks are what copying from a page leaves, and the parser's words do not point to.
var pasteMarks = []struct {
	pattern *regexp.Regexp
	text    string
}{
	{regexp.MustCompile(`(?m)^ *\t[ \t]*[^\s#]`), "the line is indented with a tab: YAML allows only spaces"},
	{regexp.MustCompile(`(?m)^[^#\n]*\x{a0}`), "the line has a no-break space: replace it with a plain one"},
	{regexp.MustCompile("(?m)^```"), "the line is a Markdown fence: remove it"},
}

// explainSyntax returns the line of a YAML error, or 0, and what to say about it.
func explainSyntax(err error, text string) (int, string) {
	groups := syntaxError.FindStringSubmatch(err.Error())
	if groups == nil {
		return 0, "the file is not valid YAML"
	}
	for _, mark := range pasteMarks {
		if found := mark.pattern.FindStringIndex(text); found != nil {
			return 1 + strings.Count(text[:found[0]], "\n"), mark.text
		}
	}
	line, _ := strconv.Atoi(groups[1])
	if strings.HasPrefix(groups[2], "unknown anchor") {
		// The library quotes the name, which may be a password that starts with *.
		return line, "a value starts with * but no earlier &anchor has that name: define it first, or put the value in quotes"
	}
	return line, "not valid YAML, here or just below: " + groups[2]
}
