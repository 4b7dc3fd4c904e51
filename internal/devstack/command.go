package devstack

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// commandGuardScript reads a process id and then the names of signals, each of which it
// sends to that process and its descendants. The end of its input means SIGKILL.
// A user's command stays in our process group, where it has the terminal, so the
// servers' guard does not fit it.
const commandGuardScript = `trap '' HUP INT QUIT TERM
family() { for child in $(pgrep -P "$1"); do family "$child"; done; echo "$1"; }
read -r pid || exit
while read -r signal; do kill -s "$signal" $(family "$pid"); done
kill -s KILL $(family "$pid")`

// commandGrace is how long a command may take to end once its servers are gone.
const commandGrace = 10 * time.Second

// RunCommand runs a command on our standard streams, with env added, and returns its
// status as a shell would. Signals are the command's to act on. It is ended if we
// die, or if watch, which reports a dead server, returns an error.
func RunCommand(ctx context.Context, args, env []string, watch func(context.Context) error) (int, error) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	defer signal.Stop(signals)
	if ctx.Err() != nil { // a signal came before we listened
		return 0, context.Cause(ctx)
	}

	guard, lifeline, err := startGuard(commandGuardScript)
	if err != nil {
		return 0, err
	}
	defer func() {
		_ = guard.Process.Kill() // before its input ends: the command's id may be reused by then
		_ = guard.Wait()
	}()

	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env = append(os.Environ(), env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	fmt.Fprintln(lifeline, cmd.Process.Pid)

	running, exited := context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		_ = cmd.Wait() // the status is read below
		exited()
	}()
	broken := make(chan error, 1)
	go func() { broken <- watch(running) }()

	for {
		select {
		case received := <-signals:
			if received == syscall.SIGTERM {
				fmt.Fprintln(lifeline, "TERM")
			} else if !inForeground() { // otherwise the terminal has sent Ctrl-C to the command too
				fmt.Fprintln(lifeline, "INT")
			}
		case err := <-broken:
			if err != nil && running.Err() == nil {
				fmt.Fprintln(lifeline, "TERM")
				defer time.AfterFunc(commandGrace, func() { fmt.Fprintln(lifeline, "KILL") }).Stop()
			}
			<-running.Done()
			return shellStatus(cmd.ProcessState), err
		}
	}
}

func shellStatus(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}

func inForeground() bool {
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer terminal.Close()
	group, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && group == syscall.Getpgrp()
}
