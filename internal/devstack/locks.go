package devstack

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

// dirLocks decide which of the sessions in a directory is the host. The kernel
// releases them however a session ends, so none is ever stale.
type dirLocks struct {
	// host is held by the host for as long as it lives.
	host *flock.Flock
	// door is held by the host while it starts or stops the servers, and shared by guests.
	door *flock.Flock
}

// newDirLocks makes the directory, and refuses one that holds somebody else's files.
func newDirLocks(dir string) (*dirLocks, error) {
	locks := &dirLocks{host: flock.New(filepath.Join(dir, "host.lock")), door: flock.New(filepath.Join(dir, "door.lock"))}
	if err := os.MkdirAll(dir, 0o711); err != nil { // PostgreSQL's user may have to pass through
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	if len(entries) > 0 && !exists(locks.door.Path()) { // the first file that a session makes
		return nil, fmt.Errorf("%s holds other files: give --dir a new or empty directory", dir)
	}
	return locks, nil
}

// enter waits until we are the host, with the door shut, or a running host's guest.
func (l *dirLocks) enter(ctx context.Context, progress func(string)) (hosting bool, err error) {
	announce := sync.OnceFunc(func() { progress("waiting for another outbox-ctl dev to start or stop the stack") })
	for {
		if hosting, err := l.behindDoor(l.door.TryLock, l.host.TryLock); hosting || err != nil {
			return hosting, err
		}
		if joined, err := l.behindDoor(l.door.TryRLock, l.hostLives); joined || err != nil {
			return false, err
		}
		select {
		case <-ctx.Done():
			return false, context.Cause(ctx)
		case <-time.After(lockRetry):
			announce()
		}
	}
}

// behindDoor takes the door, and keeps it only if the condition then holds.
func (l *dirLocks) behindDoor(take, condition func() (bool, error)) (bool, error) {
	if taken, err := take(); !taken {
		return false, err
	}
	if holds, err := condition(); holds || err != nil {
		return holds, err
	}
	return false, l.door.Unlock()
}

func (l *dirLocks) hostLives() (bool, error) {
	if free, err := l.host.TryRLock(); !free {
		return err == nil, err
	}
	return false, l.host.Unlock()
}

func (l *dirLocks) awaitNoHost(ctx context.Context) error {
	if _, err := l.host.TryRLockContext(ctx, lockRetry); err != nil {
		return err
	}
	return l.host.Unlock()
}

func (l *dirLocks) admitGuests() error { return l.door.Unlock() }

// refuseGuests shuts the door, unless guests are inside, and reports whether it did.
func (l *dirLocks) refuseGuests() bool {
	shut, _ := l.door.TryLock() // a door that cannot be locked must not keep us from stopping
	return shut
}

func (l *dirLocks) awaitNoGuests(ctx context.Context, progress func(string)) {
	if ctx.Err() == nil && !l.refuseGuests() {
		progress("waiting for the other outbox-ctl dev commands that use this stack")
		_, _ = l.door.TryLockContext(ctx, lockRetry) // the servers stop either way
	}
}

// release frees the door last, so that nobody joins a host that is leaving.
func (l *dirLocks) release() {
	_ = l.host.Close()
	_ = l.door.Close()
}
