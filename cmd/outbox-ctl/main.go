// Command outbox-ctl provisions, watches and repairs outbox pipelines.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/outbox/outbox/internal/spec"
	"github.com/outbox/outbox/internal/terminal"
)

// exitStatusError ends the program with that status and no further message.
type exitStatusError int

func (s exitStatusError) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// errFound says that the command ran and found drift, ill health or missing events, which it has printed.
const errFound exitStatusError = 3

// usageError is a mistake in the command line.
type usageError struct{ error }

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first signal asks for a clean stop; a second one ends the process.
	context.AfterFunc(ctx, stop)

	a := newApp()
	err := a.root().ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatusError](err); ok {
		return int(status)
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	a.progress("%s %s", terminal.Bad.Render("error:"), terminal.Lines(err.Error()))

	if _, misused := errors.AsType[usageError](err); misused || !a.parsed || errors.Is(err, spec.ErrInvalid) {
		return 2
	}
	return 1
}
