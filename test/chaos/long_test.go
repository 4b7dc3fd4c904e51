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
	seeds     = flag.Uint64("seeds", 10, "how many seeds to run")
	brokers   = flag.Int("brokers", 3, "how many brokers to start; with one, a run starts much sooner")
	rate      = flag.Int("rate", 2000, "events per second of the full load; the polling relay, which leaves more CPU, gets three times as many")
)

// flowLimit is how soon after a fault's end a new event must have gone through both groups.
const flowLimit = 15.0

// isLight chooses the seeds that are held to flowLimit. The full load leaves two cores nothing to work a backlog off with.
func isLight(seed uint64) bool { return seed%2 == 0 }

func TestSeeds(t *testing.T) {
	var full, light []*result
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		r := run{seed: seed, relay: spec.Debezium, rate: *rate, brokers: *brokers}
		if seed%3 == 0 {
			r.relay, r.rate = spec.Polling, *rate*3
		}
		results := &full
		if isLight(seed) {
			r.rate, results = r.rate/3, &light
		}
		t.Run(fmt.Sprint(seed), func(t *testing.T) { *results = append(*results, r.mustHold(t)) })
	}

	report := "At the full load, " + table(full...) + "\nAt a third of it, " + table(light...)
	t.Log("\n" + report)
	if *outDir != "" {
		require.NoError(t, os.WriteFile(filepath.Join(*outDir, "results.md"), []byte(report), 0o600))
	}
	for _, r := range light {
		for kind, tally := range r.Faults {
			for _, seconds := range tally.Alone {
				assert.LessOrEqual(t, seconds, flowLimit, "seed %d: seconds to flow again after %s", r.Seed, kind)
			}
		}
	}
}
