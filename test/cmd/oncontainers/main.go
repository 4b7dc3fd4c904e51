// Command oncontainers is onstack with the servers in containers, through testcontainers.
//
// The worker shares the host's network, because tests hand it the addresses that they
// use themselves. Docker Desktop has a setting that allows this.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/go-connections/nat"
	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/modules/kafka"
	"github.com/testcontainers/testcontainers-go/wait"

	"github.com/outbox/outbox/internal/devstack"
	"github.com/outbox/outbox/internal/stacktest"
)

const (
	postgresImage = "postgres:18"
	// The Kafka module's start script fits Confluent's image alone. This is the one that it is tested with.
	kafkaImage = "confluentinc/confluent-local:7.5.0"
)

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: oncontainers CMD [ARG...]")
		os.Exit(2)
	}
	status, err := run(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "oncontainers:", err)
		status = 1
	}
	os.Exit(status)
}

func run(command []string) (status int, err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	var s containerStack
	defer func() {
		for _, started := range s.containers {
			err = errors.Join(err, testcontainers.TerminateContainer(started))
		}
	}()
	for _, start := range []func(context.Context) error{s.startPostgres, s.startKafka, s.startConnect} {
		if err := start(ctx); err != nil {
			return 0, err
		}
	}
	return devstack.RunCommand(ctx, command, s.endpoints.Env(stacktest.EnvPrefix), func(ctx context.Context) error {
		<-ctx.Done() // a container that dies fails the tests
		return nil
	})
}

type containerStack struct {
	containers []testcontainers.Container // also those that failed to start
	endpoints  devstack.Endpoints
}

func (s *containerStack) startPostgres(ctx context.Context) error {
	const port nat.Port = "5432/tcp"
	password := rand.Text()
	command := []string{"postgres", "-c", "wal_level=logical"}
	for _, setting := range stacktest.Config().Postgres.Settings {
		command = append(command, "-c", setting)
	}
	postgres, err := testcontainers.Run(ctx, postgresImage,
		testcontainers.WithCmd(command...),
		testcontainers.WithEnv(map[string]string{"POSTGRES_PASSWORD": password}),
		testcontainers.WithExposedPorts(string(port)),
		onLoopback(port),
		// The server that initialises the data says this too.
		testcontainers.WithWaitStrategy(wait.ForLog("ready to accept connections").WithOccurrence(2), wait.ForListeningPort(port)),
	)
	s.containers = append(s.containers, postgres)
	if err != nil {
		return fmt.Errorf("start PostgreSQL: %w", err)
	}
	address, err := postgres.PortEndpoint(ctx, port, "")
	s.endpoints.DatabaseURL = "postgres://postgres:" + password + "@" + address + "/postgres?sslmode=disable"
	return err
}

func (s *containerStack) startKafka(ctx context.Context) error {
	broker, err := kafka.Run(ctx, kafkaImage,
		testcontainers.WithEnv(map[string]string{"KAFKA_AUTO_CREATE_TOPICS_ENABLE": "false"}),
		onLoopback("9093/tcp"),
	)
	s.containers = append(s.containers, broker)
	if err != nil {
		return fmt.Errorf("start Kafka: %w", err)
	}
	brokers, err := broker.Brokers(ctx)
	s.endpoints.KafkaBrokers = strings.Join(brokers, ",")
	return err
}

func (s *containerStack) startConnect(ctx context.Context) error {
	port, err := devstack.ReservePort(0)
	if err != nil {
		return err
	}
	defer port.Release()
	s.endpoints.ConnectURL = "http://" + port.Addr()

	worker, err := testcontainers.Run(ctx, "",
		testcontainers.WithDockerfile(testcontainers.FromDockerfile{Context: filepath.Join(stacktest.Root(), "connect")}),
		testcontainers.WithEnv(map[string]string{"BOOTSTRAP_SERVERS": s.endpoints.KafkaBrokers, "LISTENERS": s.endpoints.ConnectURL}),
		// Tests keep passwords in temporary files, for ${file:…} to read.
		testcontainers.WithConfigModifier(func(config *container.Config) { config.User = fmt.Sprintf("%d:%d", os.Getuid(), os.Getgid()) }),
		testcontainers.WithHostConfigModifier(func(host *container.HostConfig) {
			host.NetworkMode = "host"
			host.Binds = append(host.Binds, os.TempDir()+":"+os.TempDir())
		}),
		testcontainers.WithWaitStrategyAndDeadline(stacktest.Patience,
			wait.ForExec([]string{"curl", "--fail", "--silent", s.endpoints.ConnectURL + "/health"}).WithStartupTimeout(stacktest.Patience)),
	)
	s.containers = append(s.containers, worker)
	if err != nil {
		return fmt.Errorf("start Kafka Connect: %w", err)
	}
	return nil
}

// onLoopback publishes a port to this machine alone.
func onLoopback(port nat.Port) testcontainers.CustomizeRequestOption {
	return testcontainers.WithHostConfigModifier(func(host *container.HostConfig) {
		host.PortBindings = nat.PortMap{port: {{HostIP: "127.0.0.1"}}}
	})
}
