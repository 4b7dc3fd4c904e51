package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

// server is any process that a fault can hit.
type server interface {
	Start(context.Context) error
	Stop() error
	Kill() error
	Pause() error
	Resume()
}

// program is a process of ours that can be started again. Its output is appended to two files.
type program struct {
	args           []string
	stdout, stderr string

	mu      sync.Mutex
	process *os.Process
	ended   chan error
}

func (p *program) Start(context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	cmd := exec.Command(p.args[0], p.args[1:]...)
	stdout, outErr := os.OpenFile(p.stdout, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	stderr, errErr := os.OpenFile(p.stderr, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	defer stdout.Close()
	defer stderr.Close()
	cmd.Stdout, cmd.Stderr, cmd.Env = stdout, stderr, append(os.Environ(), "GORACE=halt_on_error=1")
	cmd.SysProcAttr = mortal()
	if err := errors.Join(outErr, errErr, cmd.Start()); err != nil {
		return err
	}
	ended := make(chan error, 1)
	p.process, p.ended = cmd.Process, ended
	go func() { ended <- cmd.Wait() }()
	return nil
}

// end signals the process and waits for it. It is an error for it to have ended by itself.
func (p *program) end(signal syscall.Signal) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	process := p.process
	if p.process = nil; process == nil {
		return nil
	}
	if process.Signal(signal) != nil {
		return fmt.Errorf("%s had died: %w", p.stderr, <-p.ended)
	}
	select {
	case err := <-p.ended:
		// A process that is told to stop before it has set up its handler ends by the signal.
		if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
			return fmt.Errorf("%s: %w", p.stderr, err)
		}
		return nil
	case <-time.After(time.Minute):
		return errors.Join(fmt.Errorf("%s did not stop in a minute", p.stderr), process.Signal(syscall.SIGQUIT))
	}
}

func (p *program) Stop() error  { return p.end(syscall.SIGTERM) }
func (p *program) Kill() error  { return p.end(syscall.SIGKILL) }
func (p *program) Pause() error { return syscall.Kill(p.pid(), syscall.SIGSTOP) }
func (p *program) Resume()      { _ = syscall.Kill(p.pid(), syscall.SIGCONT) } // its death is noticed by end

func (p *program) pid() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.process.Pid
}
