package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"image/color"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// report prints the tables, and writes them, the raw values and a plot to dir.
func (all *allSeries) report(dir string) error {
	if len(*all) == 0 {
		return nil
	}
	tables := all.tables()
	fmt.Print("\n", tables)
	if dir == "" {
		return nil
	}
	values, err := json.MarshalIndent(all, "", "  ")
	return errors.Join(err,
		os.MkdirAll(dir, 0o755),
		os.WriteFile(filepath.Join(dir, "results.md"), []byte(tables), 0o644),
		os.WriteFile(filepath.Join(dir, "results.json"), values, 0o644),
		plotRatios(all.outcomes(), filepath.Join(dir, "ratios.png")))
}

func (all *allSeries) tables() string {
	var text strings.Builder
	row := func(cells ...string) { text.WriteString("| " + strings.Join(cells, " | ") + " |\n") }
	shown := map[*series]bool{}

	text.WriteString("| Work | Ours | Peer | Times better | Minimum, goal | Verdict |\n|---|---|---|---|---|---|\n")
	for _, o := range all.outcomes() {
		peer, times := "", ""
		if o.peer != nil {
			peer, times = o.peer.Contender+": "+o.peer.summary(), figure(o.Unit.times(o.our, o.peer))
		}
		row(o.Work+" ("+string(o.Unit)+")", o.ours+": "+o.our.summary(), peer, times, figure(o.must)+", "+figure(o.goal), o.verdict())
		shown[o.our], shown[o.peer] = true, true
	}

	text.WriteString("\n| Work | Case | Median (range) |\n|---|---|---|\n")
	for _, s := range *all {
		if !shown[s] {
			row(s.Work, s.Contender, s.summary()+" "+string(s.Unit))
		}
	}
	return text.String()
}

func (s *series) summary() string {
	return fmt.Sprintf("%s (%s–%s)", figure(s.median()), figure(slices.Min(s.Values)), figure(slices.Max(s.Values)))
}

// figure keeps three significant digits.
func figure(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	return humanize.Commaf(rounded)
}

func plotRatios(outcomes []outcome, file string) error {
	var labels []string
	var measured, minimum, goal plotter.XYs
	for _, o := range slices.Backward(outcomes) {
		if o.peer == nil {
			continue
		}
		y := float64(len(labels))
		labels = append(labels, fmt.Sprintf("%s: %s vs. %s", o.Work, strings.TrimPrefix(o.ours, string(ourDebezium)+" + "), o.peer.Contender))
		measured = append(measured, plotter.XY{X: o.Unit.times(o.our, o.peer), Y: y})
		minimum, goal = append(minimum, plotter.XY{X: o.must, Y: y}), append(goal, plotter.XY{X: o.goal, Y: y})
	}
	if labels == nil {
		return nil
	}

	p := plot.New()
	p.X.Label.Text, p.X.Scale = "Times better than the peer", plot.LogScale{}
	var ticks plot.ConstantTicks
	for _, x := range []float64{0.5, 1, 2, 5, 10, 20, 50, 100} {
		ticks = append(ticks, plot.Tick{Value: x, Label: figure(x)})
	}
	p.X.Tick.Marker = ticks
	p.NominalY(labels...)
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{Y: 225}, color.Gray{Y: 225}
	p.Add(grid)
	for _, marks := range []struct {
		name   string
		points plotter.XYs
		glyph  draw.GlyphStyle
	}{
		{"minimum", minimum, draw.GlyphStyle{Shape: draw.CrossGlyph{}, Color: color.Gray{Y: 90}, Radius: 3}},
		{"goal", goal, draw.GlyphStyle{Shape: draw.RingGlyph{}, Color: color.Gray{Y: 90}, Radius: 4}},
		{"measured", measured, draw.GlyphStyle{Shape: draw.CircleGlyph{}, Color: color.RGBA{R: 20, G: 100, B: 200, A: 255}, Radius: 4}},
	} {
		scatter := &plotter.Scatter{XYs: marks.points, GlyphStyle: marks.glyph}
		p.Add(scatter)
		p.Legend.Add(marks.name, scatter)
	}
	p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = min(p.X.Min, 0.5), max(p.X.Max, 120), -0.5, float64(len(labels))-0.5
	return p.Save(11*vg.Inch, vg.Length(len(labels))*vg.Inch/4+vg.Inch, file)
}
