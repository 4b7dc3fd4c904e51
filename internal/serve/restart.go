package serve

import (
	"time"

	"github.com/cenkalti/backoff/v5"
)

// stableAfter is how long a connector must go without failing for its next failure to count as a new one.
const stableAfter = 5 * time.Minute

// restartPolicy restarts a failed connector at once, and then ever more rarely while it keeps failing.
type restartPolicy struct {
	pauses           backoff.BackOff
	failedAt, nextAt time.Time
}

func newRestartPolicy() restartPolicy {
	return restartPolicy{pauses: &backoff.ExponentialBackOff{
		InitialInterval: 5 * time.Second, Multiplier: 2, MaxInterval: 5 * time.Minute, RandomizationFactor: 0.1,
	}}
}

// due reports whether to restart now, and if so takes it as done.
func (p *restartPolicy) due(now time.Time, failed bool) bool {
	if !failed {
		return false
	}
	if now.Sub(p.failedAt) > stableAfter {
		p.pauses.Reset()
		p.nextAt = now
	}
	if p.failedAt = now; now.Before(p.nextAt) {
		return false
	}
	p.nextAt = now.Add(p.pauses.NextBackOff())
	return true
}
