// Command consumer is one process of a group in the fault run. It appends a row for each event, on the library's defaults.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox"
	"github.com/outbox/outbox/dedupe"
)

var (
	brokers  = flag.String("brokers", "", "Kafka's addresses")
	proxies  = flag.String("proxies", "", "the address to dial in place of each broker's")
	database = flag.String("database", "", "the URL of the group's database")
	group    = flag.String("group", "", "the group's name")
	topic    = flag.String("topic", "", "the topic to read")
	emit     = flag.Bool("emit", false, "pass each event on to the next group")
	exec     = flag.Bool("exec", false, "run one Exec for each event, and emit nothing")
)

// change is the payload of both groups' events.
type change struct {
	Origin    string    `json:"origin"` // the id of the writer's event
	Aggregate int64     `json:"aggregate"`
	Version   int64     `json:"version"`
	WrittenAt time.Time `json:"written_at"`
	// Poison fails until the event is listed in the table cured.
	Poison bool `json:"poison,omitempty"`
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
	pool, err := pgxpool.New(ctx, *database)
	if err != nil {
		return err
	}
	defer pool.Close()
	c, err := dedupe.New(pool, dedupe.Config{
		Brokers: strings.Split(*brokers, ","), Group: *group, Topics: []string{*topic}, Kafka: []kgo.Opt{kgo.Dialer(dialProxy)},
	})
	if err != nil {
		return err
	}
	dedupe.Handle(c, "Changed", apply)

	go func() {
		for range time.Tick(2 * time.Second) {
			fmt.Println(runtime.NumGoroutine())
		}
	}()
	return c.Run(ctx)
}

func dialProxy(ctx context.Context, network, broker string) (net.Conn, error) {
	i := slices.Index(strings.Split(*brokers, ","), broker)
	if i < 0 {
		return nil, fmt.Errorf("no proxy for %s", broker)
	}
	return new(net.Dialer).DialContext(ctx, network, strings.Split(*proxies, ",")[i])
}

func apply(ctx context.Context, tx dedupe.Tx, e dedupe.Event[change]) error {
	c := e.Payload
	if c.Poison {
		var cured bool
		if err := tx.QueryRow(ctx, "select exists (select from cured where id = $1)", e.ID).Scan(&cured); err != nil {
			return err
		}
		if c.Poison = false; !cured {
			return errors.New("poison")
		}
	}
	const effect = "insert into effects (origin, aggregate, version, written_at, partition) values ($1, $2, $3, $4, $5)"
	args := []any{c.Origin, c.Aggregate, c.Version, c.WrittenAt, e.Partition}
	if *exec {
		_, err := tx.Exec(ctx, effect, args...)
		return err
	}
	tx.Queue(effect, args...)
	if !*emit {
		return nil
	}
	return outbox.Emit(ctx, tx, outbox.Event{AggregateType: "account", AggregateID: e.AggregateID, Type: "Changed", Payload: c})
}
