package devstack

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"
)

// PgBouncer pools one login's connections by transaction.
type PgBouncer struct {
	Server
	address *url.URL
}

// NewPgBouncer prepares a pooler, with its files in dir, for the server and login in databaseURL.
// It does not start it.
func NewPgBouncer(dir, databaseURL string) (*PgBouncer, error) {
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		if program = "/usr/sbin/pgbouncer"; !exists(program) { // on root's PATH only
			return nil, errors.New("PgBouncer is missing: install the package pgbouncer")
		}
	}
	owner, err := postgresAccount()
	if err != nil {
		return nil, err
	}
	address, err := url.Parse(databaseURL)
	if err != nil {
		return nil, errors.New("PgBouncer needs its database as a URL")
	}
	b := &PgBouncer{address: address}
	port, err := b.reservePort(0)
	if err != nil {
		return nil, err
	}

	settingsFile, usersFile := filepath.Join(dir, "pgbouncer.ini"), filepath.Join(dir, "users.txt")
	password, _ := address.User.Password()
	users := fmt.Sprintf("%q %q\n", address.User.Username(), password)
	// Round robin gives a client's next transaction another server connection, so reliance on a session shows.
	settings := fmt.Sprintf(`[databases]
* = host=%s port=%s
[pgbouncer]
listen_addr = %s
listen_port = %d
unix_socket_dir =
auth_type = scram-sha-256
auth_file = %s
pool_mode = transaction
min_pool_size = 3
server_round_robin = 1
`, address.Hostname(), address.Port(), loopback, port.number, usersFile)
	address.Host = port.Addr()

	b.name, b.logPath = "PgBouncer", filepath.Join(dir, "pgbouncer.log")
	b.stop, b.abort = syscall.SIGINT, syscall.SIGKILL
	b.command = func() (*exec.Cmd, error) {
		return owner.adopt(exec.Command(program, settingsFile)), errors.Join(owner.writeFile(settingsFile, settings), owner.writeFile(usersFile, users))
	}
	b.ready = func(ctx context.Context) error {
		conn, err := pgconn.Connect(ctx, b.URL())
		if err != nil {
			return err
		}
		return conn.Close(ctx)
	}
	return b, nil
}

// URL returns the database's URL through the pooler.
func (b *PgBouncer) URL() string { return b.address.String() }
