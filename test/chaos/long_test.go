//go:build chaos

package chaos

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/spec"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed; odd ones have the full load, and every third uses the polling relay")
	seeds     = flag.Uint64("seeds", 12, "how many seeds to run")
	brokers   = flag.Int("brokers", 3, "how many brokers to start; with one, a run starts much sooner")
	rate      = flag.Int("rate", 2000, "events per second of the full load; the polling relay, which leaves more CPU, gets three times as many")
)

// flowLimit is the most seconds that events may stand still after a fault's end.
const flowLimit = 15.0

// isLight chooses the seeds that leave the machine CPU to work a backlog off with.
func isLight(seed uint64) bool { return seed%2 == 0 }

func checkRecoveries(t *testing.T, r *result) {
	for kind, firings := range r.Faults {
		for _, f := range firings {
			assert.LessOrEqual(t, f.Standstill, flowLimit, "seconds of standstill after %s", kind)
			if isLight(r.Seed) && f.Alone {
				assert.LessOrEqual(t, f.CatchUp, flowLimit, "seconds to catch up after %s", kind)
			}
		}
	}
}

func TestSeeds(t *testing.T) {
	var full, light []*result
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		r := run{seed: seed, relay: spec.Debezium, rate: *rate, brokers: *brokers}
		if seed%3 == 0 {
			r.relay, r.rate = spec.Polling, *rate*3
		}
		results := &full
		if isLight(seed) {
			r.rate, r.execs, results = r.rate/3, true, &light
		}
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			result := r.mustHold(t)
			*results = append(*results, result)
			checkRecoveries(t, result)
		})
	}

	report := "At the full load, " + table(full...) + "\nAt a third of it, " + table(light...)
	t.Log("\n" + report)
	if *outDir != "" {
		require.NoError(t, os.WriteFile(filepath.Join(*outDir, "results.md"), []byte(report), 0o600))
	}
}
