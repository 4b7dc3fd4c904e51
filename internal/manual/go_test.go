package manual

import (
	"errors"
	"fmt"
	"go/ast"
	"go/doc/comment"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/stacktest"
)

// places are where a block may stand that is not a whole program. It has to compile in one of them.
var places = []string{
	"func _(tx pgx.Tx) error {\n%s\nreturn nil }",
	"func _(tx dedupe.Tx, e dedupe.Event[OrderCreated]) error {\n%s\nreturn nil }",
	"func _(w http.ResponseWriter, r *http.Request, tx idempotency.Tx) {\n%s\n}",
	"func _(t *testing.T) {\n%s\n}",
	"var _ = dedupe.Config{\n%s\n}",
	"%s",
}

func TestGoBlocksCompile(t *testing.T) {
	t.Parallel()
	c := newCompiler(t)
	for _, block := range append(blocks(t, "go"), tours(t)...) {
		assert.Empty(t, c.faults(block), "a name that the text takes for granted belongs in testdata/surroundings.go")
	}

	for code, fault := range map[string]string{
		`outbox.Emit(ctx, id, outbox.Event{})`:     "a.md:2: cannot use id",
		"id := 1\n_ = dedupe.Config{GroupID: id}":  "a.md:3: unknown field GroupID",
		"package main\nimport `os`\nfunc main(){}": `a.md:3: "os" imported and not used`,
	} {
		assert.Contains(t, strings.Join(c.faults(Excerpt{Where: "a.md:1", Text: code}), "\n"), fault)
	}
}

// tours returns the code in the doc comments of the public packages.
func tours(t *testing.T) (code []Excerpt) {
	t.Helper()
	for _, name := range []string{"doc.go", "dedupe/doc.go", "idempotency/doc.go", "outboxtest/doc.go"} {
		source, err := fs.ReadFile(repository, name)
		require.NoError(t, err)
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ParseComments)
		require.NoError(t, err)
		for _, block := range new(comment.Parser).Parse(file.Doc.Text()).Content {
			if block, ok := block.(*comment.Code); ok {
				code = append(code, Excerpt{Where: name + ":1", Text: block.Text})
			}
		}
	}
	require.NotEmpty(t, code)
	return code
}

// A compiler checks types against the packages in Go's build cache, so that a block costs milliseconds.
type compiler struct {
	files        *token.FileSet
	imports      types.Importer
	surroundings string
}

func newCompiler(t *testing.T) compiler {
	t.Helper()
	surroundings, err := os.ReadFile("testdata/surroundings.go")
	require.NoError(t, err)
	c := compiler{files: token.NewFileSet(), surroundings: string(surroundings)}
	file, err := parser.ParseFile(c.files, "", surroundings, parser.ImportsOnly)
	require.NoError(t, err)
	list := exec.CommandContext(t.Context(), "go", "list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}")
	list.Dir = filepath.Join(stacktest.Root(), "test") // the module that has GORM
	for _, imported := range file.Imports {
		list.Args = append(list.Args, strings.Trim(imported.Path.Value, `"`))
	}
	result := stacktest.Run(t, list)
	require.Zero(t, result.Status, result.Stderr)

	c.imports = importer.ForCompiler(c.files, "gc", func(path string) (io.ReadCloser, error) {
		for line := range strings.Lines(result.Stdout) {
			if archive, found := strings.CutPrefix(line, path+" "); found {
				return os.Open(strings.TrimSpace(archive))
			}
		}
		return nil, errors.New("testdata/surroundings.go does not import it")
	})
	return c
}

var wholeProgram = regexp.MustCompile(`(?m)^package \w+$`)

// faults returns the block's errors in the place that suits it best.
func (c compiler) faults(block Excerpt) (fewest []string) {
	code := "//line " + block.Where + "\n\n" + block.Text
	if wholeProgram.MatchString(block.Text) {
		faults, _ := c.check(code, true)
		return faults
	}
	for _, place := range places {
		faults, parsed := c.check(c.surroundings+fmt.Sprintf(place, code), false)
		if fewest == nil || parsed && len(faults) < len(fewest) {
			fewest = faults
		}
		if len(faults) == 0 {
			return nil
		}
	}
	return fewest
}

func (c compiler) check(source string, whole bool) (faults []string, parsed bool) {
	file, err := parser.ParseFile(c.files, "", source, 0)
	if err != nil {
		return []string{err.Error()}, false
	}
	config := types.Config{Importer: c.imports, Error: func(err error) {
		// An excerpt ends before it has used all that it declares.
		if whole || !strings.Contains(err.Error(), "and not used") {
			faults = append(faults, err.Error())
		}
	}}
	_, _ = config.Check("block", c.files, []*ast.File{file}, nil) // Error has seen every fault
	return faults, true
}
