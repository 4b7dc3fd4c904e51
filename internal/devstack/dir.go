package devstack

import (
	"errors"
	"os"
	"path/filepath"
)

// The servers' directories, inside the stack's.
const postgresDir, kafkaDir, connectDir = "postgres", "kafka", "connect"

// TempDir makes a directory for a stack, which PostgreSQL's user can pass through when we are root.
func TempDir() (string, error) {
	dir, err := os.MkdirTemp("", "outbox-stack-")
	if err != nil {
		return "", err
	}
	return dir, os.Chmod(dir, 0o711)
}

// Remove deletes the data and logs of the servers in dir, and nothing else.
func Remove(dir string) error {
	postgres := filepath.Join(dir, postgresDir)
	if target, err := os.Readlink(postgres); err == nil && filepath.Dir(target) == sharedDataRoot {
		if err := os.RemoveAll(target); err != nil {
			return err
		}
	}
	return errors.Join(os.RemoveAll(postgres), os.RemoveAll(filepath.Join(dir, kafkaDir)), os.RemoveAll(filepath.Join(dir, connectDir)))
}
