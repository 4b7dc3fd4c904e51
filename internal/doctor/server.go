package doctor

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/outbox/outbox/internal/check"
	"github.com/outbox/outbox/internal/observe"
	"github.com/outbox/outbox/internal/spec"
)

// Versions as in server_version_num.
const (
	oldestVersion   = 15_00_00
	failoverVersion = 17_00_00
	untestedVersion = 19_00_00
)

// source is a pipeline with the setup of its database.
type source struct {
	*observe.Setup
	spec *spec.Pipeline
	host hosting
	// slot is the pipeline's, or nil.
	slot *observe.Slot
}

func checkSource(s *spec.Pipeline, db *observe.Setup) check.Results {
	reached := checkServer("database", "database.url", db)
	if reached.Severity == check.Failure {
		return check.Results{reached}
	}
	src := source{Setup: db, spec: s, host: hostingOf(db)}
	src.slot = src.slotNamed(s.Slot())

	results := check.Results{reached, src.pooler(), src.ownerRole()}
	if len(s.Database.Writers) > 0 {
		results = append(results, src.writerRoles())
	}
	if !s.UsesDebezium() {
		return results
	}
	results = append(results, src.connectorRole(), src.walLevel(), src.freeSlots(), src.freeSenders(), src.walCap())
	return slices.Concat(results, src.idleTimeout(), src.standbyNames(), src.failover())
}

// checkServer says whether a database can be used at all. key is where the file names it.
func checkServer(name, key string, db *observe.Setup) check.Result {
	found := fmt.Sprintf("PostgreSQL %d.%d, database %s, as %s", db.Version/1_00_00, db.Version%1_00_00, db.Name, db.Login)
	switch {
	case db.Err != nil:
		return check.Fail(name, db.Err.Error(), "start the server, or correct "+key)
	case db.Standby:
		return check.Fail(name, key+" leads to a standby, which takes no writes", "point "+key+" at the primary")
	case db.Version < oldestVersion:
		return check.Fail(name, found+": too old", "upgrade to PostgreSQL 15 or later")
	case db.Version >= untestedVersion:
		return check.Warn(name, found+": newer than this release was tested with", "upgrade outbox-ctl, or use PostgreSQL 15 to 18")
	}
	return check.Pass(name, found)
}

func (src source) slotNamed(name string) *observe.Slot {
	if i := slices.IndexFunc(src.Slots, func(s observe.Slot) bool { return s.Name == name }); i >= 0 {
		return &src.Slots[i]
	}
	return nil
}

func (src source) pooler() check.Result {
	const name = "pooler"
	connector := src.spec.Connect.Database
	switch {
	case !src.Pooled:
		return check.Pass(name, "database.url leads straight to PostgreSQL")
	case src.ReplicationErr != nil && connector.Host == src.Host && connector.Port == src.Port:
		return check.Fail(name, "the connector would go through the pooler in database.url, which refuses replication connections: "+src.ReplicationErr.Error(),
			"point database.url at PostgreSQL itself, or give its address in connect.database.host and connect.database.port")
	case src.Prepares:
		return check.Warn(name, "database.url leads to a pooler or proxy, which may not keep prepared statements (PgBouncer does from 1.21, by default from 1.24)",
			"point database.url at PostgreSQL itself, or add default_query_exec_mode=exec to it")
	}
	return check.Pass(name, "database.url leads to a pooler or proxy, and uses no prepared statements")
}

func (src source) walLevel() check.Result {
	const name = "wal_level"
	if level := src.Settings[name]; level != "logical" {
		return check.Fail(name, "wal_level is "+level+", and Debezium needs logical (relay: polling does not)", src.host.enableLogicalDecoding())
	}
	return check.Pass(name, "logical")
}

// spare is how many slots or senders a fix adds, so that the next pipeline or backup needs no second restart.
const spare = 10

func (src source) freeSlots() check.Result {
	const name, setting = "replication_slots", "max_replication_slots"
	used, limit := len(src.Slots), src.Number(setting)
	found := fmt.Sprintf("%d of %d slots are in use", used, limit)
	if src.slot == nil && used >= limit {
		return check.Fail(name, found+", and the pipeline needs one (outbox-ctl slots shows any that are abandoned)",
			src.host.set(setting, strconv.Itoa(used+spare), onRestart))
	}
	return check.Pass(name, found)
}

func (src source) freeSenders() check.Result {
	const name, setting = "wal_senders", "max_wal_senders"
	limit := src.Number(setting)
	found := fmt.Sprintf("%d of %d WAL senders are in use", src.Senders, limit)
	if streaming := src.slot != nil && src.slot.Active(); !streaming && src.Senders >= limit {
		cause := found + ", and the connector needs one"
		if len(src.Standbys) > 0 {
			cause += "; raise the limit on the standbys first"
		}
		return check.Fail(name, cause, src.host.set(setting, strconv.Itoa(src.Senders+spare), onRestart))
	}
	return check.Pass(name, found)
}

func (src source) walCap() check.Result {
	const name = "max_slot_wal_keep_size"
	// In MB. A healthy slot holds up to a minute of WAL, and more behind a long transaction.
	const least, suggested = 1024, 10240
	fix := src.host.set(name, strconv.Itoa(suggested), onReload)
	switch megabytes := src.Number(name); {
	case megabytes < 0:
		return check.Warn(name, "there is no cap, so a stopped connector's slot keeps WAL until the disk is full; set one that the disk can spare, in MB", fix)
	case megabytes < least:
		return check.Warn(name, fmt.Sprintf("the cap is %d MB, so a burst of writes or a short outage loses the slot", megabytes), fix)
	default:
		return check.Pass(name, fmt.Sprintf("a slot keeps at most %d MB of WAL", megabytes))
	}
}

// idleTimeout reports only a setting that is on, as it is new in PostgreSQL 18 and off by default.
func (src source) idleTimeout() check.Results {
	const name = "idle_replication_slot_timeout"
	const least, suggested = 24 * time.Hour, 72 * time.Hour
	switch timeout := time.Duration(src.Number(name)) * time.Second; {
	case timeout == 0:
		return nil
	case timeout < least:
		return check.Results{check.Warn(name, fmt.Sprintf("the slot is lost once the connector has been stopped for %s", spec.Duration(timeout)),
			src.host.set(name, strconv.Itoa(int(suggested.Seconds())), onReload))}
	default:
		return check.Results{check.Pass(name, spec.Duration(timeout).String())}
	}
}
