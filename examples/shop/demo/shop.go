package main

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/devstack"
)

// shop is the running system, and what the demo has done to it.
type shop struct {
	ordersDB, inventoryDB *pgxpool.Pool
	kafka                 *kgo.Client
	port                  *devstack.Port
	env                   []string
	services              map[string]*exec.Cmd
	logs                  []*strings.Builder // one for each run of a service

	placed     []string // the ids that got a 201
	peaceful   []string // those of them that met no fault
	rolledBack string
}

func brokers() kgo.Opt {
	return kgo.SeedBrokers(strings.Split(os.Getenv("OUTBOX_KAFKA_BROKERS"), ",")...)
}

func (s *shop) provision(ctx context.Context, pipelines string) (err error) {
	if s.ordersDB, err = s.createDatabase(ctx, "orders"); err != nil {
		return err
	}
	if s.inventoryDB, err = s.createDatabase(ctx, "inventory"); err != nil {
		return err
	}
	if s.kafka, err = kgo.NewClient(brokers()); err != nil {
		return err
	}
	if output, err := s.command(ctx, "outbox-ctl", "apply", "--yes", "-f", pipelines).CombinedOutput(); err != nil {
		return fmt.Errorf("outbox-ctl apply: %w\n%s", err, output)
	}
	return nil
}

// createDatabase also names the database to the programs that we run, as NAME_DATABASE_URL.
func (s *shop) createDatabase(ctx context.Context, name string) (*pgxpool.Pool, error) {
	server := os.Getenv("OUTBOX_DATABASE_URL")
	conn, err := pgx.Connect(ctx, server)
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, "create database "+name); err != nil {
		return nil, fmt.Errorf("the demo needs an empty stack (outbox-ctl dev --reset): %w", err)
	}
	address, err := url.Parse(server)
	if err != nil {
		return nil, err
	}
	address.Path = name
	s.env = append(s.env, strings.ToUpper(name)+"_DATABASE_URL="+address.String())
	return pgxpool.New(ctx, address.String())
}

func (s *shop) open(ctx context.Context) (err error) {
	if s.port, err = devstack.ReservePort(0); err != nil {
		return err
	}
	s.env = append(s.env, "ORDERS_ADDR="+s.port.Addr())
	s.services = map[string]*exec.Cmd{}
	for _, name := range []string{"orders", "inventory"} {
		if err := s.start(ctx, name); err != nil {
			return err
		}
	}
	err = await(ctx, "the order service to listen", func() (bool, error) {
		conn, err := net.Dial("tcp", s.port.Addr())
		return err == nil && conn.Close() == nil, nil
	})
	if err != nil {
		return err
	}
	if err := s.place(ctx, 1); err != nil {
		return err
	}
	return s.awaitAnswers(ctx)
}

func (s *shop) command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env = append(os.Environ(), s.env...)
	return cmd
}

func (s *shop) start(ctx context.Context, name string) error {
	cmd := s.command(ctx, name)
	log := &strings.Builder{}
	fmt.Fprintf(log, "--- the log of %s\n", name)
	cmd.Stderr, s.logs = log, append(s.logs, log)
	if err := cmd.Start(); err != nil {
		return err
	}
	s.services[name] = cmd
	return nil
}

func (s *shop) kill(name string) {
	_ = s.services[name].Process.Kill() // fails when it has already ended
	_ = s.services[name].Wait()
	delete(s.services, name)
}

// close ends the services, and shows their logs if the demo has failed.
func (s *shop) close(failed bool) {
	for name := range s.services {
		s.kill(name)
	}
	if failed {
		for _, log := range s.logs {
			fmt.Fprint(os.Stderr, log)
		}
	}
}

func await(ctx context.Context, what string, done func() (bool, error)) error {
	deadline := time.After(patience)
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-deadline:
			return fmt.Errorf("waited %s in vain for %s", patience, what)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
