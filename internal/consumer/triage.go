package consumer

import (
	"time"

	"github.com/google/uuid"
)

// Outcome is what a batch does with an event.
type Outcome uint8

// The outcomes.
const (
	unfinished Outcome = iota // the batch ran out of time first
	Applied
	Duplicate
	Ignored
	held
	dead
	notDue // a stored event that was discarded meanwhile, or whose turn it is not; its row stays as it is
)

// findings are what the database said about a batch, once its ids were claimed.
type findings struct {
	// fresh has the ids that this transaction claimed. Nil means all, and that none is in the batch twice.
	fresh      map[uuid.UUID]bool
	prunedUpTo time.Time
	// parked has the ids of fetched events that have a parked row.
	parked map[uuid.UUID]bool
	// due has the rows of stored events that are still held or to be replayed.
	due map[int64]bool
	// blockers has, by hold key, the first row that holds the key and that this batch is not to run.
	blockers map[uuid.UUID]int64
}

// step is the plan for one event of a batch.
type step struct {
	*item
	outcome Outcome
	verdict *verdict // for dead
	claimed bool     // by this transaction, which takes that back unless the event is applied
}

var verdictTooOld = newVerdict(reasonTooOld,
	"the event is as old as claims that were pruned, so it cannot be told from a duplicate; replay it if it never took effect, or discard it", "")

// triage plans a batch. holdKeys says whether a dead letter holds its key.
func triage(items []*item, found findings, holdKeys bool) []step {
	steps := make([]step, len(items))
	for i, it := range items {
		ev := &it.Value
		s := step{item: it, claimed: found.fresh == nil || found.fresh[ev.claim]}
		delete(found.fresh, ev.claim) // a second copy in the batch is a duplicate
		s.outcome, s.verdict = found.decide(ev, s.claimed)
		if s.outcome == held || s.outcome == dead && holdKeys {
			found.block(ev)
		}
		steps[i] = s
	}
	return steps
}

func (f *findings) decide(ev *Event, claimed bool) (Outcome, *verdict) {
	fetched := ev.row == nil
	switch {
	case !fetched && (!f.due[ev.row.seq] || f.blocks(ev)):
		return notDue, nil
	case !claimed, fetched && f.parked[ev.claim]:
		return Duplicate, nil
	case ev.ignored:
		return Ignored, nil
	// Only on arrival: from then on the parked row shows that the event was not applied.
	case fetched && !f.prunedUpTo.IsZero() && !ev.InsertedAt.After(f.prunedUpTo):
		return dead, verdictTooOld
	case fetched && (ev.spilled || f.blocks(ev)):
		return held, nil
	case ev.verdict != nil:
		return dead, ev.verdict
	}
	return Applied, nil
}

func (f *findings) blocks(ev *Event) bool {
	if len(f.blockers) == 0 {
		return false
	}
	seq, blocked := f.blockers[ev.holdKey()]
	return blocked && (ev.row == nil || seq < ev.row.seq)
}

func (f *findings) block(ev *Event) {
	key := ev.holdKey()
	if key == uuid.Nil {
		return
	}
	if f.blockers == nil {
		f.blockers = map[uuid.UUID]int64{}
	}
	f.blockers[key] = 0 // before every row: the batch's later events of the key come after this one
}
