package schema

import (
	"fmt"

	"github.com/jackc/pgx/v5"
)

// DropOutbox returns the SQL that removes all that the outbox migrations have made. The schema, which may hold other
// things, stays. Nothing cascades, so somebody's view of the events makes it fail.
func DropOutbox(schema string) string {
	return fmt.Sprintf(`
		drop table if exists %[1]s.events, %[1]s.routes, %[1]s.pipeline, %[1]s.relay, %[1]s.audit, %[1]s.outbox_version;
		drop function if exists %[1]s.admit_event(), %[1]s.refuse_update(), %[1]s.forget_delivery(),
			%[1]s.payload_from_bytes(bytea), %[1]s.event_exists(uuid)`, pgx.Identifier{schema}.Sanitize())
}
