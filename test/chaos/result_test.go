package chaos

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"

	"github.com/outbox/outbox/internal/spec"
)

// result is what one run reports.
type result struct {
	Seed    uint64     `json:"seed"`
	Relay   spec.Relay `json:"relay"`
	Seconds float64    `json:"seconds"`
	// Events were committed by the writers. Each has two effects.
	Events int `json:"events"`
	// Unknown counts the events whose writer did not learn whether they committed.
	Unknown int `json:"unknown"`
	// Duplicates counts the records in Kafka that repeat an id.
	Duplicates int               `json:"duplicates"`
	Faults     map[string]*tally `json:"faults"`
	lag        []lagSample
}

// tally has, for each time that a kind of fault fired, the seconds from its end until a new event had its last effect.
type tally struct {
	Alone      []float64 `json:"alone"`
	WithOthers []float64 `json:"with_others"`
}

func (r *result) count(kind string, recovery time.Duration, alone bool) {
	if r.Faults[kind] == nil {
		r.Faults[kind] = &tally{}
	}
	if t := r.Faults[kind]; alone {
		t.Alone = append(t.Alone, recovery.Seconds())
	} else {
		t.WithOthers = append(t.WithOthers, recovery.Seconds())
	}
}

// table sums runs up, in Markdown.
func table(results ...*result) string {
	var sum result
	alone, all := map[string][]float64{}, map[string][]float64{}
	faults := 0
	for _, r := range results {
		sum.Events, sum.Unknown, sum.Duplicates = sum.Events+r.Events, sum.Unknown+r.Unknown, sum.Duplicates+r.Duplicates
		sum.Seconds += r.Seconds
		for kind, t := range r.Faults {
			alone[kind], all[kind] = append(alone[kind], t.Alone...), slices.Concat(all[kind], t.Alone, t.WithOthers)
			faults += len(t.Alone) + len(t.WithOthers)
		}
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%d runs, %.0f s: %d events, %d faults, %d duplicates absorbed, %d writes left in doubt\n\n",
		len(results), sum.Seconds, sum.Events, faults, sum.Duplicates, sum.Unknown)
	text.WriteString("| Fault | Times | Seconds to flow again, alone: median, worst | Worst of all |\n|---|---|---|---|\n")
	for _, kind := range slices.Sorted(maps.Keys(all)) {
		solo := "–"
		if times := slices.Sorted(slices.Values(alone[kind])); len(times) > 0 {
			solo = fmt.Sprintf("%.1f, %.1f", times[len(times)/2], times[len(times)-1])
		}
		fmt.Fprintf(&text, "| %s | %d | %s | %.1f |\n", kind, len(all[kind]), solo, slices.Max(all[kind]))
	}
	return text.String()
}

func (r *result) write(dir string) error {
	points := make(plotter.XYs, len(r.lag))
	for i, sample := range r.lag {
		points[i] = plotter.XY{X: sample.at.Seconds(), Y: sample.lag.Seconds()}
	}
	p := plot.New()
	p.Title.Text = fmt.Sprintf("Seed %d, relay %s", r.Seed, r.Relay)
	p.X.Label.Text, p.Y.Label.Text = "Seconds into the run", "Age of the newest effect, s"
	p.Add(plotter.NewGrid(), &plotter.Line{XYs: points, LineStyle: plotter.DefaultLineStyle})

	encoded, err := json.MarshalIndent(r, "", "  ")
	return errors.Join(err, os.WriteFile(filepath.Join(dir, "result.json"), encoded, 0o600),
		p.Save(10*vg.Inch, 3*vg.Inch, filepath.Join(dir, "lag.png")))
}
