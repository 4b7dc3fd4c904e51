package dev_test

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/devstack"
	"github.com/outbox/outbox/internal/stacktest"
)

// Shell commands that print their variables as dev -o json does. The second one
// reports only once it has a child of its own.
const (
	report = `printf '{"database_url":"%s","kafka_brokers":"%s","connect_url":"%s"}\n' ` +
		`"$OUTBOX_DATABASE_URL" "$OUTBOX_KAFKA_BROKERS" "$OUTBOX_CONNECT_URL"`
	reportAndWait = "sleep 600 & " + report + "; wait"
)

// dev is a running outbox-ctl dev.
type dev struct {
	*stacktest.Process
	t *testing.T
}

func start(t *testing.T, dir string, args ...string) dev {
	t.Helper()
	cmd := exec.Command(stacktest.Binary(t, "cmd/outbox-ctl"), append([]string{"dev", "--dir", dir}, args...)...)
	cmd.Env = append(cmd.Environ(), "JDK_JAVA_OPTIONS="+strings.Join(devstack.ThriftyJVM(), " "))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // away from the terminal of whoever runs the tests
	return dev{stacktest.Start(t, cmd), t}
}

func (d dev) endpoints() (endpoints devstack.Endpoints) {
	d.t.Helper()
	d.Await("the addresses", func(r stacktest.Result) bool { return strings.HasSuffix(r.Stdout, "\n") })
	require.NoError(d.t, json.Unmarshal([]byte(d.Output().Stdout), &endpoints))
	return endpoints
}

func (d dev) awaitProgress(text string) {
	d.t.Helper()
	d.Await(text, func(r stacktest.Result) bool { return strings.Contains(r.Stderr, text) })
}

type process struct {
	pid, parent int
	command     string
}

// processes lists the machine's live processes.
func processes(t *testing.T) (all []process) {
	t.Helper()
	listing, err := exec.Command("ps", "-A", "-ww", "-o", "pid=,ppid=,state=,args=").Output()
	require.NoError(t, err)
	for line := range strings.Lines(string(listing)) {
		fields := strings.Fields(line)
		pid, err := strconv.Atoi(fields[0])
		require.NoError(t, err)
		parent, err := strconv.Atoi(fields[1])
		require.NoError(t, err)
		if !strings.HasPrefix(fields[2], "Z") {
			all = append(all, process{pid, parent, strings.Join(fields[3:], " ")})
		}
	}
	return all
}

func (d dev) descendants() []process {
	d.t.Helper()
	all, family := processes(d.t), []process{{pid: d.PID()}}
	for i := 0; i < len(family); i++ {
		for _, p := range all {
			if p.parent == family[i].pid {
				family = append(family, p)
			}
		}
	}
	require.NotEmpty(d.t, family[1:])
	return family[1:]
}

func matching(family []process, words ...string) []process {
	return slices.DeleteFunc(slices.Clone(family), func(p process) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return strings.Contains(p.command, word) })
	})
}

func alive(t *testing.T, family []process) []process {
	t.Helper()
	return slices.DeleteFunc(processes(t), func(p process) bool {
		return !slices.ContainsFunc(family, func(member process) bool { return member.pid == p.pid })
	})
}

func awaitGone(t *testing.T, family []process) {
	t.Helper()
	stacktest.Eventually(t, "every process is gone", func() bool { return len(alive(t, family)) == 0 })
}
