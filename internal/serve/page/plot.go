package page

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/outbox/outbox/internal/health"
)

// The size of a plot's view box, as in page.html. The style sheet stretches it.
const plotWidth, plotHeight = 300, 100

// Plot is some figures of one unit over time.
type Plot struct {
	Title, Note string
	// Top labels the upper edge, and Since the left one.
	Top, Since string
	Lines      []Line
}

// Line is one figure of a plot. Points and Area are SVG point lists.
type Line struct {
	Name, Now    string
	Points, Area string
}

type figure struct {
	name   string
	series health.Series
}

// Plots draws lag, rate and retained WAL, leaving out what the pipeline lacks.
func (p Pipeline) Plots() []Plot {
	t := p.Trend
	wal := draw[health.Bytes]("Retained WAL", 1<<20, figure{"slot", t.Retained})
	if t.UntilCap != nil {
		wal.Note = "cap in " + t.UntilCap.String() + " at this rate"
	}
	return slices.DeleteFunc([]Plot{
		draw[health.Seconds]("Lag", 1, figure{"oldest unpublished", t.Waiting}, figure{"slowest group", t.ConsumerLag}),
		draw[health.Rate]("Rate", 1, figure{"written", t.Written}, figure{"published", t.Published}, figure{"consumed, all groups", t.Consumed}),
		wal,
	}, func(p Plot) bool { return len(p.Lines) == 0 })
}

// draw scales the figures to one plot, whose top is at least floor so that noise stays flat.
func draw[U health.Unit](title string, floor float64, figures ...figure) Plot {
	figures = slices.DeleteFunc(figures, func(f figure) bool { return len(f.series) == 0 })
	if len(figures) == 0 {
		return Plot{}
	}
	top, from, to := floor, figures[0].series[0].At, time.Time{}
	for _, f := range figures {
		top = max(top, f.series.Max())
		if first := f.series[0].At; first.Before(from) {
			from = first
		}
		if last := f.series[len(f.series)-1].At; last.After(to) {
			to = last
		}
	}
	span := max(to.Sub(from), time.Second)
	plot := Plot{Title: title, Top: U(top).String(), Since: health.Seconds(span.Seconds()).String() + " ago"}
	for _, f := range figures {
		x := func(p health.Point) float64 { return plotWidth * (1 - to.Sub(p.At).Seconds()/span.Seconds()) }
		var points strings.Builder
		for _, p := range f.series {
			fmt.Fprintf(&points, "%.1f,%.1f ", x(p), plotHeight*(1-p.Value/top))
		}
		plot.Lines = append(plot.Lines, Line{
			Name: f.name, Now: U(f.series.Last()).String(), Points: points.String(),
			Area: fmt.Sprintf("%s%.1f,%d %.1f,%d", &points, x(f.series[len(f.series)-1]), plotHeight, x(f.series[0]), plotHeight),
		})
	}
	return plot
}
