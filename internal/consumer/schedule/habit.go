package schedule

// Habit learns whether a handler's calls may share a round trip: they may once a long run of them has fitted.
type Habit struct {
	run    int64
	losses int
}

// needed is eight times as much after each loss, so a handler that often does not fit spoils only a few batches.
func (h *Habit) needed() int64 { return 1000 << (3 * h.losses) }

// Formed reports whether the run is long enough.
func (h *Habit) Formed() bool { return h.run >= h.needed() }

// Kept records a call that fitted. A run that has gone on far past its need shows the losses to have been chance.
func (h *Habit) Kept() {
	if h.run++; h.run >= 8*h.needed() {
		h.losses = 0
	}
}

// Broken starts the run again.
func (h *Habit) Broken() { h.run = 0 }

// Lost records that relying on the habit went wrong. Batches that ran at the same time count as one.
func (h *Habit) Lost() {
	if h.Formed() {
		h.losses++
	}
	h.Broken()
}
