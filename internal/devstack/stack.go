// Package devstack runs PostgreSQL, Kafka and Kafka Connect as child processes on
// loopback, for outbox-ctl dev, the tests, the fault runs and the benchmarks.
//
// Start brings up all three; NewPostgres, NewKafka and NewConnect prepare one kind.
// Every Server can be stopped, killed, paused and started again on the same ports,
// and none outlives the process that started it.
package devstack

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"
)

// envDatabasePassword holds the superuser's password in the workers' environment, so
// that a connector config can say ${env:OUTBOX_DATABASE_PASSWORD}.
const envDatabasePassword = "OUTBOX_DATABASE_PASSWORD"

// Config describes a stack. The zero value is one server of each kind.
type Config struct {
	Postgres PostgresConfig
	Kafka    KafkaConfig
	Connect  ConnectConfig
	// Progress, if set, is told of each slow step.
	Progress func(string)
}

// A Stack is everything that a pipeline needs.
type Stack struct {
	Postgres *Postgres
	Kafka    *Kafka
	Connect  *Connect
}

// Start starts a stack that keeps its data in dir. If it fails, nothing is left running.
func Start(ctx context.Context, dir string, config Config) (*Stack, error) {
	s := &Stack{}
	if err := s.start(ctx, dir, config); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Stack) start(ctx context.Context, dir string, config Config) error {
	if config.Progress == nil {
		config.Progress = func(string) {}
	}
	config.Postgres.Password = cmp.Or(config.Postgres.Password, rand.Text())
	config.Connect.Env = append([]string{envDatabasePassword + "=" + config.Postgres.Password}, config.Connect.Env...)

	// PostgreSQL is quick, and a fault in it should not come after a long download.
	var err error
	if s.Postgres, err = NewPostgres(ctx, dir, config.Postgres); err != nil {
		return err
	}
	config.Progress("starting PostgreSQL from " + s.Postgres.Bin())
	if err := s.Postgres.Start(ctx); err != nil {
		return err
	}

	java, err := FindJava(ctx, config.Progress)
	if err != nil {
		return err
	}
	config.Progress("starting Kafka")
	if s.Kafka, err = NewKafka(ctx, java, dir, config.Kafka); err != nil {
		return err
	}
	if err := s.Kafka.Start(ctx); err != nil {
		return err
	}

	config.Progress("starting Kafka Connect")
	if s.Connect, err = NewConnect(java, dir, s.Kafka.Brokers(), config.Connect); err != nil {
		return err
	}
	return s.Connect.Start(ctx)
}

// Watch returns an error, with the end of the log, as soon as a running server dies
// of itself. It returns nil when ctx ends.
func (s *Stack) Watch(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, server := range slices.Concat([]*Server{&s.Postgres.Server}, s.Kafka.Nodes, s.Connect.Nodes) {
		group.Go(func() error { return server.watch(ctx) })
	}
	<-ctx.Done()
	return group.Wait()
}

// Stop shuts the servers down cleanly, Connect first, so that it can store its offsets.
func (s *Stack) Stop() error {
	return errors.Join(s.Connect.Stop(), s.Kafka.Stop(), s.Postgres.Stop())
}

// Close ends the servers at once and gives up their ports. Their files stay.
func (s *Stack) Close() {
	if s.Connect != nil {
		s.Connect.Close()
	}
	if s.Kafka != nil {
		s.Kafka.Close()
	}
	if s.Postgres != nil {
		s.Postgres.Close()
	}
}
