package connectors

import (
	"fmt"
	"slices"

	"github.com/outbox/outbox/internal/spec"
)

// ColumnFault says what our converters would make of a mapped table's column in place of its value, and the way out, or
// returns "". StringConverter writes an object's toString(), and nothing fails where that is not the object's content.
func ColumnFault(s *spec.Pipeline, column, columnType string) (effect, fix string) {
	// Whoever has overridden these, and accepted the lint's finding, has conversions of their own.
	own, desired := ours(s), Desired(s)
	conversions := []string{"binary.handling.mode", "key.converter", "value.converter", "header.converter"}
	if s.Connect.AsWritten || slices.ContainsFunc(conversions, func(key string) bool { return desired[key] != own[key] }) {
		return "", ""
	}
	c := s.Database.Outbox().Columns
	isBytes, takesBytes := columnType == "bytea", s.Database.Payload == spec.Bytes
	const onlyLength = "records would hold its length in place of its bytes"
	switch {
	case column == c.Payload && isBytes && !takesBytes:
		return onlyLength, fmt.Sprintf("set database.payload to %s", spec.Bytes)
	case column == c.Payload && !isBytes && takesBytes:
		return "each payload would be wrapped in a JSON schema", fmt.Sprintf("set database.payload to %s", spec.JSON)
	case column != c.Payload && isBytes:
		return onlyLength, "name a column of text, a uuid or an integer under database.table.columns"
	// The text of a numeric that has no declared scale holds the address of a Java array.
	case (column == c.ID || column == c.AggregateID) && columnType == "numeric" && desired["decimal.handling.mode"] != "string":
		return "one number could read differently in each record, which doubles or reorders events",
			"set decimal.handling.mode to string under connect.config"
	}
	return "", ""
}
