package schedule

// Habit learns whether a handler's calls may share a round trip: they may once a long run of them has fitted.
type Habit struct {
	run    int64
	losses int
}

// Formed reports whether the run is long enough. Each loss asks for eight times as much, so a handler that now and then
// does not fit spoils only a few batches in its life.
func (h *Habit) Formed() bool { return h.run >= 1000<<(3*h.losses) }

// Kept records a call that fitted.
func (h *Habit) Kept() { h.run++ }

// Broken starts the run again.
func (h *Habit) Broken() { h.run = 0 }

// Lost records that relying on the habit spoiled a batch. Batches that ran at the same time count as one.
func (h *Habit) Lost() {
	if h.Formed() {
		h.losses++
	}
	h.Broken()
}
