package consumer

import (
	"context"
	"slices"
	"time"

	"github.com/outbox/outbox/internal/consumer/schedule"
)

// A lost gamble on a plain INSERT costs a transaction and a line in the server's log, and a small batch has little to win.
const plainClaimAfter, plainClaimSize = 5000, 32

// runLane runs batches, one at a time, until the session ends. Lanes count from 1.
func (s *session) runLane(lane int) {
	for serial, outages := int64(1), 0; ; serial++ {
		// Only release cancels a batch, so that a shutdown lets it finish.
		ctx, cancel := context.WithCancel(context.WithoutCancel(s.ctx))
		b := &batch{Engine: s.Engine, lane: lane, serial: serial, cancel: cancel}
		if !s.take(b) {
			cancel()
			return
		}
		f := s.runBatch(ctx, b)
		cancel()
		if f == nil {
			// Before the events go back to the queue, where others may change them.
			s.telemetry.committed(b)
			s.logDeadLetters(b)
		}
		s.finish(b, f)

		switch {
		case f == nil:
			outages = 0
			for _, step := range b.steps {
				if step.outcome != unfinished {
					recycle(step.item)
				}
			}
			s.problems.report(s.ctx, problemDatabase, nil)
		case f.kind == fenced:
			s.end(f.err)
		case f.kind == outage:
			s.problems.report(s.ctx, problemDatabase, f.err)
			sleep(s.ctx, outageDelay(outages))
			outages++
		}
	}
}

// take waits for events and fills in the batch. It reports false when the session ends first.
func (s *session) take(b *batch) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		if s.ctx.Err() != nil {
			return false
		}
		if s.shared < s.pace.Lanes() {
			bounds := schedule.Bounds{Items: s.pace.Size(), Bytes: s.config.BatchBytes, StoredOnly: s.heldTooMany()}
			if b.items = s.queue.Take(bounds); b.items != nil {
				break
			}
		}
		s.runnable.Wait()
	}
	s.runnable.Signal() // there may be more

	var partitions []*partition
	for _, it := range b.items {
		if p := it.Value.partition; p.lastBatch != b {
			partitions, p.lastBatch = append(partitions, p), b
		}
		it.Value.convoyed = s.convoys && it.Value.handler != nil && it.Value.handler.habit.Formed()
	}
	for _, p := range partitions {
		p.lastBatch = nil
	}
	b.partitions, b.group, b.fence, b.begun = partitions, s.group, s.fenceFor(partitions), time.Now()
	b.plainClaim = s.sinceDuplicate >= plainClaimAfter && len(b.items) >= plainClaimSize
	b.anyParked = s.anyParked
	b.watched = b.items[0].Exclusive || b.begun.Before(s.watchUntil)
	s.batches[b] = true
	if len(b.items) > 1 {
		s.shared++
	}
	return true
}

// fenceFor covers every commit that the session's memory rests on, at this moment.
func (s *session) fenceFor(partitions []*partition) fence {
	f := fence{consumer: sqlUUID(s.id), serials: slices.Clone(s.serials)}
	for _, p := range partitions {
		f.positions, f.owners = append(f.positions, p.id), append(f.owners, sqlUUID(p.owner))
	}
	return f
}

func (s *session) runBatch(ctx context.Context, b *batch) *fault {
	if err := s.slots.Acquire(ctx, 1); err != nil {
		return &fault{kind: interrupted, err: err}
	}
	defer s.slots.Release(1)
	f := b.run(ctx)
	if f == nil {
		return nil
	}
	if b.watched && f.kind != outage {
		b.unwatch(ctx)
	}
	if ctx.Err() != nil {
		f.kind = interrupted
	}
	return f
}

// finish gives a batch's events back to the queue, done or not.
func (s *session) finish(b *batch, f *fault) {
	var note func()
	s.mu.Lock()
	s.anyParked = b.anyParked
	b.learn(f)
	if f == nil {
		s.settle(b)
	} else {
		note = s.blame(b, f)
	}
	for _, it := range b.items {
		// Dropped without closing its mark, so the position stays before it.
		it.Done = it.Done || it.Value.partition.leaving
		if b.abandoned { // a handler that is still running may read the record
			it.Value.ownsMemory, it.Value.lent = true, true
		}
	}
	s.queue.Finish(b.items)
	// A probe that turned out to be a duplicate, or held, has shown nothing.
	if br := s.breakers[b.items[0].Type]; f == nil && br != nil && br.Open() {
		s.queue.Probe(br.name)
	}
	delete(s.batches, b)
	if len(b.items) > 1 {
		s.shared--
	}
	s.runnable.Signal()
	s.progress.Broadcast()
	s.mu.Unlock()
	if note != nil {
		note()
	}
}

// settle records a batch that committed.
func (s *session) settle(b *batch) {
	s.serials[b.lane-1] = b.serial
	s.pace.Committed(len(b.items), b.handled, b.work, time.Now())
	for _, step := range b.steps {
		ev := &step.Value
		if s.sinceDuplicate++; !step.claimed {
			s.sinceDuplicate = 0
		}
		switch step.outcome {
		case unfinished:
			continue
		case Applied:
			s.succeeded(step.item)
		case held:
			s.census.held++
		case dead:
			delete(s.strikes, ev.claim)
			s.publishDue.signal()
		case Duplicate, Ignored, notDue:
		}
		step.Done = true
		if ev.row == nil {
			ev.partition.window.Close(&ev.mark)
		}
		if ev.row != nil && step.outcome != notDue || ev.spilled {
			s.replayDue.signal()
		}
	}
}

func (s *session) logDeadLetters(b *batch) {
	for _, step := range b.steps {
		if step.outcome == dead {
			s.config.Logger.Error("dead letter", append(step.Value.logAttrs(), "reason", step.verdict.reason, "error", step.verdict.text)...)
		}
	}
}

func (ev *Event) logAttrs() []any {
	return []any{"id", ev.ID, "type", ev.Type, "topic", ev.Record.Topic, "partition", ev.Record.Partition, "offset", ev.Record.Offset}
}
