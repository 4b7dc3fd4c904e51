// Command enrich runs a Kafka-to-Kafka step, or the report that reads what the step writes.
//
// It reads OUTBOX_DATABASE_URL and OUTBOX_KAFKA_BROKERS.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5/pgxpool"
)

var (
	name     = flag.String("name", "sales", "what the names of the topics and the groups in outbox.yaml start with")
	instance = flag.String("instance", "1", "tells copies of the step apart, and stays the same when one restarts")
)

// sale is the payload of SaleMade. The step adds the region.
type sale struct {
	Customer string `json:"customer"`
	Cents    int64  `json:"cents"`
	Region   string `json:"region"`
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

	url, brokers := os.Getenv("OUTBOX_DATABASE_URL"), strings.Split(os.Getenv("OUTBOX_KAFKA_BROKERS"), ",")
	if url == "" {
		return errors.New("set OUTBOX_DATABASE_URL")
	}
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		return err
	}
	defer pool.Close()

	switch part {
	case "topic":
		return createTopic(ctx, brokers)
	case "step":
		return runStep(ctx, pool, brokers)
	case "report":
		return runReport(ctx, pool, brokers)
	}
	return errors.New("usage: enrich [flags] topic|step|report")
}
