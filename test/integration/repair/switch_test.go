package repair_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/outbox/outbox/internal/connectors"
	"github.com/outbox/outbox/internal/deliverytest"
	"github.com/outbox/outbox/internal/stacktest"
)

func leader(o *deliverytest.Outbox) string {
	return deliverytest.Value[string](o, `select coalesce(leader, '') from outbox.relay`)
}

func awaitLeader(t *testing.T, o *deliverytest.Outbox, p *stacktest.Process) {
	t.Helper()
	stacktest.Eventually(t, "the instance to lead", func() bool { return strings.HasSuffix(leader(o), fmt.Sprint("/", p.PID())) })
}

func requireNoStream(t *testing.T, o *deliverytest.Outbox) {
	t.Helper()
	assert.Zero(t, deliverytest.Value[int](o, `select (select count(*) from pg_replication_slots where slot_name = $1)
		+ (select count(*) from pg_publication)`, o.Name))
	_, err := o.Open().Connect.Config(t.Context(), o.Name)
	assert.ErrorIs(t, err, connectors.ErrNotFound)
}

func TestTheRelayIsSwitchedBothWaysWhileTheOldServeRuns(t *testing.T) {
	t.Parallel()
	o := deliverytest.Debezium(t)
	old := serve(t, o)
	writers := o.StartWriters()

	o.Edit("relay: polling")
	o.Must("apply", "--yes")
	requireNoStream(t, o)
	writers.Await(20)
	o.AwaitArrival() // by the instance whose file still says debezium
	old.Signal(syscall.SIGTERM)
	assert.Zero(t, old.Wait().Status)

	old = serve(t, o)
	awaitLeader(t, o, old)
	o.Edit("relay: debezium")
	o.Must("apply", "--yes")
	stacktest.Eventually(t, "the polling relay to stand by", func() bool { return leader(o) == "" })
	requireWhole(t, o, writers)
	assert.Empty(t, leader(o))
	assert.False(t, old.Ended())
}

func TestASwitchCanBeKilled(t *testing.T) {
	t.Parallel()
	o := deliverytest.Polling(t)
	o.StartRelay()
	writers := o.StartWriters()

	o.Edit("relay: debezium")
	killAtEach(t, o, writers, []string{"create slot", "send the rows", "let the debezium relay publish"}, "apply", "--yes")
	o.Must("apply", "--yes")
	writers.Await(20)

	o.Edit("relay: polling")
	killAtEach(t, o, writers, []string{"let the polling relay publish", "delete connector", "drop slot"}, "apply", "--yes")
	o.Must("apply", "--yes")
	requireNoStream(t, o)
	requireWhole(t, o, writers)
}

func TestSwitchingToPollingRescuesABrokenStream(t *testing.T) {
	t.Parallel()
	o := deliverytest.Debezium(t)
	o.StartRelay()
	writers := o.StartWriters()
	dropSlot(t, o)
	writers.Await(30)

	o.Edit("relay: polling")
	o.Must("apply", "--yes")
	requireNoStream(t, o)
	requireWhole(t, o, writers)
}

func TestRowsFromBeforeTheFirstApplyArePublished(t *testing.T) {
	t.Parallel()
	o := deliverytest.New(t)
	o.Exec(o.Must("sql").Stdout)
	o.Fill(50, 5)
	o.Age("30 days")
	writers := o.StartWriters()

	o.Must("apply", "--yes")
	requireWhole(t, o, writers)
}

func TestAPausedOrKilledLeaderIsReplacedAndReordersNothing(t *testing.T) {
	t.Parallel()
	o := deliverytest.Polling(t)
	writers := o.StartWriters()
	first := serve(t, o)
	awaitLeader(t, o, first)
	second := serve(t, o)

	o.Fill(12_000, 30) // so that it is stopped with batches in hand
	first.Signal(syscall.SIGSTOP)
	awaitLeader(t, o, second)
	writers.Await(20)
	o.AwaitArrival()

	first.Signal(syscall.SIGCONT)
	first.Await("the former leader to notice", func(r stacktest.Result) bool {
		return strings.Contains(r.Stderr, "polling relay stands by") || strings.Contains(r.Stderr, "polling relay failed")
	})
	o.Fill(3000, 30)
	second.Signal(os.Kill)
	awaitLeader(t, o, first)
	requireWhole(t, o, writers)
}
