package devstack

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/outbox/outbox/internal/sqlstate"
)

const superuser = "postgres"

// capacity is what pipelines need of a server. The Compose stack has the same.
var capacity = []string{"wal_level=logical", "max_replication_slots=20", "max_wal_senders=20", "max_connections=200"}

// PostgresConfig describes a PostgreSQL server.
type PostgresConfig struct {
	// Bin is the directory of the binaries. Empty means OUTBOX_PG_BIN, or else the newest installed.
	Bin string
	// Port is the port that the server prefers. Zero means any.
	Port int
	// Password is the superuser's. Empty means a random one.
	Password string
	// Settings are name=value pairs, with the values unquoted. ALTER SYSTEM overrides them.
	Settings []string
}

// Postgres is a server with wal_level=logical, where every login needs a password.
type Postgres struct {
	Server
	installation installation
	owner        *account
	dir          string
	password     string
	settings     []string
	standbys     []*Postgres
}

// NewPostgres prepares a server that keeps its data in dir/postgres. It does not start it.
func NewPostgres(ctx context.Context, dir string, config PostgresConfig) (*Postgres, error) {
	owner, err := postgresAccount()
	if err != nil {
		return nil, err
	}
	if dir, err = filepath.Abs(filepath.Join(dir, postgresDir)); err != nil {
		return nil, err
	}
	version, _ := os.ReadFile(filepath.Join(dir, "data", "PG_VERSION")) // absent before the first start
	dataMajor, _ := strconv.Atoi(strings.TrimSpace(string(version)))
	installed, err := findPostgres(ctx, owner, config.Bin, dataMajor)
	if err != nil {
		return nil, err
	}
	p := &Postgres{installation: installed, owner: owner, password: cmp.Or(config.Password, rand.Text()), settings: slices.Clone(config.Settings)}
	if p.dir, err = owner.home(ctx, dir); err != nil {
		return nil, err
	}
	if dataMajor == 0 {
		if err := p.initdb(ctx); err != nil {
			return nil, err
		}
	}
	if err := p.prepare("PostgreSQL", config.Port); err != nil {
		return nil, err
	}
	return p, nil
}

// URL returns the superuser's URL for the database postgres.
func (p *Postgres) URL() string {
	address := url.URL{
		Scheme: "postgres", User: url.UserPassword(superuser, p.password), Host: p.ports[0].Addr(),
		Path: "/postgres", RawQuery: "sslmode=disable",
	}
	return address.String()
}

// Bin returns the directory of the server's binaries, which also holds psql and pg_dump.
func (p *Postgres) Bin() string { return p.installation.bin }

// DataDir returns the directory that holds pg_hba.conf and the data.
func (p *Postgres) DataDir() string { return filepath.Join(p.dir, "data") }

// Set adds name=value settings, which take effect at the next start.
func (p *Postgres) Set(settings ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.settings = append(p.settings, settings...)
}

// Close ends the server and its standbys at once. Their files stay.
func (p *Postgres) Close() {
	for _, standby := range p.standbys {
		standby.Close()
	}
	p.Server.Close()
}

// initdb works under another name, so that an interrupted run leaves nothing that looks like data.
func (p *Postgres) initdb(ctx context.Context) error {
	partial, passwordFile := p.DataDir()+".partial", filepath.Join(p.dir, "password")
	if err := os.RemoveAll(partial); err != nil {
		return err
	}
	if err := p.owner.writeFile(passwordFile, p.password); err != nil {
		return err
	}
	defer os.Remove(passwordFile)
	err := run(ctx, "initdb", p.tool("initdb", "--pgdata", partial, "--username", superuser, "--pwfile", passwordFile,
		"--auth", "scram-sha-256", "--encoding", "UTF8", "--locale", "C", "--no-sync"))
	if err != nil {
		return err
	}
	return os.Rename(partial, p.DataDir())
}

func (p *Postgres) prepare(name string, preferredPort int) error {
	p.name, p.logPath = name, filepath.Join(p.dir, "server.log")
	p.stop, p.abort = syscall.SIGINT, syscall.SIGQUIT // fast and immediate shutdown
	p.command = func() (*exec.Cmd, error) {
		return p.tool("postgres", "-D", p.DataDir()), p.owner.writeFile(filepath.Join(p.DataDir(), "postgresql.conf"), p.conf())
	}
	p.ready = p.login
	_, err := p.reservePort(preferredPort)
	return err
}

func (p *Postgres) conf() string {
	defaults := []string{
		"listen_addresses=" + loopback,
		"port=" + strconv.Itoa(p.ports[0].number),
		"unix_socket_directories=", // the usual places may be closed to us, and ours may be too long a path
		"timezone=UTC",
		"log_timezone=UTC",
	}
	quote := strings.NewReplacer(`'`, `''`, `\`, `\\`, "\n", `\n`)
	var conf strings.Builder
	conf.WriteString("# Rewritten at every start. Use ALTER SYSTEM for settings of your own.\n")
	for _, setting := range slices.Concat(defaults, capacity, p.settings) {
		name, value, _ := strings.Cut(setting, "=")
		fmt.Fprintf(&conf, "%s = '%s'\n", strings.TrimSpace(name), quote.Replace(strings.TrimSpace(value)))
	}
	return conf.String()
}

func (p *Postgres) tool(name string, args ...string) *exec.Cmd {
	return p.owner.adopt(exec.Command(filepath.Join(p.Bin(), name), args...))
}

var errWrongPassword = errors.New("the password of PostgreSQL's user postgres is no longer the one that the stack gave it: clear the data with --reset")

func (p *Postgres) login(ctx context.Context) error {
	conn, err := pgconn.Connect(ctx, p.URL())
	if sqlstate.Of(err) == sqlstate.InvalidPassword {
		return errWrongPassword
	}
	if err != nil {
		return err
	}
	return conn.Close(ctx)
}
