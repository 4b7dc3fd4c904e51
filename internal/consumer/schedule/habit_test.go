package schedule

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func callsToForm(h *Habit) (calls int) {
	for ; !h.Formed(); calls++ {
		h.Kept()
	}
	return calls
}

func TestAHabitTakesLongerToFormAfterEachLoss(t *testing.T) {
	var h Habit
	assert.Equal(t, 1000, callsToForm(&h))
	h.Broken()
	assert.Equal(t, 1000, callsToForm(&h), "a break is no loss")
	h.Lost()
	h.Lost() // in another lane
	assert.Equal(t, 8000, callsToForm(&h))
	h.Lost()
	assert.Equal(t, 64_000, callsToForm(&h))
}

func TestALongRunForgivesLosses(t *testing.T) {
	for run, want := range map[int]int{63_999: 8000, 64_000: 1000} {
		var h Habit
		callsToForm(&h)
		h.Lost()
		for range run {
			h.Kept()
		}
		h.Broken()
		assert.Equal(t, want, callsToForm(&h))
	}
}
