package health

import (
	"slices"
	"time"
)

// History is a pipeline's recent reports, cut down to what can be plotted.
type History struct {
	// Span is how far back the history reaches.
	Span    time.Duration
	samples []sample
}

// sample holds a report's figures. Each is nil where the report lacks it.
type sample struct {
	at                             time.Time
	written, published, consumed   *float64
	waiting, consumerLag, retained *float64
	room                           *Bytes
}

// Point is one value of a Series.
type Point struct {
	At    time.Time
	Value float64
}

// Series is a figure over time, oldest first. Times at which it was not known are left out.
type Series []Point

// Last returns the newest value, or 0.
func (s Series) Last() float64 {
	if len(s) == 0 {
		return 0
	}
	return s[len(s)-1].Value
}

// Max returns the largest value, or 0.
func (s Series) Max() (largest float64) {
	for _, p := range s {
		largest = max(largest, p.Value)
	}
	return largest
}

// Trend is what several reports tell that one cannot.
type Trend struct {
	// Written, Published and Consumed are events a second: into the table, into Kafka, and out to all groups.
	Written, Published, Consumed Series
	// Waiting is the age of the oldest unpublished event, and ConsumerLag that of the slowest group's, in seconds.
	Waiting, ConsumerLag Series
	// Retained is the slot's WAL in bytes.
	Retained Series
	// UntilCap is when the slot will be lost if its WAL goes on growing as it has; nil if it is not growing or has no cap.
	UntilCap *Seconds
}

// Add takes a report in, and forgets those older than the span.
func (h *History) Add(r Report) {
	s := sample{at: r.ObservedAt}
	if r.Table != nil && r.Table.LastSeq != nil {
		s.written = new(float64(*r.Table.LastSeq))
	}
	if r.Lag != nil && r.Lag.Oldest != nil {
		s.waiting = new(float64(*r.Lag.Oldest))
	}
	if r.Slot != nil {
		s.retained, s.room = new(float64(r.Slot.Retained)), r.Slot.Room
	}
	var published, consumed, consumerLag float64
	for _, topic := range r.Topics {
		published += float64(topic.Written)
		s.published = &published
	}
	for _, group := range r.Groups {
		if group.Lag == nil {
			// A sum over fewer groups would show as a burst when the missing one came back.
			s.consumed = nil
			break
		}
		consumed, consumerLag = consumed+float64(group.Lag.Consumed), max(consumerLag, float64(group.Lag.Seconds))
		s.consumed, s.consumerLag = &consumed, &consumerLag
	}
	h.samples = append(slices.DeleteFunc(h.samples, func(old sample) bool { return s.at.Sub(old.at) > h.Span }), s)
}

// Trend works out the rates and series.
func (h *History) Trend() Trend {
	t := Trend{
		Written:     h.series(func(s sample) *float64 { return s.written }).rate(),
		Published:   h.series(func(s sample) *float64 { return s.published }).rate(),
		Consumed:    h.series(func(s sample) *float64 { return s.consumed }).rate(),
		Waiting:     h.series(func(s sample) *float64 { return s.waiting }),
		ConsumerLag: h.series(func(s sample) *float64 { return s.consumerLag }),
		Retained:    h.series(func(s sample) *float64 { return s.retained }),
	}
	if growth := t.Retained.growth(); growth > 0 {
		if room := h.samples[len(h.samples)-1].room; room != nil {
			t.UntilCap = new(min(Seconds(float64(max(*room, 0))/growth), seconds(longestForecast)))
		}
	}
	return t
}

// longestForecast keeps a slot that grows by a few bytes from overflowing a time.Duration.
const longestForecast = 365 * 24 * time.Hour

func (h *History) series(figure func(sample) *float64) Series {
	var series Series
	for _, s := range h.samples {
		if value := figure(s); value != nil {
			series = append(series, Point{s.at, *value})
		}
	}
	return series
}

// rate turns a rising count into its rise a second. A count that falls was reset, which tells nothing.
func (s Series) rate() Series {
	var rates Series
	for i := 1; i < len(s); i++ {
		if rise, took := s[i].Value-s[i-1].Value, s[i].At.Sub(s[i-1].At).Seconds(); rise >= 0 && took > 0 {
			rates = append(rates, Point{s[i].At, rise / took})
		}
	}
	return rates
}

// growthWindow is longer than the steps in which PostgreSQL releases a healthy slot's WAL.
const growthWindow = 2 * time.Minute

// growth is the rise a second over the last window. It is 0 if the value fell within it, as a slot's does while it moves.
func (s Series) growth() float64 {
	if len(s) < 2 {
		return 0
	}
	last := s[len(s)-1]
	first := last
	for _, p := range slices.Backward(s) {
		if last.At.Sub(p.At) > growthWindow {
			break
		}
		if p.Value > first.Value {
			return 0
		}
		first = p
	}
	if first == last {
		return 0
	}
	return (last.Value - first.Value) / last.At.Sub(first.At).Seconds()
}
