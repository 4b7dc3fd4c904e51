package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
)

// longStall is how long nothing may arrive before status must say so.
const longStall = 45 * time.Second

// lagSample is the age of the newest effect at the end of the chain.
type lagSample struct{ at, lag time.Duration }

// watch samples the lag until ctx ends, and asks status during each long stall.
func (s *system) watch(ctx context.Context) (samples []lagSample) {
	started := time.Now()
	newest, moved := started, started
	for ; ctx.Err() == nil; sleep(ctx, 500*time.Millisecond) {
		look, cancel := context.WithTimeout(ctx, time.Second)
		var written time.Time
		err := s.report.QueryRow(look, "select max(written_at) from (select written_at from effects order by n desc limit 100) last").Scan(&written)
		if cancel(); err == nil && !written.Equal(newest) {
			newest, moved = written, time.Now()
		}
		samples = append(samples, lagSample{time.Since(started), time.Since(newest)})

		if time.Since(moved) > longStall {
			s.checkStallIsNamed(ctx, newest)
			moved = time.Now()
		}
	}
	return samples
}

func (s *system) checkStallIsNamed(ctx context.Context, newest time.Time) {
	failing := slices.Concat(s.failingChecks(ctx, s.source), s.failingChecks(ctx, s.ledger))
	s.t.Logf("a long stall, and status fails %q", failing)
	if len(failing) == 0 && s.flowsSince(ctx, newest) != nil && ctx.Err() == nil {
		s.t.Errorf("nothing has arrived for %s, and status is healthy", longStall)
	}
}

// awaitFailure waits until the source's status fails a check.
func (s *system) awaitFailure(ctx context.Context, name string, flags ...string) error {
	return persist(ctx, func() error {
		failing := s.failingChecks(ctx, s.source, flags...)
		return unless(slices.Contains(failing, name), "status did not notice the fault: it fails %q, and not %s", failing, name)
	})
}

// failingChecks leaves out retention, which any delay fails with a retention of seconds.
func (s *system) failingChecks(ctx context.Context, db *database, flags ...string) (names []string) {
	var report struct {
		Checks []struct{ Name, Severity string }
	}
	output, err := s.command(ctx, db, append([]string{"status", "-o", "json"}, flags...)...)
	if !errors.Is(err, errFound) || !assert.NoError(s.t, json.Unmarshal(output, &report)) {
		return nil
	}
	for _, c := range report.Checks {
		if c.Severity == "failure" && c.Name != "retention" {
			names = append(names, c.Name)
		}
	}
	return names
}

// flowsSince returns nil once an event that was written after t has had its last effect, in every partition.
func (s *system) flowsSince(ctx context.Context, t time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var flowing int
	err := s.report.QueryRow(ctx, `select count(distinct partition) from (select * from effects order by n desc limit 10000) last
		where written_at > $1`, t).Scan(&flowing)
	return errors.Join(err, unless(flowing == partitions, "%d of %d partitions flow", flowing, partitions))
}
