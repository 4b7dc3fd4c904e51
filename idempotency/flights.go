package idempotency

import (
	"context"
	"sync"
)

// flights lets the concurrent requests of one key share one look at the database, so that a retry storm takes a
// single connection of each instance. Correctness never rests on it: the database decides who holds a key.
type flights struct{ byKey sync.Map }

// flight is the request that went to the database for a key.
type flight struct {
	decided chan struct{}
	found   finding
}

// join returns the key's flight. The first to join must decide it, and then leave.
func (fs *flights) join(id keyID) (f *flight, first bool) {
	shared, joined := fs.byKey.LoadOrStore(id, &flight{decided: make(chan struct{})})
	return shared.(*flight), !joined //nolint:forcetypeassert // Only this method stores.
}

func (fs *flights) leave(id keyID) { fs.byKey.Delete(id) }

func (f *flight) decide(found finding) {
	f.found = found
	close(f.decided)
}

// await waits for the look-up, never for the handler.
func (f *flight) await(ctx context.Context) finding {
	select {
	case <-f.decided:
		return f.found
	case <-ctx.Done():
		return finding{err: errInFlight}
	}
}
