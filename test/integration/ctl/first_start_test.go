package ctl_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/connectors"
	"github.com/outbox/outbox/internal/stacktest"
)

func TestARestartBeforeTheFirstEventIsSentSkipsNothing(t *testing.T) {
	t.Parallel()
	// With so short an interval, a heartbeat comes ahead of the first change, as it does on a worker that starts slowly.
	p := stacktest.NewPipeline(t, "max_event_size: 1kB", "database: {table: {name: legacy, columns: {event_type: none}}}",
		"connect: {config: {heartbeat.interval.ms: '1'}}")
	exec := func(statements ...string) {
		for _, statement := range statements {
			_, err := p.DB.Exec(t.Context(), statement)
			require.NoError(t, err)
		}
	}
	exec(`create table legacy (id uuid default gen_random_uuid(), aggregatetype text default 'order', aggregateid text, payload jsonb)`,
		`create publication `+p.Name+` for table legacy with (publish = 'insert')`,
		`select pg_create_logical_replication_slot('`+p.Name+`', 'pgoutput')`,
		`create table elsewhere as select generate_series(1, 200000)`,
		`insert into legacy (aggregateid, payload) values ('a', to_jsonb(repeat('x', 2000000))), ('a', '1')`)

	p.Ctl("apply", "--yes") // may end before or after the large row has failed the task
	clients := open(t, p)
	stacktest.Eventually(t, "the task to fail", func() bool {
		status, err := clients.Connect.Status(t.Context(), p.Name)
		require.NoError(t, err)
		return status.State() == connectors.Failed
	})

	p.Edit("max_event_size: 3MB", "connect: {config: null}")
	p.Must("apply", "--yes")
	exec(`insert into legacy (aggregateid, payload) values ('a', '2')`)
	var arrived []string
	stacktest.Eventually(t, "the last event", func() bool {
		arrived = firstArrivals(t, clients, p.Topic)["a"]
		return slices.Contains(arrived, "2")
	})
	assert.Equal(t, []string{"1", "2"}, arrived[1:], "after the large one")
}
