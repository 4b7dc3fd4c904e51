package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/devstack"
	"github.com/outbox/outbox/internal/spec"
	"github.com/outbox/outbox/internal/stacktest"
)

const partitions = 4

// database is a PostgreSQL server that everybody reaches through a link, as through a cloud's endpoint.
type database struct {
	name    string
	primary *devstack.Postgres
	link    link
	url     string
	*pgxpool.Pool
}

// system is everything that runs. The pipelines are named after their databases, as are the groups.
type system struct {
	t     *testing.T
	relay spec.Relay
	execs bool
	dir   string // of files and logs
	ctl   string // the binary
	// raises counts the bytes by which faults have raised the size limit.
	raises int
	// inDoubt counts the writers' transactions whose COMMIT got no answer.
	inDoubt atomic.Int64

	source, ledger, report *database
	standby                *devstack.Postgres // of the source
	kafka                  *devstack.Kafka
	kafkaLinks             []link // the consumers' ways to the brokers
	connect                *devstack.Connect
	serves                 []*program
	consumers              []*program // two of each group
	spares                 []*program // one of each group, started only to cause a rebalance
}

// binaries are the product's, perhaps with a planted bug.
type binaries struct{ ctl, consumer string }

func startSystem(t *testing.T, r run, dir string) *system {
	s := &system{t: t, relay: r.relay, execs: r.execs, dir: dir, ctl: r.binaries.ctl}
	s.startJVMs(r)
	s.source, s.ledger, s.report = s.newDatabase("source"), s.newDatabase("ledger"), s.newDatabase("report")
	require.NoError(t, s.attachStandby(t.Context()))

	for db, next := range map[*database]*database{s.source: s.ledger, s.ledger: s.report} {
		require.NoError(t, s.writeFile(db, next))
		require.NoError(t, s.insist(t.Context(), db, "apply", "--yes"))
		require.NoError(t, db.run(t.Context(), notePruned))
		require.NoError(t, next.run(t.Context(), `create table cured (id text primary key); create table effects (
			n bigint generated always as identity primary key, origin uuid, aggregate bigint, version bigint, written_at timestamptz, partition int)`))
	}
	require.NoError(t, s.source.run(t.Context(), sourceTables))

	for i := range 2 {
		s.serves = append(s.serves, s.newProgram(fmt.Sprint("serve", i), s.ctl,
			"serve", "-f", s.file(s.source), "-f", s.file(s.ledger), "--listen", "127.0.0.1:0"))
		s.consumers = append(s.consumers, s.newConsumers(r.binaries.consumer, i)...)
	}
	s.spares = s.newConsumers(r.binaries.consumer, 2)
	for _, p := range append(s.serves[:2:2], s.consumers...) {
		require.NoError(t, p.Start(t.Context()))
	}
	return s
}

func (s *system) startJVMs(r run) {
	t, dir, config := s.t, stacktest.Dir(s.t), stacktest.Config()
	config.Kafka.Brokers, config.Connect.Workers, config.Connect.Properties = cmp.Or(r.brokers, 3), 2, r.worker
	// A heap that has to grow is collected whole many times, after each restart.
	config.Kafka.JVMFlags, config.Connect.JVMFlags = append(config.Kafka.JVMFlags, "-Xms512m"), append(config.Connect.JVMFlags, "-Xms512m")
	java, err := devstack.FindJava(t.Context(), nil)
	require.NoError(t, err)
	s.kafka, err = devstack.NewKafka(t.Context(), java, filepath.Join(dir, "kafka"), config.Kafka)
	require.NoError(t, err)
	t.Cleanup(s.kafka.Close)
	require.NoError(t, s.kafka.Start(t.Context()))
	for i, broker := range s.kafka.Brokers() {
		s.kafkaLinks = append(s.kafkaLinks, newLink(t, broker))
		s.keepLog(fmt.Sprint("broker", i), s.kafka.Nodes[i].LogPath)
	}
	if s.relay != spec.Debezium {
		return
	}
	s.connect, err = devstack.NewConnect(java, filepath.Join(dir, "connect"), s.kafka.Brokers(), config.Connect)
	require.NoError(t, err)
	t.Cleanup(s.connect.Close)
	require.NoError(t, s.connect.Start(t.Context()))
	for i, worker := range s.connect.Nodes {
		s.keepLog(fmt.Sprint("worker", i), worker.LogPath)
	}
}

// keepLog copies a server's log to the run's directory before the server's own is removed.
func (s *system) keepLog(name string, path func() string) {
	s.t.Cleanup(func() {
		log, err := os.ReadFile(path())
		assert.NoError(s.t, cmp.Or(err, os.WriteFile(filepath.Join(s.dir, name+".log"), log, 0o600)))
	})
}

