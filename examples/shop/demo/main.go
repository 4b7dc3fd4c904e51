// Command demo runs the shop, mistreats it, and checks that nothing was lost or doubled.
//
// make demo runs it inside outbox-ctl dev, with outbox-ctl, orders and inventory on PATH.
// Its argument is the folder of the pipelines' files.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

const (
	ordersPerRound = 100
	resentEvents   = 50
	// Whatever has not arrived by then counts as lost. Seconds are usual.
	patience = 3 * time.Minute
)

func main() {
	if len(os.Args) != 2 || os.Getenv("OUTBOX_DATABASE_URL") == "" {
		fmt.Fprintln(os.Stderr, "usage: outbox-ctl dev --reset -- demo PIPELINES_DIR (or run make demo)")
		os.Exit(2)
	}
	if err := run(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "demo failed:", err)
		os.Exit(1)
	}
}

func run(pipelines string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	s := &shop{}
	defer func() { s.close(err != nil) }()
	for i, step := range []struct {
		title string
		do    func(context.Context) error
	}{
		{"Create two databases and their pipelines with outbox-ctl apply", func(ctx context.Context) error { return s.provision(ctx, pipelines) }},
		{"Start the order and inventory services, and see a first order through", s.open},
		{fmt.Sprintf("Place %d orders", ordersPerRound), s.placeInPeace},
		{"Write an order and its event, then roll back", s.rollBack},
		{fmt.Sprintf("Send %d events to Kafka again, as a relay does after a crash", resentEvents), s.resend},
		{fmt.Sprintf("Place %d more, kill -9 inventory halfway, and start it again", ordersPerRound), s.placeThroughACrash},
	} {
		fmt.Printf("%d. %s\n", i+1, step.title)
		if err := step.do(ctx); err != nil {
			return err
		}
	}

	// A wait that runs out is no verdict: the books say what is missing.
	waitErr := errors.Join(s.awaitAnswers(ctx), s.awaitConsumers(ctx))
	b, err := s.readBooks(ctx)
	if err != nil {
		return errors.Join(waitErr, err)
	}
	b.print(os.Stdout)
	if faults := b.faults(); len(faults) > 0 {
		return errors.Join(waitErr, fmt.Errorf("the books do not add up:\n  %s", strings.Join(faults, "\n  ")))
	}
	if waitErr == nil {
		fmt.Println("\nNothing was lost or doubled.")
	}
	return waitErr
}
