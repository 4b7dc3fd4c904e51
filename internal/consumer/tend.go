package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/outbox/outbox/internal/consumer/schedule"
)

const (
	// detachAfter is how long an event may keep its fetch in memory.
	detachAfter = 500 * time.Millisecond
	// A key is spilled when it has a sixteenth of a full queue, and its first event has been there for 25 BatchTimes.
	spillShare, spillBatchTimes = 16, 25
	// patience is how long an event may wait for a lock, or for something unavailable, before that is ill health.
	patience = time.Minute
)

// tend looks after the events that wait in the queue, and returns what keeps them from running.
func (s *session) tend(context.Context) error {
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.runnable.Signal()
	s.probe(now)
	if s.full() {
		s.spill(now)
	}

	if len(s.batches) == 0 && s.queue.Bytes(schedule.Stored)+s.queue.Bytes(schedule.Fetched) == 0 {
		s.problems.forget(problemDatabase) // no batch is left to find that it is over
	}

	var blocked *Event
	for it := range s.queue.All() {
		ev := &it.Value
		if !ev.ownsMemory && !it.Taken() && now.Sub(ev.admittedAt) > detachAfter {
			ev.detach(s.config.Format)
		}
		if !ev.blockedSince.IsZero() && (blocked == nil || ev.blockedSince.Before(blocked.blockedSince)) {
			blocked = ev
		}
	}
	s.census.blockedInMemory = time.Time{}
	if blocked != nil {
		s.census.blockedInMemory = blocked.blockedSince
	}

	var problems []error
	if paused := s.pauses(); paused != "" {
		problems = append(problems, errors.New(paused))
	}
	for _, br := range s.breakers {
		if br.Open() {
			problems = append(problems, fmt.Errorf("the last failure: %w", br.lastErr))
		}
	}
	if blocked != nil && blocked.waitingFor != nil && now.Sub(blocked.blockedSince) > patience {
		problems = append(problems, fmt.Errorf("event %s has waited since %s: %w", blocked.ID, blocked.blockedSince.Format(time.RFC3339), blocked.waitingFor))
	}
	return errors.Join(problems...)
}

// spill has a slow or waiting key's events parked as held, when they crowd other keys out of memory. replay brings them back
// in order, within a budget of its own.
func (s *session) spill(now time.Time) {
	for crowd := range s.queue.Crowds(s.config.BufferBytes / spillShare) {
		if now.Sub(crowd[0].Value.admittedAt) < spillBatchTimes*s.config.BatchTime || crowd[0].Type != "" && s.breakers[crowd[0].Type].Open() {
			continue
		}
		for _, it := range crowd {
			if !it.Taken() {
				it.Value.spilled, it.Type, it.Limit, it.Exclusive = true, "", 0, false
				s.queue.Wake(it)
			}
		}
	}
}

func (s *session) heldTooMany() bool { return s.census.held > s.config.MaxHeld }

// pauses says what the session has paused, in words that hold nothing of an event.
func (s *session) pauses() string {
	var pauses []string
	for _, eventType := range slices.Sorted(maps.Keys(s.breakers)) {
		if s.breakers[eventType].Open() {
			pauses = append(pauses, fmt.Sprintf("the type %q is paused: it failed on %d keys and succeeded on none, as after a bad deploy; "+
				"the consumer's log has the error, and it resumes when a probe succeeds", eventType, s.config.PauseAfterKeys))
		}
	}
	// With no dead letter, what is held was spilled, and the pause is only back pressure.
	if s.heldTooMany() && s.census.dead > 0 {
		pauses = append(pauses, fmt.Sprintf("paused: more than %d events are held; replay or discard what holds them: outbox-ctl dlt list --group %s",
			s.config.MaxHeld, s.config.Group))
	}
	return strings.Join(pauses, "\n")
}
