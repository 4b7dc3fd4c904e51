package operations_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/health"
	"github.com/outbox/outbox/internal/stacktest"
)

func TestDroppedSlot(t *testing.T) {
	t.Parallel()
	o := streaming(t)
	o.stopConnector()
	o.write(6)
	o.sql("select pg_drop_replication_slot('$NAME')")
	o.write(6)

	dropped := o.diagnosis("slot", "does not exist")
	assert.Equal(t, dropped.Fix, named(o.status(), "connector").Fix, "resuming would not help")
	o.runFix(dropped, "outbox-ctl recover")
	o.whole()
}

func TestSlotNearsItsCapAndIsLost(t *testing.T) {
	t.Parallel()
	o := streaming(t, onOwnServer(stacktest.Postgres(t, "max_slot_wal_keep_size=64MB").URL()))
	o.stopConnector()
	o.write(6)

	watch := o.start("status", "--watch", "--interval=200ms")
	watch.Await("a first look", printed("left under the cap"))
	o.writeWAL(16)
	watch.Await("a forecast", printed("the slot reaches its cap in"))
	o.writeWAL(64)
	assert.Contains(t, o.diagnosis("wal", "retains").Fix, "outbox-ctl resume")

	o.writeWAL(32)
	o.sql("checkpoint")
	lost := o.diagnosis("slot", "is lost: PostgreSQL removed WAL that the connector had not read (max_slot_wal_keep_size = 64 MiB)")
	assert.Equal(t, "lost", o.status().Slot.WALStatus)
	o.write(6)
	o.runFix(lost, "outbox-ctl recover")
	o.whole()
}

func TestBrokenPublication(t *testing.T) {
	t.Parallel()
	for cause, statement := range map[string]string{
		"does not exist":              "drop publication $NAME",
		"does not include":            "alter publication $NAME drop table outbox.events",
		"lets only some rows through": "alter publication $NAME set table outbox.events where (aggregate_id <> '1')",
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			o := streaming(t)
			o.sql("%s", statement)
			o.write(6)
			o.runFix(o.diagnosis("publication", cause), "outbox-ctl recover")
			o.whole()
		})
	}
}

// The catalog, the slot and the connector are all as they should be, and no serve runs.
func TestRowsDroppedWithoutATrace(t *testing.T) {
	t.Parallel()
	o := streaming(t)
	o.sql("alter publication $NAME drop table outbox.events")
	o.Insert("lost", "{}")
	o.Insert("lost", "{}")
	o.sql("alter publication $NAME add table outbox.events")
	o.write(6)

	missing := o.diagnosis("delivery", "at least 2 committed events")
	report := o.status()
	assert.Equal(t, "RUNNING", report.Connector.State)
	assert.Len(t, report.Failures(), 1)

	o.runFix(missing, "outbox-ctl recover")
	o.whole()
}

func TestSlotMovedPastTheOffset(t *testing.T) {
	t.Parallel()
	o := streaming(t)
	o.stopConnector()
	o.write(6)
	o.sql("select pg_replication_slot_advance('$NAME', pg_current_wal_lsn())")

	o.runFix(o.diagnosis("offset", "is behind the slot"), "outbox-ctl recover")
	o.whole()
}

func TestOffsetAheadOfARestoredDatabase(t *testing.T) {
	t.Parallel()
	server := stacktest.Postgres(t)
	o := streaming(t, onOwnServer(server.URL()))
	backup, err := server.Backup(t.Context())
	require.NoError(t, err)
	o.writeWAL(96)
	o.write(6)
	o.until("the offset to follow", func(r health.Report) bool { return r.Slot != nil && r.Slot.Unconfirmed < 1<<20 })

	require.NoError(t, server.Restore(t.Context(), backup))
	o.DB.Reset()
	o.write(6)
	o.runFix(o.diagnosis("offset", "is ahead of the database's WAL"), "outbox-ctl recover")
	o.whole()
}

func TestLongTransactionHoldsWAL(t *testing.T) {
	t.Parallel()
	o := streaming(t, onOwnServer(stacktest.Postgres(t, "max_slot_wal_keep_size=160MB").URL()))
	tx, err := stacktest.Pool(t, o.DatabaseURL).Begin(t.Context())
	require.NoError(t, err)
	defer tx.Rollback(t.Context())
	_, err = tx.Exec(t.Context(), "create table forgotten ()")
	require.NoError(t, err)
	o.writeWAL(64)

	o.runFix(o.diagnosis("long_transaction", "has been open for", impatient), "select pg_terminate_backend")
	assert.Error(t, tx.Commit(t.Context()))
	o.whole()
}

func TestRetentionThatNothingEnforces(t *testing.T) {
	t.Parallel()
	o := operate(t, stacktest.Apply(t, "database: {retention: 1s}"))
	o.write(6)
	unpruned := o.until("old rows", func(r health.Report) bool { return r.Fails("retention") && published(r) }, impatient)

	o.runFix(named(unpruned, "retention"), "outbox-ctl prune")
	assert.Zero(t, o.count("select count(*) from outbox.events"))
	assert.Len(t, o.records(), 6)
	o.whole()
}

func TestSlotsNeedsOnlyADatabaseURL(t *testing.T) {
	t.Parallel()
	url := stacktest.Postgres(t).URL()
	assert.Contains(t, stacktest.Ctl(t, "slots", "--database-url", url).Stdout, "no replication slots")
	o := streaming(t, onOwnServer(url))
	o.sql("select pg_create_logical_replication_slot('abandoned', 'pgoutput')")
	o.sql("select pg_create_physical_replication_slot('old_standby', true)")
	o.writeWAL(32)

	slots := decode[[]health.ListedSlot](t, stacktest.Ctl(t, "slots", "--database-url", url, "-o", "json"))
	require.Len(t, slots, 3)
	abandoned, standby, ours := slots[0], slots[1], slots[2]
	assert.Equal(t, []bool{true, true, false}, []bool{abandoned.Orphan, standby.Orphan, ours.Orphan})
	assert.Greater(t, abandoned.Unconfirmed, health.Bytes(16<<20))
	assert.Greater(t, standby.Retained, health.Bytes(16<<20))

	text := o.Must("slots").Stdout
	assert.Regexp(t, `old_standby +- +physical +ORPHAN`, text)
	assert.Regexp(t, o.Name+` +\w+ +pgoutput +active`, text)
}
