// Command consumer is the dedupe consumer that the benchmark measures. It runs on the library's defaults.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"runtime/pprof"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/outbox/outbox/dedupe"
)

var (
	brokers   = flag.String("brokers", "", "Kafka's addresses")
	database  = flag.String("database", "", "the URL of the database of accounts")
	topic     = flag.String("topic", "", "the topic to read, and the group's name")
	queue     = flag.Bool("queue", false, "call Queue instead of Exec")
	queryRow  = flag.Bool("query-row", false, "call QueryRow instead of Exec")
	setEffect = flag.String("set-effect", "", "use HandleBatch with this statement, which takes arrays of accounts, amounts and counts")
	work      = flag.Duration("work", 0, "how long the handler sleeps")
	profile   = flag.String("cpuprofile", "", "write a CPU profile to this file")
)

const effect = "update accounts set balance = balance + $1, deposits = deposits + 1 where id = $2"

type deposit struct {
	Account int64 `json:"account"`
	Amount  int64 `json:"amount"`
}

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	if *profile != "" {
		file, err := os.Create(*profile)
		if err != nil {
			return err
		}
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	pool, err := pgxpool.New(ctx, *database)
	if err != nil {
		return err
	}
	defer pool.Close()
	c, err := dedupe.New(pool, dedupe.Config{Brokers: strings.Split(*brokers, ","), Group: *topic, Topics: []string{*topic}})
	if err != nil {
		return err
	}
	if *setEffect != "" {
		dedupe.HandleBatch(c, "Deposited", applyAll)
	} else {
		dedupe.Handle(c, "Deposited", apply)
	}
	return c.Run(ctx)
}

func apply(ctx context.Context, tx dedupe.Tx, e dedupe.Event[deposit]) error {
	time.Sleep(*work)
	if *queue {
		tx.Queue(effect, e.Payload.Amount, e.Payload.Account)
		return nil
	}
	if *queryRow {
		return tx.QueryRow(ctx, effect+" returning balance", e.Payload.Amount, e.Payload.Account).Scan(new(int64))
	}
	_, err := tx.Exec(ctx, effect, e.Payload.Amount, e.Payload.Account)
	return err
}

func applyAll(_ context.Context, tx dedupe.Tx, events []dedupe.Event[deposit]) error {
	var accounts, amounts, counts []int64
	places := make(map[int64]int, len(events))
	for i := range events {
		d := events[i].Payload
		at, seen := places[d.Account]
		if !seen {
			at, places[d.Account] = len(accounts), len(accounts)
			accounts, amounts, counts = append(accounts, d.Account), append(amounts, 0), append(counts, 0)
		}
		amounts[at] += d.Amount
		counts[at]++
	}
	tx.Queue(*setEffect, accounts, amounts, counts)
	return nil
}
