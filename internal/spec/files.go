package spec

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileSize has room for some 15,000 routes.
const maxFileSize = 1 << 20

// ReadAll reads the files, and of each folder the .yaml and .yml files. The path - is standard input.
func ReadAll(paths []string) ([]File, error) {
	names, err := list(paths)
	if err != nil {
		return nil, err
	}
	files := make([]File, len(names))
	for i, name := range names {
		if files[i], err = read(name); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// list replaces each folder by its files, in order of name. A file that is named twice is returned once.
func list(paths []string) ([]string, error) {
	var files []string
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil || !info.IsDir() {
			files = append(files, path) // read says what is wrong with it
			continue
		}
		entries, err := os.ReadDir(path)
		if err != nil {
			return nil, Invalid("%v", err)
		}
		before := len(files)
		for _, e := range entries {
			// Hidden names are editors' locks and the innards of a mounted ConfigMap.
			if ext := strings.ToLower(filepath.Ext(e.Name())); (ext == ".yaml" || ext == ".yml") && !e.IsDir() && e.Name()[0] != '.' {
				files = append(files, filepath.Join(path, e.Name()))
			}
		}
		if len(files) == before {
			return nil, Invalid("the folder %s holds no .yaml or .yml file", path)
		}
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(files, func(file string) bool {
		file = filepath.Clean(file)
		again := seen[file]
		seen[file] = true
		return again
	}), nil
}

// File is a file's content, and the name by which errors call it.
type File struct {
	Name string
	Text []byte
	// Derived says that the text was made from the named file, so its lines would mean nothing to the user.
	Derived bool
}

func read(path string) (File, error) {
	f := os.Stdin
	if path != "-" {
		var err error
		if f, err = os.Open(path); errors.Is(err, fs.ErrNotExist) {
			return File{}, Invalid("%s does not exist: name the pipeline's file with -f, or write one with outbox-ctl init", path)
		} else if err != nil {
			return File{}, Invalid("%v", err)
		}
		defer func() { _ = f.Close() }()
	}
	text, err := readText(f)
	if err != nil {
		return File{}, Invalid("%s: %v", path, err)
	}
	return File{Name: path, Text: text}, nil
}

// readText returns UTF-8 without a byte order mark, from UTF-8 or from UTF-16 with such a mark.
func readText(r io.Reader) ([]byte, error) {
	raw, err := io.ReadAll(io.LimitReader(r, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(raw) > maxFileSize {
		return nil, errors.New("the file is larger than the limit of " + humanize.IBytes(maxFileSize))
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(encoding.UTF8Validator), raw)
	if err != nil || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("the file is not UTF-8 text: save it as UTF-8")
	}
	return text, nil
}
