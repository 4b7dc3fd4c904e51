package bench

import (
	"fmt"
	"testing"
	"time"
)

// The work on which we are set beside peers.
var (
	captureRate  = measure{"Capture alone", eventsPerSecond}
	backlogRate  = measure{"Backlog in the WAL to effects", eventsPerSecond}
	consumerRate = measure{"Consumer", eventsPerSecond}
	consumerRSS  = measure{"Consumer's peak RSS", megabytes}
	hotRowsRate  = measure{"10 hot rows", eventsPerSecond}
	slowRate     = measure{"10 ms handler, 1 partition", eventsPerSecond}
	writerRate   = measure{"One UPDATE and one event", transactionsPerSecond}
	pollingRate  = measure{"Polling relay", eventsPerSecond}
	idleCPU      = measure{"Connect, with an idle pipeline", percentOfCore}
)

func latencyOf(perSecond int, p float64) measure {
	return measure{fmt.Sprintf("INSERT to effect at %d/s, p%g", perSecond, p), millis}
}

// backlogFor sizes a turn so that the slowest contenders, too, take seconds and not minutes.
func backlogFor(s style) workload {
	switch s {
	case usualSpring:
		return workload{events: scaled(20_000)}
	case queryRow:
		return workload{events: scaled(80_000)}
	default:
		return workload{events: scaled(400_000)}
	}
}

// BenchmarkCapture comes first because it also warms the worker's JVM for the others.
func BenchmarkCapture(b *testing.B) {
	var turns []turn
	for _, r := range []relay{ourDebezium, stockDebezium, tunedDebezium} {
		s := newSource(b, r, newTopic(b, 4))
		turns = append(turns, captureRate.turn(string(r), func() float64 { return s.capture(b, workload{events: scaled(400_000)}, 100) }))
	}
	warmUp(turns...) // the worker's JIT compiler is still busy after one round
	interleave(turns...)
}

func BenchmarkIdle(b *testing.B) {
	s := newSource(b, ourDebezium, newTopic(b, 4))
	defer s.start()()
	worker := stack.Connect.Nodes[0].PID()
	interleave(idleCPU.turn(string(ourDebezium), func() float64 {
		before, started := cpuSeconds(b, worker), time.Now()
		time.Sleep(time.Duration(scaled(4)) * time.Second)
		return 100 * (cpuSeconds(b, worker) - before) / time.Since(started).Seconds()
	}))
}

func BenchmarkConsumer(b *testing.B) {
	var turns []turn
	for _, style := range []style{plainExec, queryRow, usualSpring, queued, batchedSpring, setBased, setSpring} {
		s := newSink(b, handler{style: style}, 4)
		turns = append(turns,
			consumerRate.turn(string(style), func() float64 { return s.drain(b, backlogFor(style)) }),
			consumerRSS.turn(string(style), func() float64 { return peakMegabytes(b, s.process.PID()) }))
		if style == batchedSpring {
			alone := newSink(b, handler{style: queued}, 4)
			turns = append(turns, consumerRate.turn(statementsAlone, func() float64 { return alone.bypass(b, backlogFor(queued)) }))
		}
	}
	interleave(turns...)
}

func BenchmarkHotRows(b *testing.B) {
	ours, peer := newSink(b, handler{style: plainExec}, 4), newSink(b, handler{style: usualSpring}, 4)
	interleave(
		hotRowsRate.turn(string(plainExec), func() float64 { return ours.drain(b, workload{events: scaled(120_000), accounts: 10}) }),
		hotRowsRate.turn(string(usualSpring), func() float64 { return peer.drain(b, workload{events: scaled(15_000), accounts: 10}) }))
}

func BenchmarkSlowHandler(b *testing.B) {
	var turns []turn
	for style, events := range map[style]int{plainExec: 12_000, usualSpring: 240} {
		s := newSink(b, handler{style: style, work: 10 * time.Millisecond, connections: 32}, 1)
		turns = append(turns, slowRate.turn(string(style), func() float64 { return s.drain(b, workload{events: scaled(events), keys: 1000}) }))
	}
	interleave(turns...)
}

// BenchmarkEndToEnd measures a backlog first, which leaves the JVMs little to compile for the latencies.
func BenchmarkEndToEnd(b *testing.B) {
	var backlogs, latencies []turn
	var timed []path
	for _, c := range []struct {
		relay relay
		style style
	}{{ourDebezium, queued}, {ourDebezium, setBased}, {tunedDebezium, batchedSpring}, {ourDebezium, plainExec}, {stockDebezium, usualSpring}} {
		p, name := newPath(b, c.relay, c.style), pathName(c.relay, c.style)
		backlogs = append(backlogs, backlogRate.turn(name, func() float64 { return p.drain(b, backlogFor(c.style)) }))
		if c.relay != ourDebezium || c.style == plainExec { // our latency is that of the plain handler
			latencies, timed = append(latencies, latencyTurn(b, name, p, 20, 1000)), append(timed, p)
		}
	}
	interleave(backlogs...)
	quieten(b)
	// Small requests take other paths through the JVMs, and compiling those takes half a core for some 15 s.
	for _, p := range timed {
		stop := p.source.start()
		p.latency(b, 1000, scaled(18))
		stop()
	}
	rotate(latencies...)
}

func BenchmarkPolling(b *testing.B) {
	var backlogs, latencies []turn
	for r, events := range map[relay]int{ourPolling: 400_000, usualPolling: 100_000} {
		s := newSource(b, r, newTopic(b, 4))
		backlogs = append(backlogs, pollingRate.turn(string(r), func() float64 { return s.capture(b, workload{events: scaled(events)}, 100) }))
		latencies = append(latencies, latencyTurn(b, pathName(r, plainExec), newPath(b, r, plainExec), 20))
	}
	interleave(backlogs...)
	quieten(b)
	rotate(latencies...)
}

func latencyTurn(b *testing.B, contender string, p path, rates ...int) turn {
	return func(note noteFunc) {
		defer p.source.start()()
		for _, perSecond := range rates {
			p.latency(b, perSecond, 1) // to warm up
			latencies := p.latency(b, perSecond, max(scaled(8), 2))
			for _, q := range []float64{50, 99} {
				note(latencyOf(perSecond, q), contender, percentile(latencies, q))
			}
		}
	}
}
