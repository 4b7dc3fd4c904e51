package observe

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/outbox/outbox/internal/cursor"
	"github.com/outbox/outbox/internal/spec"
)

// HasID returns an SQL condition that can use the index on the id column of the table e, and the value for its
// argument @ids. That leaves out the ids that the column's type cannot hold, which would be an error.
func (t *Table) HasID(s *spec.Pipeline, ids []string) (condition string, usable []string) {
	name := s.Database.Outbox().Columns.ID
	column, usable := cursor.Column(name), slices.Clone(ids)
	switch t.Columns[name] {
	case "uuid":
		const canonicalLength = 36
		return column + " = any(@ids::text[]::uuid[])", slices.DeleteFunc(usable, func(id string) bool {
			return len(id) != canonicalLength || uuid.Validate(id) != nil
		})
	case "smallint", "integer", "bigint":
		return column + " = any(@ids::text[]::bigint[])", slices.DeleteFunc(usable, func(id string) bool {
			_, err := strconv.ParseInt(id, 10, 64)
			return err != nil
		})
	}
	return column + "::text = any(@ids::text[])", slices.DeleteFunc(usable, func(id string) bool {
		return !utf8.ValidString(id) || strings.ContainsRune(id, 0)
	})
}
