package observe

import (
	"fmt"
	"slices"

	"github.com/outbox/outbox/internal/spec"
)

// Publication is a publication as it bears on the outbox table.
type Publication struct {
	Inserts bool
	// OtherOperations is set when it also publishes updates, deletes or truncations.
	OtherOperations bool
	HasTable        bool
	// Shared is set when it covers other tables too.
	Shared    bool
	RowFilter string
	// Columns are those of the outbox table that it publishes.
	Columns []string
}

const publicationQuery = `
select p.pubinsert, p.pubupdate or p.pubdelete or p.pubtruncate, t.pubname is not null,
       p.puballtables or exists (
           select from pg_publication_tables o where o.pubname = p.pubname and (o.schemaname, o.tablename) <> ($2, $3)),
       coalesce(t.rowfilter, ''), t.attnames::text[]
from pg_publication p left join pg_publication_tables t on (t.pubname, t.schemaname, t.tablename) = (p.pubname, $2, $3)
where p.pubname = $1`

// PublicationFault says why events do not get through the pipeline's publication whole, or "" if they do.
// The words follow "publication NAME".
func (d *Database) PublicationFault(s *spec.Pipeline) string {
	table := s.Database.Outbox()
	switch p := d.Publication; {
	case p == nil:
		return "does not exist"
	case !p.HasTable || d.Table == nil:
		return fmt.Sprintf("does not include %s.%s", s.Database.Schema, table.Name)
	case !p.Inserts:
		return "does not publish inserts"
	case p.RowFilter != "":
		return "lets only some rows through: WHERE " + p.RowFilter
	}
	for _, column := range table.Columns.Carried() {
		if _, exists := d.Table.Columns[column]; exists && !slices.Contains(d.Publication.Columns, column) {
			return "leaves out the column " + column
		}
	}
	return ""
}
