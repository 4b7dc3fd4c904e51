package schedule

import (
	"cmp"
	"time"
)

const (
	// slowEvent is the work per event beyond which a commit of its own costs an event little.
	slowEvent = time.Millisecond
	// After contention, the pace waits between these times before it tries a step up.
	shortestCalm, longestCalm = 100 * time.Millisecond, 8 * time.Second
)

// Pace chooses how large batches are, and how many with several events run at once.
//
// Sizes start at one, double with success and halve with failure, so what a failure wastes is no more than recent
// successes gained, however many events are bad.
type Pace struct {
	maxSize, maxLanes int
	target            time.Duration // of work in a batch

	size     int
	perEvent time.Duration // a moving average

	// What contention has left of maxSize and maxLanes.
	ceiling, lanes int
	calm           time.Duration
	adjusted       time.Time
}

// NewPace returns a pace whose batches have at most maxSize events, and take about the target time at most.
func NewPace(maxSize, maxLanes int, target time.Duration) Pace {
	return Pace{maxSize: maxSize, maxLanes: maxLanes, target: target, size: 1, ceiling: maxSize, lanes: maxLanes, calm: shortestCalm}
}

// Size is the most events for the next batch.
func (p *Pace) Size() int {
	return int(max(1, min(int64(min(p.size, p.ceiling)), int64(p.target/max(p.perEvent, 1)))))
}

// Lanes is the most batches of several events that may run at once.
func (p *Pace) Lanes() int { return p.lanes }

// Committed records a batch of that size, in which handlers worked on some events for some time.
func (p *Pace) Committed(size, handled int, work time.Duration, now time.Time) {
	p.size = min(max(p.size, 2*size), p.maxSize)
	if handled > 0 {
		latest := work / time.Duration(handled)
		p.perEvent = (3*cmp.Or(p.perEvent, latest) + latest) / 4
	}
	if now.Sub(p.adjusted) < p.calm {
		return
	}
	if p.ceiling < p.maxSize {
		p.ceiling = min(2*p.ceiling, p.maxSize)
	} else {
		p.lanes = min(2*p.lanes, p.maxLanes)
	}
	p.adjusted, p.calm = now, max(p.calm/2, shortestCalm)
}

// Failed records that an event spoiled a batch of several.
func (p *Pace) Failed(size int) {
	p.size = max(1, min(p.size, size)/2)
}

// Contended records that a batch of several, begun at that time, lost a fight for locks. Quick events do best in one
// lane of large batches, and slow ones in many lanes of small batches. Other processes' lanes yield only to small batches.
func (p *Pace) Contended(size int, begun, now time.Time) {
	if begun.Before(p.adjusted) && (p.lanes < p.maxLanes || p.ceiling < p.maxSize) {
		return // it ran at an older pace
	}
	if p.lanes > 1 && p.perEvent < slowEvent {
		p.lanes /= 2
	} else {
		p.ceiling = max(1, min(p.ceiling, size)/2)
	}
	p.adjusted, p.calm = now, min(4*p.calm, longestCalm)
}
