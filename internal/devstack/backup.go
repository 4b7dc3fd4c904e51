package devstack

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
)

// A Backup is a base backup, kept in its server's directory.
type Backup struct {
	dir string
}

// Backup takes a base backup of the running server.
func (p *Postgres) Backup(ctx context.Context) (Backup, error) {
	backup := Backup{dir: filepath.Join(p.dir, "backup-"+rand.Text())}
	return backup, p.baseBackup(ctx, backup.dir)
}

// Restore takes the server back to a backup and starts it on the same port. Later
// commits and all replication slots are gone. A backup can be restored many times.
func (p *Postgres) Restore(ctx context.Context, backup Backup) error {
	p.halt()
	if err := os.RemoveAll(p.DataDir()); err != nil {
		return err
	}
	if err := run(ctx, "copying the backup", p.owner.adopt(exec.Command("cp", "-Rp", backup.dir, p.DataDir()))); err != nil {
		return err
	}
	return p.Start(ctx)
}

// Standby starts an asynchronous standby on a port of its own, with the server's
// settings plus the given ones. The nth streams through the physical slot standby_n,
// so sync_replication_slots=on is all that it needs to carry failover slots.
func (p *Postgres) Standby(ctx context.Context, settings ...string) (*Postgres, error) {
	slot := "standby_" + strconv.Itoa(len(p.standbys)+1)
	standby := &Postgres{
		installation: p.installation, owner: p.owner, password: p.password,
		settings: slices.Concat(p.settings, []string{"hot_standby_feedback=on"}, settings),
	}
	var err error
	if standby.dir, err = p.owner.home(ctx, filepath.Join(p.dir, slot)); err != nil {
		return nil, err
	}
	if err := p.baseBackup(ctx, standby.DataDir(), "--write-recovery-conf", "--create-slot", "--slot", slot); err != nil {
		return nil, err
	}
	if err := standby.prepare(p.name+" "+slot, 0); err != nil {
		return nil, err
	}
	p.standbys = append(p.standbys, standby)
	return standby, standby.Start(ctx)
}

// Promote turns a standby into a primary, and waits until it takes writes.
func (p *Postgres) Promote(ctx context.Context) error {
	timeout := fmt.Sprintf("--timeout=%.0f", startTimeout.Seconds())
	return run(ctx, "pg_ctl promote", p.tool("pg_ctl", "promote", "--pgdata", p.DataDir(), "--wait", timeout))
}

func (p *Postgres) baseBackup(ctx context.Context, target string, args ...string) error {
	source := fmt.Sprintf("host=%s port=%d user=%s dbname=postgres", loopback, p.ports[0].number, superuser)
	cmd := p.tool("pg_basebackup", append(args, "--dbname", source, "--pgdata", target, "--checkpoint=fast", "--no-sync", "--no-manifest")...)
	cmd.Env = append(cmd.Env, "PGPASSWORD="+p.password)
	return run(ctx, "pg_basebackup", cmd)
}
