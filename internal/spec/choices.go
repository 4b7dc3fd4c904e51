package spec

// choice is a type of which a file may hold only the listed values.
type choice interface{ choices() []string }

// Relay is a way to move rows from the outbox table to Kafka.
type Relay string

// The relays.
const (
	Debezium Relay = "debezium"
	Polling  Relay = "polling"
)

func (Relay) choices() []string { return []string{string(Debezium), string(Polling)} }

// Payload is the kind of payload that the outbox table holds.
type Payload string

// The kinds of payload.
const (
	JSON  Payload = "json"
	Bytes Payload = "bytes"
)

func (Payload) choices() []string { return []string{string(JSON), string(Bytes)} }

// ColumnType is the PostgreSQL type that holds such a payload.
func (p Payload) ColumnType() string {
	if p == Bytes {
		return "bytea"
	}
	return "jsonb"
}

// Mechanism is a SASL mechanism.
type Mechanism string

// The SASL mechanisms.
const (
	Plain       Mechanism = "PLAIN"
	ScramSHA256 Mechanism = "SCRAM-SHA-256"
	ScramSHA512 Mechanism = "SCRAM-SHA-512"
)

func (Mechanism) choices() []string {
	return []string{string(Plain), string(ScramSHA256), string(ScramSHA512)}
}

// SSLMode is one of PostgreSQL's values for sslmode.
type SSLMode string

func (SSLMode) choices() []string {
	return []string{"disable", "allow", "prefer", "require", "verify-ca", "verify-full"}
}
