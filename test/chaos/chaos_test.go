package chaos

import (
	"cmp"
	"context"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/spec"
	"github.com/outbox/outbox/internal/stacktest"
	"github.com/outbox/outbox/test/chaos/history"
)

var (
	outDir = flag.String("out", "", "keep each run's logs, report and plot in a directory under this one")
	only   = flag.String("faults", "", "run only the kinds of fault that match this regular expression")
)

func TestMain(m *testing.M) { stacktest.Main(m) }

// TestShortRun has each kind of fault once, but kills, pauses and restarts only some of the processes.
func TestShortRun(t *testing.T) {
	// It shares the machine with other tests, and workers that starve past their session do nothing but rebalance.
	patient := map[string]string{"session.timeout.ms": "30000"}
	run{seed: 1, relay: spec.Debezium, rate: 100, choose: onePerFamily, worker: patient}.mustHold(t)
}

// run describes one run. The seed fixes the faults, their victims and their lengths, but not the machine's timing.
type run struct {
	seed  uint64
	relay spec.Relay
	rate  int // events per second
	// execs has the last group call Exec instead of Queue. A saturated machine cannot do that at the full load.
	execs bool
	// choose picks from the shuffled faults. Nil takes all.
	choose func([]fault) []fault
	// binaries replace the product's.
	binaries binaries
	// brokers is 3 if it is not set.
	brokers int
	// worker overrides the workers' settings.
	worker map[string]string
	// replayLate leaves the dead letters alone until the writers have stopped.
	replayLate bool
	// quiet is how long the end waits for effects that have stopped coming.
	quiet time.Duration
}

func onePerFamily(faults []fault) []fault {
	seen := map[string]bool{}
	return slices.DeleteFunc(faults, func(f fault) bool {
		again := seen[f.family] && f.family != ""
		seen[f.family] = true
		return again
	})
}

func (r run) mustHold(t *testing.T) *result {
	w, result := r.start(t)
	h := r.play(w, result, func(ctx context.Context) { r.strike(ctx, w.system, result) })
	assert.Empty(t, h.Check().Summary())
	w.checkOwnReports(t.Context())

	assert.Greater(t, result.Events, int(result.Seconds)*r.rate/10, "too little flowed")
	assert.NotEmpty(t, h.Pruned, "nothing was pruned")
	assert.NotEmpty(t, h.PrunedOnward, "nothing that the first group emitted was pruned")
	assert.NotZero(t, result.Duplicates, "no event was sent twice")
	assert.NotZero(t, result.Unknown, "no write was left in doubt")
	assert.NotZero(t, w.poisons.Load(), "no event was poison")
	require.NoError(t, result.write(w.dir))
	t.Log("\n" + table(result))
	return result
}

func (r run) start(t *testing.T) (*workload, *result) {
	if r.binaries == (binaries{}) {
		r.binaries = binaries{ctl: stacktest.Binary(t, "cmd/outbox-ctl"), consumer: stacktest.Binary(t, "test/chaos/consumer")}
	}
	dir := filepath.Join(cmp.Or(*outDir, t.TempDir()), t.Name())
	require.NoError(t, cmp.Or(os.RemoveAll(dir), os.MkdirAll(dir, 0o755)))
	w := &workload{system: startSystem(t, r, dir), rate: r.rate, writes: map[uuid.UUID]history.Outcome{}}
	return w, &result{Seed: r.seed, Relay: r.relay, Faults: map[string][]firing{}}
}

// play keeps the load on for the length of meanwhile, lets everything settle, and returns what happened.
func (r run) play(w *workload, result *result, meanwhile func(context.Context)) history.History {
	ctx, started := w.t.Context(), time.Now()
	writing, stopWriting := context.WithCancel(ctx)
	replaying, stopReplaying := context.WithCancel(ctx)
	var writers, replayer sync.WaitGroup
	writers.Go(func() { w.write(writing, r.seed) })
	writers.Go(func() { result.lag = w.watch(writing) })
	replayer.Go(func() {
		if r.replayLate {
			<-writing.Done()
		}
		w.replayPoison(replaying)
	})
	func() {
		defer writers.Wait()
		defer stopWriting()
		defer stopReplaying()
		_, err := w.awaitRecovery(ctx)
		require.NoError(w.t, err)
		meanwhile(ctx)
		stopWriting()
		writers.Wait()
		result.Seconds = time.Since(started).Seconds()
		w.settle(ctx, cmp.Or(r.quiet, time.Minute))
	}()
	replayer.Wait()

	h, duplicates := w.readHistory(ctx)
	result.Duplicates = duplicates
	for _, version := range h.Versions {
		result.Events += int(version)
	}
	for _, outcome := range h.Writes {
		if outcome == history.Unknown {
			result.Unknown++
		}
	}
	return h
}

// strike runs the faults in a shuffled order. Every light one runs beside a heavy one, and some also alone.
func (r run) strike(ctx context.Context, s *system, result *result) {
	random := rand.New(rand.NewPCG(r.seed, 0))
	shuffled := func(faults []fault) []fault {
		random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		faults = slices.DeleteFunc(faults, func(f fault) bool { return !regexp.MustCompile(*only).MatchString(f.kind) })
		if r.choose != nil {
			return r.choose(faults)
		}
		return faults
	}
	heavy, light := shuffled(s.heavyFaults()), shuffled(s.lightFaults())
	var rounds [][]fault
	for _, f := range heavy {
		rounds = append(rounds, []fault{f})
	}
	for i, f := range light {
		if i < len(heavy) {
			rounds[i] = append(rounds[i], f)
		}
		if i >= len(heavy) || r.choose == nil && random.IntN(3) == 0 {
			rounds = append(rounds, []fault{f})
		}
	}
	random.Shuffle(len(rounds), func(i, j int) { rounds[i], rounds[j] = rounds[j], rounds[i] })
	for _, round := range rounds {
		s.playRound(ctx, round, random.Uint64(), result)
	}
	for _, f := range slices.Concat(heavy, light) {
		assert.Contains(s.t, result.Faults, f.kind, "a kind of fault never fired")
	}
}

// playRound runs some faults at once, and times how long events then take to flow again.
func (s *system) playRound(ctx context.Context, round []fault, seed uint64, result *result) {
	began := time.Now()
	failures := make([]error, len(round))
	var kinds []string
	var faults sync.WaitGroup
	for i, f := range round {
		kinds = append(kinds, f.kind)
		faults.Go(func() { failures[i] = f.run(ctx, rand.New(rand.NewPCG(seed, uint64(i)))) })
	}
	faults.Wait()
	require.NoError(s.t, cmp.Or(failures...), kinds)

	lasted := time.Since(began)
	r, err := s.awaitRecovery(ctx)
	require.NoError(s.t, err, "nothing flows after %q", kinds)
	s.t.Logf("%s %q lasted %.1fs; events then stood still for %.1fs, and caught up in %.1fs",
		began.Format(time.TimeOnly), kinds, lasted.Seconds(), r.Standstill, r.CatchUp)
	for _, kind := range kinds {
		result.Faults[kind] = append(result.Faults[kind], firing{r, len(round) == 1})
	}
}
