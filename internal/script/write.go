package script

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Write puts the files in dir. It writes none if one would change a migration, which a tool may have run already.
func Write(dir string, files []File) error {
	for _, file := range files {
		path := filepath.Join(dir, file.Name)
		switch old, err := os.ReadFile(path); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return err
		case string(old) != file.Text && !file.Repeatable:
			return fmt.Errorf("%s exists with other contents: leave out what has run with --after, and number the rest with --first", path)
		}
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	for _, file := range files {
		if err := os.WriteFile(filepath.Join(dir, file.Name), []byte(file.Text), 0o666); err != nil {
			return err
		}
	}
	return nil
}
