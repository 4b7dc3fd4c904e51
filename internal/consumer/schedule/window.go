package schedule

// Position is a point between two records of a partition.
type Position struct {
	// Offset is where reading resumes.
	Offset int64
	// SentMilli and Epoch are the timestamp and leader epoch of the record before it.
	SentMilli int64
	Epoch     int32
}

// Mark is an unfinished record's place in a Window.
type Mark struct {
	before     Position
	prev, next *Mark
}

// Window tracks one partition's records, which finish in any order. It remembers only the unfinished ones, so a record
// that is stuck costs no memory for those that pass it.
type Window struct {
	oldest, newest *Mark
	end            Position
}

// NewWindow returns a window that has seen nothing from start on.
func NewWindow(start Position) Window { return Window{end: start} }

// Open adds the partition's next record. after is the position just past it.
func (w *Window) Open(m *Mark, after Position) {
	*m = Mark{before: w.end, prev: w.newest}
	if w.newest == nil {
		w.oldest = m
	} else {
		w.newest.next = m
	}
	w.newest, w.end = m, after
}

// Skip adds a record that needs no work.
func (w *Window) Skip(after Position) { w.end = after }

// Close finishes a record.
func (w *Window) Close(m *Mark) {
	if m.prev == nil {
		w.oldest = m.next
	} else {
		m.prev.next = m.next
	}
	if m.next == nil {
		w.newest = m.prev
	} else {
		m.next.prev = m.prev
	}
	*m = Mark{}
}

// Finished returns the furthest position with no unfinished record before it.
func (w *Window) Finished() Position {
	if w.oldest != nil {
		return w.oldest.before
	}
	return w.end
}
