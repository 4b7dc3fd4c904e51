package devstack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"syscall"
)

// sharedDataRoot holds PostgreSQL's files when root asks for a directory that the
// server's user cannot enter, such as any under /root.
const sharedDataRoot = "/var/lib/outbox-dev"

// An account is the user that runs PostgreSQL, which refuses to run as root.
type account struct {
	name       string
	credential *syscall.Credential // nil for ourselves
}

func postgresAccount() (*account, error) {
	if os.Geteuid() != 0 {
		return &account{}, nil
	}
	for _, name := range []string{"postgres", "nobody"} {
		found, err := user.Lookup(name)
		if err != nil {
			continue
		}
		// On macOS nobody's ids are -2, which the conversion wraps as the kernel does.
		uid, uidErr := strconv.ParseInt(found.Uid, 10, 64)
		gid, gidErr := strconv.ParseInt(found.Gid, 10, 64)
		if err := errors.Join(uidErr, gidErr); err != nil {
			return nil, fmt.Errorf("read the ids of user %s: %w", name, err)
		}
		return &account{name: name, credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}, nil
	}
	return nil, errors.New("PostgreSQL refuses to run as root, and there is no user postgres or nobody: create one, or run as another user")
}

// adopt makes cmd run as the account.
func (a *account) adopt(cmd *exec.Cmd) *exec.Cmd {
	cmd.Dir = "/"
	// Nothing is inherited: a stray PGPORT or PGSERVICE would redirect the tools,
	// and on macOS the server refuses to start without a locale.
	cmd.Env = []string{"LC_ALL=C", "PATH=" + os.Getenv("PATH")}
	if libraries, ok := os.LookupEnv("LD_LIBRARY_PATH"); ok {
		cmd.Env = append(cmd.Env, "LD_LIBRARY_PATH="+libraries)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: a.credential}
	return cmd
}

// reaches reports whether the account can enter the directory, or run the file, at path.
func (a *account) reaches(ctx context.Context, path string) bool {
	return a.credential == nil || a.adopt(exec.CommandContext(ctx, "/bin/sh", "-c", `test -x "$1"`, "sh", path)).Run() == nil
}

func (a *account) own(path string) error {
	if a.credential == nil {
		return nil
	}
	return os.Lchown(path, int(a.credential.Uid), int(a.credential.Gid))
}

// writeFile writes a file for the account inside a directory that the account
// controls, and follows no link that it may have put there.
func (a *account) writeFile(path, content string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	return errors.Join(err, file.Close(), a.own(path))
}

// home returns a directory that the account owns and can reach: dir itself, or one
// under sharedDataRoot to which dir is made a link.
func (a *account) home(ctx context.Context, dir string) (string, error) {
	if target, err := os.Readlink(dir); err == nil {
		return target, nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	if err := a.own(dir); err != nil || a.reaches(ctx, dir) {
		return dir, err
	}
	if err := os.Remove(dir); err != nil {
		return "", fmt.Errorf("user %s can no longer reach PostgreSQL's data: open the directories above it, or clear it with --reset: %w", a.name, err)
	}
	if err := os.MkdirAll(sharedDataRoot, 0o700); err != nil {
		return "", err
	}
	if err := os.Chmod(sharedDataRoot, 0o711); err != nil { // whatever the umask
		return "", err
	}
	target, err := os.MkdirTemp(sharedDataRoot, "postgres-")
	if err != nil {
		return "", err
	}
	return target, errors.Join(a.own(target), os.Symlink(target, dir))
}
