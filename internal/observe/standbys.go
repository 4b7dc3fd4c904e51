package observe

import "regexp"

// StandbyNames is the value of synchronous_standby_names.
type StandbyNames string

// PostgreSQL matches the list against every WAL sender's application_name, a logical one's too.
var admitsConnector = regexp.MustCompile(`(?i)(^|[\s,(])(\*|"\*"|"Debezium Streaming")($|[\s,)])`)

// Fault says why the setting is unsafe beside a connector, or returns "". The connector confirms only what has committed,
// so once it is the synchronous standby it and the writers wait for each other for ever.
func (names StandbyNames) Fault() string {
	if !admitsConnector.MatchString(string(names)) {
		return ""
	}
	return "synchronous_standby_names matches the connector, which PostgreSQL may then take for the synchronous standby: " +
		"every commit on the server would hang; list the real standbys by their application_name"
}
