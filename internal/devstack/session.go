package devstack

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Endpoints are a running stack's addresses.
type Endpoints struct {
	DatabaseURL  string `json:"database_url"`
	KafkaBrokers string `json:"kafka_brokers"` // with commas between them
	ConnectURL   string `json:"connect_url"`
}

// Env returns the endpoints as NAME=value pairs whose names start with prefix.
func (e Endpoints) Env(prefix string) []string {
	return []string{prefix + "DATABASE_URL=" + e.DatabaseURL, prefix + "KAFKA_BROKERS=" + e.KafkaBrokers, prefix + "CONNECT_URL=" + e.ConnectURL}
}

// Endpoints returns the stack's addresses.
func (s *Stack) Endpoints() Endpoints {
	return Endpoints{DatabaseURL: s.Postgres.URL(), KafkaBrokers: strings.Join(s.Kafka.Brokers(), ","), ConnectURL: s.Connect.URL()}
}

// state is what a directory remembers from one session to the next. The ports
// matter because a stored connector config names PostgreSQL's.
type state struct {
	Password     string    `json:"password"`
	PostgresPort int       `json:"postgres_port"`
	KafkaPort    int       `json:"kafka_port"`
	ConnectPort  int       `json:"connect_port"`
	Endpoints    Endpoints `json:"endpoints"`
}

const stateFile = "stack.json"

// walCap keeps a forgotten slot from filling the disk.
const walCap = "max_slot_wal_keep_size=10GB"

// SessionOptions are the choices of outbox-ctl dev.
type SessionOptions struct {
	Dir         string
	PostgresBin string // as PostgresConfig.Bin
	Reset       bool   // clear the data first
	Progress    func(string)
}

// A Session uses the stack that lives in a directory. The first session there is the
// host, and runs the servers. Those that open while it runs are its guests.
type Session struct {
	Endpoints Endpoints

	options SessionOptions
	locks   *dirLocks
	stack   *Stack // nil for a guest
}

// OpenSession starts the directory's stack, or joins it if it is running.
func OpenSession(ctx context.Context, options SessionOptions) (*Session, error) {
	s := &Session{options: options}
	var err error
	if s.locks, err = newDirLocks(options.Dir); err != nil {
		return nil, err
	}
	hosting, err := s.locks.enter(ctx, options.Progress)
	switch {
	case err != nil:
	case hosting:
		err = s.host(ctx)
	default:
		err = s.join()
	}
	if err != nil {
		s.locks.release()
		return nil, err
	}
	return s, nil
}

// Hosting reports whether this session runs the servers.
func (s *Session) Hosting() bool { return s.stack != nil }

func (s *Session) join() error {
	if s.options.Reset {
		return fmt.Errorf("cannot reset %s while another outbox-ctl dev runs it: stop that one first", s.options.Dir)
	}
	s.options.Progress("using the stack that already runs in " + s.options.Dir)
	remembered, err := s.load()
	s.Endpoints = remembered.Endpoints
	return err
}

func (s *Session) host(ctx context.Context) error {
	if s.options.Reset {
		if err := s.clear(); err != nil {
			return fmt.Errorf("reset: %w", err)
		}
	}
	before, err := s.load()
	if errors.Is(err, fs.ErrNotExist) {
		before = state{Password: rand.Text()}
		err = errors.Join(s.save(before), os.WriteFile(s.path(".gitignore"), []byte("*\n"), 0o600))
	}
	if err != nil {
		return err
	}

	stack, err := Start(ctx, s.options.Dir, Config{
		Postgres: PostgresConfig{Bin: s.options.PostgresBin, Port: before.PostgresPort, Password: before.Password, Settings: []string{walCap}},
		Kafka:    KafkaConfig{Port: before.KafkaPort},
		Connect:  ConnectConfig{Port: before.ConnectPort},
		Progress: s.options.Progress,
	})
	if err != nil {
		return err
	}
	now := state{
		Password:     before.Password,
		PostgresPort: stack.Postgres.ports[0].number,
		KafkaPort:    stack.Kafka.listeners[clientListener][0].number,
		ConnectPort:  stack.Connect.Nodes[0].ports[0].number,
		Endpoints:    stack.Endpoints(),
	}
	if before.PostgresPort != 0 && before.PostgresPort != now.PostgresPort {
		s.options.Progress(fmt.Sprintf("port %d is taken, so PostgreSQL has moved to %d: run outbox-ctl apply to tell your connectors", before.PostgresPort, now.PostgresPort))
	}
	if err := errors.Join(s.save(now), s.locks.admitGuests()); err != nil {
		stack.Close()
		return err
	}
	s.stack, s.Endpoints = stack, now.Endpoints
	return nil
}

// Watch returns an error as soon as the stack is no longer whole, and nil when ctx ends.
func (s *Session) Watch(ctx context.Context) error {
	if s.Hosting() {
		return s.stack.Watch(ctx)
	}
	if err := s.locks.awaitNoHost(ctx); ctx.Err() == nil {
		return errors.Join(fmt.Errorf("the outbox-ctl dev that ran the stack in %s has ended", s.options.Dir), err)
	}
	return nil
}

// AwaitGuests keeps a host's servers running until its guests have left, or ctx ends.
func (s *Session) AwaitGuests(ctx context.Context) {
	if s.Hosting() {
		s.locks.awaitNoGuests(ctx, s.options.Progress)
	}
}

// Close ends the session. A host shuts its servers down cleanly.
func (s *Session) Close() error {
	defer s.locks.release()
	if !s.Hosting() {
		return nil
	}
	s.options.Progress("stopping the servers")
	s.locks.refuseGuests()
	defer s.stack.Close()
	return s.stack.Stop()
}

// clear removes what the stack wrote, and nothing else. The state goes last, so
// that an interrupted reset leaves no database without its password.
func (s *Session) clear() error {
	if err := Remove(s.options.Dir); err != nil {
		return err
	}
	return os.RemoveAll(s.path(stateFile))
}

func (s *Session) load() (state, error) {
	var remembered state
	text, err := os.ReadFile(s.path(stateFile))
	if err != nil {
		return remembered, err
	}
	if err := json.Unmarshal(text, &remembered); err != nil {
		return remembered, fmt.Errorf("%s is damaged (%w): clear the stack with --reset", s.path(stateFile), err)
	}
	return remembered, nil
}

func (s *Session) save(remembered state) error {
	text, err := json.MarshalIndent(remembered, "", "  ")
	if err != nil {
		return err
	}
	partial := s.path(stateFile + ".partial")
	if err := os.WriteFile(partial, text, 0o600); err != nil {
		return err
	}
	return os.Rename(partial, s.path(stateFile))
}

func (s *Session) path(name string) string { return filepath.Join(s.options.Dir, name) }
