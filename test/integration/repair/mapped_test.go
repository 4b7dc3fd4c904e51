package repair_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/outbox/outbox/internal/audit"
	"github.com/outbox/outbox/internal/deliverytest"
)

const legacyTable = `create table "Legacy @box" (
	id uuid primary key default gen_random_uuid(), "Position" serial unique, inserted_at timestamptz not null default now(),
	aggregatetype varchar(255) not null default 'order', aggregateid bigint, type text, payload json, at timestamp(3), amount numeric)`

const legacyFile = `database: {retention: 3d, table: {name: Legacy @box, columns: {seq: Position, created_at: inserted_at, occurred_at: at}}}`

func TestAMappedTableIsAuditedRepairedAndPruned(t *testing.T) {
	t.Parallel()
	o := deliverytest.New(t, legacyFile)
	o.Exec(legacyTable)
	o.Apply()
	o.Exec(`insert into "Legacy @box" (aggregateid, type, payload, at) values
		(1, 'Created', '{"b":1,  "a":2}', '2026-01-02 03:04:05.678'), (2, null, null, null), (3, '', '""', '1960-01-01')`)
	awaitCopies(t, o, 3, 1)
	o.Must("republish", "--since", "1h", "--yes")
	for _, copies := range awaitCopies(t, o, 3, 2) {
		requireResentCopy(t, copies[0], copies[1])
	}

	dropSlot(t, o)
	lost := deliverytest.Value[string](o, `insert into "Legacy @box" (aggregateid, payload) values (1, '{}') returning id::text`)
	assert.Equal(t, []string{lost}, awaitMissing(t, o).Missing.IDs)
	o.Exec(`update "Legacy @box" set inserted_at = now() - interval '4 days' where aggregateid > 1`)
	assert.EqualValues(t, 2, ctlJSON[audit.PruneReport](t, o, 3, "prune").Deleted)

	assert.EqualValues(t, 1, mustRecover(t, o).Sent)
	assert.Equal(t, lost, o.Arrivals()["1"][1])
	assert.Equal(t, 1, deliverytest.Value[int](o, `select count(*) from pg_tables where schemaname not in ('pg_catalog', 'information_schema')`))
}

func TestCommandsRefuseAMappedTableThatLacksWhatTheyNeed(t *testing.T) {
	t.Parallel()
	verify, prune, recovery := []string{"verify"}, []string{"prune"}, []string{"recover", "--yes"}
	republish := []string{"republish", "--all", "--yes"}
	for message, c := range map[string]struct {
		edit     string
		commands [][]string
	}{
		"has no order column":       {"database: {table: {columns: {seq: null}}}", [][]string{verify, prune, recovery, republish}},
		"has no time column":        {"database: {table: {columns: {created_at: null}}}", [][]string{prune, {"republish", "--since", "1h", "--yes"}}},
		"create index concurrently": {"database: {table: {columns: {seq: aggregateid}}}", [][]string{verify}},
		"column amount":             {"database: {table: {columns: {version: amount}}}", [][]string{recovery, republish}},
		"sets value.converter":      {"connect: {config: {value.converter: org.apache.kafka.connect.json.JsonConverter}}", [][]string{recovery, republish}},
	} {
		t.Run(message, func(t *testing.T) {
			t.Parallel()
			o := deliverytest.New(t, legacyFile, c.edit)
			o.Exec(legacyTable)
			for _, args := range c.commands {
				ran := o.Ctl(args...)
				assert.Equal(t, 1, ran.Status, args)
				assert.Contains(t, ran.Stderr, message, args)
			}
		})
	}
}
