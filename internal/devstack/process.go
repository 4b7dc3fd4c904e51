package devstack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// guardScript waits for the end of its input, which the kernel brings about however
// we die, and then signals its process group. Each line of input lists the processes
// that are paused; they must run again to act on the signal. Unlike Linux's
// parent-death signal, this works on macOS too.
const guardScript = `trap '' HUP INT QUIT TERM
while read -r line; do paused=$line; done
[ -z "$paused" ] || kill -s CONT $paused
kill -s "$1" 0`

// stragglerWait bounds the wait for descendants that still hold a dead process's output.
const stragglerWait = 10 * time.Second

// A process is a child that cannot outlive us. It has its own process group, so
// Ctrl-C reaches us alone and we choose the order in which servers stop.
type process struct {
	cmd      *exec.Cmd
	lifeline io.WriteCloser
	exited   chan struct{}
	err      error // set before exited is closed
}

// spawn starts cmd, which gets the signal abort if we die before it does.
func spawn(cmd *exec.Cmd, output io.Writer, abort syscall.Signal) (*process, error) {
	guard, lifeline, err := startGuard(guardScript, strings.TrimPrefix(unix.SignalName(abort), "SIG"))
	if err != nil {
		return nil, err
	}
	dismissGuard := func() {
		_ = lifeline.Close()
		_ = guard.Wait() // it may end by its own signal
	}

	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid, cmd.SysProcAttr.Pgid = true, guard.Process.Pid
	// Hiding the file behind a plain writer makes exec use a pipe, so that Wait
	// also waits for the descendants that inherit it.
	pipe := struct{ io.Writer }{output}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = pipe, pipe, stragglerWait
	if err := cmd.Start(); err != nil {
		dismissGuard()
		return nil, err
	}

	p := &process{cmd: cmd, lifeline: lifeline, exited: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		dismissGuard()
		close(p.exited)
	}()
	return p, nil
}

// startGuard runs a script in a new process group, and returns its input.
func startGuard(script string, args ...string) (*exec.Cmd, io.WriteCloser, error) {
	guard := exec.Command("/bin/sh", append([]string{"-c", script, "outbox-guard"}, args...)...)
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := guard.StdinPipe()
	if err != nil {
		return nil, nil, err
	}
	return guard, lifeline, guard.Start()
}

// run runs a short-lived tool. A failure carries the end of its output.
func run(ctx context.Context, name string, cmd *exec.Cmd, observers ...io.Writer) error {
	var output strings.Builder
	p, err := spawn(cmd, io.MultiWriter(append(observers, &output)...), syscall.SIGKILL)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	select {
	case <-p.exited:
	case <-ctx.Done():
		p.abort()
		return context.Cause(ctx)
	}
	if p.err != nil {
		return fmt.Errorf("%s failed (%w):\n%s", name, p.err, lastLines(output.String()))
	}
	return nil
}

// abort ends the process just as our own death would.
func (p *process) abort() {
	_ = p.lifeline.Close()
	<-p.exited
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// freeze stops the process and its children, and returns their ids. PostgreSQL's
// children each lead a session of their own, so no group signal reaches them.
func (p *process) freeze() ([]int, error) {
	if err := p.cmd.Process.Signal(syscall.SIGSTOP); err != nil {
		return nil, err
	}
	parent := strconv.Itoa(p.cmd.Process.Pid)
	children, err := exec.Command("pgrep", "-P", parent).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || exit.ExitCode() != 1) { // 1: no children
		return nil, errors.Join(fmt.Errorf("list child processes (is procps installed?): %w", err), p.cmd.Process.Signal(syscall.SIGCONT))
	}
	family := append(strings.Fields(string(children)), parent)
	pids := make([]int, len(family))
	for i, field := range family {
		if pids[i], err = strconv.Atoi(field); err != nil {
			return nil, fmt.Errorf("read pgrep's output: %w", err)
		}
	}
	if _, err := fmt.Fprintln(p.lifeline, strings.Join(family, " ")); err != nil {
		return nil, err
	}
	signalAll(pids, syscall.SIGSTOP)
	return pids, nil
}

// thaw sends the signal that ends a freeze: SIGCONT or SIGKILL.
func (p *process) thaw(pids []int, signal syscall.Signal) {
	signalAll(pids, signal)
	_, _ = fmt.Fprintln(p.lifeline) // fails only when the process is gone
}

func signalAll(pids []int, signal syscall.Signal) {
	for _, pid := range pids {
		_ = syscall.Kill(pid, signal) // one that has just exited needs no signal
	}
}
