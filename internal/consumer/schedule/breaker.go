package schedule

import "maps"

// Breaker watches one event type for the sign of a bad deploy: failures on many keys, with no success among them.
//
// It goes by the order in which events arrived, not that in which they ran. Bad events are found and retried in
// clusters, however many good ones lie between them.
type Breaker struct {
	// Keys is how many keys must fail. A negative number never opens the breaker.
	Keys int

	open          bool
	newestSuccess uint64
	failed        map[Key]uint64 // since newestSuccess, with the arrival of the newest failure
}

// Open reports whether the type should be paused.
func (b *Breaker) Open() bool { return b.open }

// Failed records an event's first failure.
func (b *Breaker) Failed(key Key, arrival uint64) {
	if b.open || b.Keys < 0 || arrival < b.newestSuccess {
		return
	}
	if b.failed == nil {
		b.failed = map[Key]uint64{}
	}
	b.failed[key] = max(b.failed[key], arrival)
	b.open = len(b.failed) >= b.Keys
}

// Succeeded records a success, which closes an open breaker.
func (b *Breaker) Succeeded(arrival uint64) {
	b.newestSuccess = max(b.newestSuccess, arrival)
	if b.open {
		b.Reset()
	} else if len(b.failed) > 0 {
		maps.DeleteFunc(b.failed, func(_ Key, failure uint64) bool { return failure < arrival })
	}
}

// Reset closes the breaker and forgets the failures.
func (b *Breaker) Reset() { b.open, b.failed = false, nil }
