// Command payments runs one part of a payment system: api, ledger, payouts or provider.
//
// It reads OUTBOX_DATABASE_URL and OUTBOX_KAFKA_BROKERS.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/outbox/outbox/dedupe"
)

var (
	name         = flag.String("name", "payments", "what the names of the topic and the groups in outbox.yaml start with")
	apiAddr      = flag.String("api", "127.0.0.1:8080", "the API's address")
	providerAddr = flag.String("provider", "127.0.0.1:8081", "the provider's address")
)

// charge is the API's response, and the payload of PaymentCharged.
type charge struct {
	ID       string `json:"id"`
	Merchant string `json:"merchant"`
	Cents    int64  `json:"cents"`
}

func main() {
	flag.Parse()
	if err := run(flag.Arg(0)); err != nil {
		log.Fatal(err)
	}
}

func run(part string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	url := os.Getenv("OUTBOX_DATABASE_URL")
	if url == "" {
		return errors.New("set OUTBOX_DATABASE_URL")
	}
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		return err
	}
	defer pool.Close()

	switch part {
	case "api":
		return runAPI(ctx, pool)
	case "ledger":
		return consume(ctx, pool, "ledger", book)
	case "payouts":
		return consume(ctx, pool, "payouts", payOut)
	case "provider":
		return serve(ctx, *providerAddr, provider(pool))
	}
	return errors.New("usage: payments [flags] api|ledger|payouts|provider")
}

func consume(ctx context.Context, pool *pgxpool.Pool, group string, handle func(context.Context, dedupe.Tx, dedupe.Event[charge]) error) error {
	consumer, err := dedupe.New(pool, dedupe.Config{
		Brokers: strings.Split(os.Getenv("OUTBOX_KAFKA_BROKERS"), ","),
		Group:   *name + "-" + group,
		Topics:  []string{*name + "-events"},
	})
	if err != nil {
		return err
	}
	dedupe.Handle(consumer, "PaymentCharged", handle)
	return consumer.Run(ctx)
}

func serve(ctx context.Context, addr string, handler http.Handler) error {
	server := &http.Server{Addr: addr, Handler: handler, ReadTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServe() }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return server.Shutdown(context.WithoutCancel(ctx))
	}
}
