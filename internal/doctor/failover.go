package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/outbox/outbox/internal/check"
	"github.com/outbox/outbox/internal/observe"
)

const (
	slotSyncName = "slot_sync"
	awaitedName  = "synchronized_standby_slots"
)

// failover checks that the slot survives the promotion of a standby, and that it waits for no standby in vain.
func (src source) failover() check.Results {
	awaited := strings.FieldsFunc(strings.ToLower(src.Settings[awaitedName]), func(r rune) bool { return strings.ContainsRune(`", `, r) })
	switch {
	case len(src.Standbys) == 0 && (len(awaited) == 0 || !src.failsOver()):
		return check.Results{check.Pass(slotSyncName, "no standby is connected")}
	case src.Version < failoverVersion:
		return check.Results{check.Warn(slotSyncName, "before PostgreSQL 17 a standby has no copy of the slot, so a failover loses it",
			"upgrade to PostgreSQL 17 or later; until then, run outbox-ctl recover after each failover")}
	case len(src.Standbys) == 0:
		return check.Results{src.awaitedSlots(awaited)}
	}
	return check.Results{src.slotSync(), src.awaitedSlots(awaited)}
}

// standbyNames reports only a fault, since most servers have no synchronous standby.
func (src source) standbyNames() check.Results {
	const name = "synchronous_standby_names"
	if fault := observe.StandbyNames(src.Settings[name]).Fault(); fault != "" {
		return check.Results{check.Fail(name, fault, src.host.set(name, "STANDBY", onReload))}
	}
	return nil
}

// failsOver reports whether the pipeline's slot is a failover slot, as apply makes a new one.
func (src source) failsOver() bool { return src.slot == nil || src.slot.Failover }

func (src source) slotSync() check.Result {
	switch {
	case !src.failsOver():
		return check.Warn(slotSyncName, "slot "+src.slot.Name+" is not a failover slot, so no standby copies it",
			"# while the connector is stopped, with the server's address and a role that may replicate:\n"+
				"psql -d "+check.ShellWord(replicationLogin(src.Name))+" -c 'ALTER_REPLICATION_SLOT "+src.slot.Name+" (FAILOVER true)'")
	case slices.ContainsFunc(src.Standbys, func(s observe.Standby) bool { return s.SyncsSlots }):
		return check.Pass(slotSyncName, "a standby copies the failover slots")
	}
	const cause = "no standby runs a slot sync worker, so a failover loses the slot; on each standby that may be promoted, turn it on"
	fix := src.host.set("sync_replication_slots", "on", onReload) + "\n" + src.host.set("hot_standby_feedback", "on", onReload)
	switch src.host {
	case selfHosted:
		fix += "\n-- the standby also needs primary_slot_name, and a dbname in primary_conninfo"
	case rds:
		fix += "\n" + src.host.set("rds.logical_slot_sync_dbname", "postgres", onReload)
	case cloudSQL, azure:
	}
	return check.Warn(slotSyncName, cause, fix)
}

func replicationLogin(database string) string {
	return "replication=database dbname='" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(database) + "'"
}

func (src source) awaitedSlots(awaited []string) check.Result {
	var live, dead []string
	for _, name := range awaited {
		if slot := src.slotNamed(name); slot != nil && slot.Database == "" && slot.Active() {
			live = append(live, name)
		} else {
			dead = append(dead, name)
		}
	}
	var connected []string
	for _, standby := range src.Standbys {
		if standby.Slot != "" {
			connected = append(connected, standby.Slot)
		}
	}
	slices.Sort(connected)
	await := func(slots []string) string { return src.host.set(awaitedName, strings.Join(slots, ","), onReload) }

	const ahead = "the connector can run ahead of the standbys, and publish events that a failover then takes back"
	switch {
	case dead != nil && src.failsOver():
		if live == nil {
			live = connected
		}
		return check.Fail(awaitedName, fmt.Sprintf("no event flows while the slot waits for %s, which no standby is streaming from; "+
			"bring that standby back, or stop waiting for it", strings.Join(dead, ", ")), await(live))
	case !src.failsOver():
		return check.Warn(awaitedName, "it holds back only failover slots, and "+src.slot.Name+" is none: "+ahead, "make it one, as "+slotSyncName+" says")
	case live != nil:
		return check.Pass(awaitedName, "events wait for "+strings.Join(live, ", "))
	case connected != nil:
		return check.Warn(awaitedName, "it is empty, so "+ahead, await(connected))
	}
	return check.Warn(awaitedName, "no standby streams through a slot, so "+ahead,
		"SELECT pg_create_physical_replication_slot('standby_1');\n-- set primary_slot_name = 'standby_1' on the standby, then run outbox-ctl doctor again")
}
