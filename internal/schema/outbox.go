package schema

import (
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// SideTables are the small tables that the outbox migrations make beside the events.
var SideTables = []string{"routes", "pipeline", "relay", "audit", "outbox_version"}

// SideTablesIn lists them for a statement.
func SideTablesIn(schema string) string {
	names := make([]string, len(SideTables))
	for i, table := range SideTables {
		names[i] = pgx.Identifier{schema, table}.Sanitize()
	}
	return strings.Join(names, ", ")
}

// DropOutbox returns the SQL that removes all that the outbox migrations have made. The schema, which may hold other
// things, stays. Nothing cascades, so somebody's view of the events makes it fail.
func DropOutbox(schema string) string {
	return fmt.Sprintf(`
		drop table if exists %[1]s.events, %[2]s;
		drop function if exists %[1]s.admit_event(), %[1]s.refuse_update(), %[1]s.forget_delivery(),
			%[1]s.payload_from_bytes(bytea), %[1]s.event_exists(uuid)`, pgx.Identifier{schema}.Sanitize(), SideTablesIn(schema))
}
