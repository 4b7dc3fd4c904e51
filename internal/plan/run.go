package plan

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/outbox/outbox/internal/wait"
)

const (
	firstPoll = 20 * time.Millisecond
	lastPoll  = time.Second
	// quietWait is how long a wait goes unreported, and the time between its reports.
	quietWait = 5 * time.Second
)

// Run runs the steps in order, up to the first that fails.
func (r Runner) Run(ctx context.Context, steps ...Step) error {
	for i, step := range steps {
		r.Reportf("[%d/%d] %s", i+1, len(steps), step.Title)
		if err := step.Do(ctx, r); err != nil {
			return fmt.Errorf("%s: %w", step.Title, cmp.Or(context.Cause(ctx), err))
		}
	}
	return nil
}

// Reportf passes a line to Progress.
func (r Runner) Reportf(format string, args ...any) {
	if r.Progress != nil {
		r.Progress(fmt.Sprintf(format, args...))
	}
}

// Await calls look until it fails or waits for nothing. Otherwise look returns the words that follow "waiting for",
// which are reported now and then, and in the error once the runner's patience has run out.
func (r Runner) Await(ctx context.Context, look func() (waitingFor string, err error)) error {
	start := time.Now()
	reported := start
	for pause := firstPoll; ; pause = min(pause*3/2, lastPoll) {
		waitingFor, err := look()
		switch {
		case err != nil || waitingFor == "":
			return err
		case time.Since(start) > r.patience():
			return fmt.Errorf("gave up after %s of waiting for %s", r.patience(), waitingFor)
		case time.Since(reported) > quietWait:
			r.Reportf("  waiting for %s", waitingFor)
			reported = time.Now()
		}
		if err := wait.For(ctx, pause); err != nil {
			return err
		}
	}
}

func (r Runner) patience() time.Duration { return cmp.Or(r.Patience, DefaultPatience) }

// during runs one long call under the rules of Await, with look to say what it waits for or to end it with an error.
func (r Runner) during(ctx context.Context, look func(context.Context) (string, error), call func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		cancel(r.Await(ctx, func() (string, error) { return look(ctx) }))
	}()
	err := call(ctx)
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
	}
	cancel(nil)
	<-watched
	return err
}
