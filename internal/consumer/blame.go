package consumer

import (
	"cmp"
	"math/rand/v2"
	"time"

	"github.com/outbox/outbox/internal/consumer/schedule"
)

// breaker pauses the events of one handler.
type breaker struct {
	schedule.Breaker
	name      string // the type of its items in the queue
	lastErr   error
	probes    int
	nextProbe time.Time
}

// blame decides what a rolled-back batch means for its events. Only an event that failed alone is ever charged. It returns
// what there is to log and count, to be called without the lock.
func (s *session) blame(b *batch, f *fault) (note func()) {
	now := time.Now()
	switch f.kind {
	case duplicated:
		s.sinceDuplicate = 0
		return nil
	case interrupted, fenced, strayed:
		return nil
	case outage:
		for _, it := range b.items {
			it.Value.blockedSince = cmp.Or(it.Value.blockedSince, now)
		}
		// Once handlers have run, the cause may be the batch: one of a thousand advisory locks exhausts the server's shared
		// memory, or one event always loses the connection. So it is split too, and nothing is charged.
		if b.steps == nil {
			return nil
		}
	case failed, permanent, undecodable, unavailable, contended:
	}

	if len(b.items) > 1 {
		if f.kind == contended {
			s.pace.Contended(len(b.items), b.begun, now)
		} else {
			s.pace.Failed(len(b.items))
		}
		split(b.items, f.culprit)
		return func() { s.config.Logger.Debug("splitting a batch", "events", len(b.items), "error", f.err) }
	}

	it := b.items[0]
	ev := &it.Value
	it.Limit, ev.blockedSince = 1, cmp.Or(ev.blockedSince, now)
	if s.trips(it, f, now) {
		return nil
	}
	delay := s.config.Retry.charge(ev, f)
	if ev.verdict != nil {
		it.Limit, it.Type, it.Exclusive = 0, "", false
		return nil
	}
	s.rest(it, delay)
	attrs := append(ev.logAttrs(), "attempts", ev.attempts, "delay", delay, "error", f.err)
	// A long wait is logged less and less often.
	quiet := f.kind == contended && ev.waits < 4 || f.kind != failed && ev.waits&(ev.waits-1) != 0
	return func() {
		s.telemetry.retried(f.kind)
		if !quiet {
			s.config.Logger.Warn("event will be retried", attrs...)
		}
	}
}

// split makes the culprit run alone, or else halves the batches that the items may be in.
func split(items []*item, culprit *Event) {
	for _, it := range items {
		if culprit == nil {
			it.Limit = len(items) / 2
		} else if &it.Value == culprit {
			it.Limit = 1
		}
	}
}

// charge records the failure of an event that ran alone. It gives the event its verdict, or returns when to try again.
func (r Retry) charge(ev *Event, f *fault) time.Duration {
	if !f.kind.chargeable() {
		delay := doubled(100*time.Millisecond, 5*time.Second, ev.waits)
		if f.kind == contended {
			delay = doubled(10*time.Millisecond, time.Second, ev.waits)
		}
		ev.waits++
		ev.waitingFor = f.err
		return delay/2 + rand.N(delay/2) // so that those who failed together do not return together
	}
	ev.attempts++
	ev.waitingFor = nil
	why := reasonFailed
	switch {
	case f.kind == permanent:
		why = reasonPermanent
	case f.kind == undecodable:
		why = reasonUndecodable
	case ev.attempts < r.Attempts:
		return doubled(r.FirstDelay, r.MaxDelay, ev.attempts-1)
	}
	ev.verdict = newVerdict(why, f.err.Error(), f.stack)
	return 0
}

func (s *session) rest(it *item, delay time.Duration) {
	it.Resting, it.Value.lent = true, true
	time.AfterFunc(delay, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.queue.Wake(it)
		s.runnable.Signal()
	})
}

// trips tells the event's breaker of its failure, and reports whether that is open. The failure is then not the event's.
func (s *session) trips(it *item, f *fault, now time.Time) bool {
	br := s.breakers[it.Type]
	if br == nil || !f.kind.chargeable() {
		return false
	}
	wasOpen := br.Open()
	if it.Value.attempts == 0 {
		br.Failed(it.Key, it.Arrival())
	}
	if br.lastErr = f.err; br.Open() && !wasOpen {
		s.queue.Pause(it.Type)
		br.probes, br.nextProbe = 0, now
	}
	return br.Open()
}

func (s *session) succeeded(it *item) {
	for _, br := range [...]*breaker{s.breakers[it.Value.handler.Type], it.Value.partition.unreadable} {
		wasOpen := br.Open()
		if br.Succeeded(it.Arrival()); wasOpen {
			s.queue.Resume(br.name)
		}
	}
}

// probe lets an event of each paused type run, when its time has come.
func (s *session) probe(now time.Time) {
	for eventType, br := range s.breakers {
		if !br.Open() || now.Before(br.nextProbe) {
			continue
		}
		br.nextProbe = now.Add(doubled(200*time.Millisecond, 2*time.Second, br.probes))
		br.probes++
		if !s.queue.Probe(eventType) {
			br.Reset() // its events have left with their partitions
			s.queue.Resume(eventType)
		}
	}
}
