package bench

import (
	"fmt"
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
)

// peakMegabytes is the most memory that the process has had resident.
func peakMegabytes(b *testing.B, pid int) float64 {
	process, err := procfs.NewProc(pid)
	require.NoError(b, err)
	status, err := process.NewStatus()
	require.NoError(b, err)
	return float64(status.VmHWM) / 1e6
}

func cpuSeconds(b *testing.B, pid int) float64 {
	process, err := procfs.NewProc(pid)
	require.NoError(b, err)
	stat, err := process.Stat()
	require.NoError(b, err)
	return stat.CPUTime()
}

func machineSeconds(b *testing.B) float64 {
	proc, err := procfs.NewDefaultFS()
	require.NoError(b, err)
	stat, err := proc.Stat()
	require.NoError(b, err)
	cpu := stat.CPUTotal
	return cpu.User + cpu.Nice + cpu.System + cpu.IRQ + cpu.SoftIRQ
}

// meter starts counting CPU time. The function that it returns prints who has used it, for each event.
func meter(b *testing.B, name string, pid int) func(events int) {
	read := func() [3]float64 {
		return [...]float64{cpuSeconds(b, pid), cpuSeconds(b, stack.Kafka.Nodes[0].PID()), machineSeconds(b)}
	}
	before := read()
	return func(events int) {
		used := read()
		for i := range used {
			used[i] = (used[i] - before[i]) * 1e6 / float64(events)
		}
		fmt.Printf("  CPU µs per event: %s %.1f, broker %.1f, PostgreSQL and all else %.1f\n", name, used[0], used[1], used[2]-used[1]-used[0])
	}
}
