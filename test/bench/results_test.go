package bench

import (
	"fmt"
	"slices"
)

type unit string

const (
	eventsPerSecond       unit = "events/s"
	transactionsPerSecond unit = "transactions/s"
	requestsPerSecond     unit = "requests/s"
	millis                unit = "ms"
	megabytes             unit = "MB"
	percentOfCore         unit = "% of a core"
)

func (u unit) lowerIsBetter() bool { return u == millis || u == megabytes || u == percentOfCore }

// measure is a figure that is taken of each contender.
type measure struct {
	Work string `json:"work"`
	Unit unit   `json:"unit"`
}

// series holds one contender's values of a measure, one for each turn.
type series struct {
	measure
	Contender string    `json:"contender"`
	Values    []float64 `json:"values"`
}

func (s *series) median() float64 {
	sorted := slices.Sorted(slices.Values(s.Values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

type allSeries []*series

var results allSeries

func (all *allSeries) find(m measure, contender string) *series {
	for _, s := range *all {
		if s.measure == m && s.Contender == contender {
			return s
		}
	}
	return nil
}

func (all *allSeries) note(m measure, contender string, value float64) {
	s := all.find(m, contender)
	if s == nil {
		s = &series{measure: m, Contender: contender}
		*all = append(*all, s)
	}
	s.Values = append(s.Values, value)
	fmt.Printf("%s, %s: %s %s\n", m.Work, contender, figure(value), m.Unit)
}

type noteFunc func(m measure, contender string, value float64)

// turn is one contender's go at some work.
type turn func(noteFunc)

func (m measure) turn(contender string, run func() float64) turn {
	return func(note noteFunc) { note(m, contender, run()) }
}

// interleave gives each contender a turn to warm up, and then rotates.
func interleave(turns ...turn) {
	warmUp(turns...)
	rotate(turns...)
}

func warmUp(turns ...turn) {
	for _, take := range turns {
		take(func(measure, string, float64) {})
	}
}

// rotate lets the contenders take turns, so that a slow minute of the machine falls on all of them.
func rotate(turns ...turn) {
	for range *repeats {
		for _, take := range turns {
			take(results.note)
		}
	}
}
