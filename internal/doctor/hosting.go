package doctor

import (
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/outbox/outbox/internal/check"
	"github.com/outbox/outbox/internal/observe"
)

// hosting is who runs a server, which decides how it is changed. Fixes leave in capitals what SQL cannot tell us.
type hosting string

const (
	selfHosted hosting = ""
	rds        hosting = observe.RDSAdmin
	cloudSQL   hosting = observe.CloudSQLAdmin
	azure      hosting = observe.AzureAdmin
)

func hostingOf(db *observe.Setup) hosting {
	for _, h := range []hosting{rds, cloudSQL, azure} {
		if _, found := db.Roles[string(h)]; found {
			return h
		}
	}
	return selfHosted
}

// takesEffect says when a changed setting is used.
type takesEffect bool

const (
	onRestart takesEffect = true
	onReload  takesEffect = false
)

// set returns the commands that change a setting. A number is in the setting's base unit, which every form takes.
func (h hosting) set(name, value string, when takesEffect) string {
	var change, restart string
	switch h {
	case rds:
		method := map[takesEffect]string{onRestart: "pending-reboot", onReload: "immediate"}[when]
		change = fmt.Sprintf(`aws rds modify-db-parameter-group --db-parameter-group-name GROUP --parameters '[{"ParameterName": %q, "ParameterValue": %q, "ApplyMethod": %q}]'`+
			"\n# on Aurora: modify-db-cluster-parameter-group --db-cluster-parameter-group-name GROUP", name, value, method)
		restart = "aws rds reboot-db-instance --db-instance-identifier INSTANCE"
	case cloudSQL:
		flag := name + "=" + value
		if strings.Contains(value, ",") {
			flag = "^:^" + flag // gcloud's way to choose another separator
		}
		change = "gcloud sql instances patch INSTANCE --database-flags=" + flag + "\n# list the instance's other flags too, or they are cleared"
		restart = "# this restarts the instance"
	case azure:
		const server = "az postgres flexible-server %s --resource-group GROUP"
		change = fmt.Sprintf(server+" --server-name SERVER --name %s --value %s", "parameter set", name, check.ShellWord(value))
		restart = fmt.Sprintf(server+" --name SERVER", "restart")
	case selfHosted:
		change, restart = fmt.Sprintf("ALTER SYSTEM SET %s = '%s';", name, value), "-- then restart PostgreSQL"
		if when == onReload {
			change += "\nSELECT pg_reload_conf();"
		}
	}
	if when == onRestart {
		return change + "\n" + restart
	}
	return change
}

func (h hosting) enableLogicalDecoding() string {
	switch h {
	case rds:
		return h.set("rds.logical_replication", "1", onRestart)
	case cloudSQL:
		return h.set("cloudsql.logical_decoding", "on", onRestart)
	default:
		return h.set("wal_level", "logical", onRestart)
	}
}

func (h hosting) allowReplication(role string) string {
	statement := "ALTER ROLE " + ident(role) + " REPLICATION;"
	if h == rds {
		statement = "GRANT rds_replication TO " + ident(role) + ";"
	}
	if h != selfHosted {
		statement += " -- as a member of " + string(h)
	}
	return statement
}

func ident(parts ...string) string { return pgx.Identifier(parts).Sanitize() }
