package stacktest

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/outbox/outbox"

var builds sync.Map // from a package's directory to its func() (string, error)

// Root returns the directory of the repository.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Binary builds a main package once, with the race detector if the test has it, and
// returns the program's path. pkg is an import path, or a path from the repository's root.
func Binary(t testing.TB, pkg string) string {
	t.Helper()
	needMain(t)
	pkg = filepath.Clean(strings.TrimPrefix(pkg, module+"/"))
	once, _ := builds.LoadOrStore(pkg, sync.OnceValues(func() (string, error) { return build(pkg) }))
	path, err := once.(func() (string, error))()
	require.NoError(t, err)
	return path
}

func build(pkg string) (string, error) {
	path := filepath.Join(suite.dir, "bin", pkg, filepath.Base(pkg))
	args := []string{"build", "-buildvcs=false", "-ldflags=-w", "-o", path}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	cmd := exec.Command("go", args...)
	cmd.Dir = filepath.Join(Root(), pkg)
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", pkg, err, output)
	}
	return path, nil
}

// A Result is what a program left behind.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// String shows all of it, for the message of a failed assertion.
func (r Result) String() string {
	return fmt.Sprintf("exit status %d\nstdout:\n%sstderr:\n%s", r.Status, r.Stdout, r.Stderr)
}

// Ctl runs outbox-ctl to its end.
func Ctl(t testing.TB, args ...string) Result {
	t.Helper()
	binary := Binary(t, "cmd/outbox-ctl")
	ctx, cancel := context.WithTimeout(context.Background(), 2*Patience) // not the test's, so that cleanups can call it
	defer cancel()
	return Run(t, exec.CommandContext(ctx, binary, args...))
}

// Run runs a command to its end. Use it with Binary to set a directory, input or environment.
func Run(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(t, err)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Status: cmd.ProcessState.ExitCode()}
}
