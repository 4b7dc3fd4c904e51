package stacktest

import (
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A Process is a program that runs beside the test.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr transcript
	exited         chan struct{}
}

// Start starts a command, which is killed when the test ends. A failed test shows its output.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &p.stdout, &p.stderr, 10*time.Second
	require.NoError(t, cmd.Start())
	go func() {
		_ = cmd.Wait() // Output has the status
		close(p.exited)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // fails when it has ended
		<-p.exited
		if t.Failed() {
			t.Logf("%s\n%s", cmd, p.Output())
		}
	})
	return p
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal to the process.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Signal(signal))
}

// Ended reports whether the process has exited.
func (p *Process) Ended() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Output returns what the process has printed so far. Status is -1 while it runs,
// and after a signal has ended it.
func (p *Process) Output() Result {
	status := -1
	if p.Ended() {
		status = p.cmd.ProcessState.ExitCode()
	}
	return Result{Stdout: p.stdout.String(), Stderr: p.stderr.String(), Status: status}
}

// Await waits until the output satisfies cond, and fails the test if the process ends first.
func (p *Process) Await(what string, cond func(Result) bool) {
	p.t.Helper()
	Eventually(p.t, what, func() bool { return cond(p.Output()) || p.Ended() })
	require.True(p.t, cond(p.Output()), "the process ended while we waited for: %s", what)
}

// Wait waits for the process to exit.
func (p *Process) Wait() Result {
	p.t.Helper()
	Eventually(p.t, "the end of "+p.cmd.String(), p.Ended)
	return p.Output()
}

// A transcript is a stream's output, which can be read while it grows.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *transcript) Write(output []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(output)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}