func (s *system) newDatabase(name string) *database {
	db := &database{name: name, primary: stacktest.Postgres(s.t, "max_connections=100", "max_wal_size=256MB")}
	address, err := url.Parse(db.primary.URL())
	require.NoError(s.t, err)
	db.link = newLink(s.t, address.Host)
	address.Host = db.link.Listen
	db.url = address.String()
	db.Pool = stacktest.Pool(s.t, db.url+"&pool_max_conns=12")
	s.keepLog(name, func() string { return db.primary.LogPath() })
	return db
}

// run runs each statement, outside a transaction.
func (db *database) run(ctx context.Context, statements ...string) error {
	for _, sql := range statements {
		if _, err := db.Exec(ctx, sql); err != nil {
			return fmt.Errorf("%s: %w", sql, err)
		}
	}
	return nil
}

// attachStandby gives the source a standby that has every commit before a writer or the connector hears of it.
func (s *system) attachStandby(ctx context.Context) (err error) {
	if s.standby, err = s.source.primary.Standby(ctx, "sync_replication_slots=on", "cluster_name=standby"); err != nil {
		return err
	}
	return persist(ctx, func() error {
		return s.source.run(ctx, "alter system set synchronous_standby_names = 'standby'",
			"alter system set synchronized_standby_slots = 'standby_1'", "select pg_reload_conf()")
	})
}

// failOver makes standby the server that db's link leads to.
func (db *database) failOver(ctx context.Context, standby *devstack.Postgres) error {
	address, err := url.Parse(standby.URL())
	if err != nil {
		return err
	}
	db.primary = standby
	return cmp.Or(standby.Promote(ctx), db.link.leadTo(address.Host))
}

func (s *system) file(db *database) string { return filepath.Join(s.dir, db.name+".yaml") }

func (s *system) writeFile(db, consumer *database) error {
	text := fmt.Sprintf(`name: %[1]s
database: {url: '%[2]s', retention: 5s}
kafka: {brokers: '%[3]s'}
routes: {account: {topic: %[1]s, partitions: %[4]d}}
consumers: {%[5]s: {topics: [%[1]s], database: '%[6]s'}}
relay: %[7]s
max_event_size: %[8]d
`, db.name, db.url, strings.Join(s.kafka.Brokers(), ","), partitions, consumer.name, consumer.url, s.relay, 1_000_000+s.raises)
	if s.connect != nil {
		text += "connect: {url: '" + s.connect.URL() + "'}\n"
	}
	// A process that starts meanwhile must not read half a file.
	return cmp.Or(os.WriteFile(s.file(db)+".new", []byte(text), 0o600), os.Rename(s.file(db)+".new", s.file(db)))
}

func (s *system) newProgram(name string, args ...string) *program {
	p := &program{args: args, stdout: filepath.Join(s.dir, name+".out"), stderr: filepath.Join(s.dir, name+".log")}
	s.t.Cleanup(func() { assert.NoError(s.t, p.Kill()) })
	return p
}

// newConsumers returns a process of each group.
func (s *system) newConsumers(binary string, number int) []*program {
	var proxies []string
	for _, l := range s.kafkaLinks {
		proxies = append(proxies, l.Listen)
	}
	of := func(db, upstream *database) *program {
		return s.newProgram(fmt.Sprint(db.name, "-consumer", number), binary,
			"-brokers", strings.Join(s.kafka.Brokers(), ","), "-proxies", strings.Join(proxies, ","),
			"-database", db.url, "-group", db.name, "-topic", upstream.name, fmt.Sprint("-emit=", db == s.ledger),
			fmt.Sprint("-exec=", db == s.report && s.execs))
	}
	return []*program{of(s.ledger, s.source), of(s.report, s.ledger)}
}

var errFound = errors.New("exit status 3")

// command runs outbox-ctl on db's pipeline, and kills it when ctx ends.
func (s *system) command(ctx context.Context, db *database, args ...string) (stdout []byte, err error) {
	cmd := exec.CommandContext(ctx, s.ctl, append([]string{"-f", s.file(db)}, args...)...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	if stdout, err = cmd.Output(); err == nil {
		return stdout, nil
	}
	if cmd.ProcessState.ExitCode() == 3 {
		err = errFound
	}
	return stdout, fmt.Errorf("outbox-ctl %s on %s: %w\n%s%s", strings.Join(args, " "), db.name, err, stdout, stderr.String())
}

// insist repeats a command until it succeeds, as an operator would while connections are being cut.
func (s *system) insist(ctx context.Context, db *database, args ...string) error {
	return persist(ctx, func() error {
		_, err := s.command(ctx, db, args...)
		if err != nil && args[0] != "status" {
			s.t.Log(err)
		}
		return err
	})
}

// persist repeats try until it succeeds, or for as long as a test waits.
func persist(ctx context.Context, try func() error) error {
	for deadline := time.Now().Add(stacktest.Patience); ; time.Sleep(200 * time.Millisecond) {
		if err := try(); err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
	}
}
