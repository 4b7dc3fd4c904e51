// Package spec reads outbox.yaml: what a pipeline should look like.
package spec

// Pipeline is one outbox.yaml. After Load, every default is filled in.
type Pipeline struct {
	// Name names the connector, the slot and the publication.
	Name string `json:"name"`
	// Database is the one that holds the outbox table. A consuming team's file has none.
	Database *Database `json:"database,omitempty"`
	// Kafka is the cluster that carries the events.
	Kafka Kafka `json:"kafka"`
	// Relay moves rows to Kafka: debezium (the default) or polling.
	Relay Relay `json:"relay,omitempty"`
	// Connect is the Kafka Connect cluster that runs Debezium.
	Connect Connect `json:"connect,omitzero"`
	// MaxEventSize bounds an event's key, payload and header values together. The default is 1MB.
	MaxEventSize Size `json:"max_event_size,omitempty"`
	// Routes gives each aggregate type its topic.
	Routes map[string]Route `json:"routes,omitempty"`
	// Consumers lists the consumer groups by name.
	Consumers map[string]Consumer `json:"consumers,omitempty"`
}

// Relay is a way to move rows from the outbox table to Kafka.
type Relay string

// The relays.
const (
	Debezium Relay = "debezium"
	Polling  Relay = "polling"
)

// Payload is the kind of payload that the outbox table holds.
type Payload string

// The kinds of payload.
const (
	JSON  Payload = "json"
	Bytes Payload = "bytes"
)

// ColumnType is the PostgreSQL type that holds such a payload.
func (p Payload) ColumnType() string {
	if p == Bytes {
		return "bytea"
	}
	return "jsonb"
}

// Database is the source database.
type Database struct {
	// URL connects as the role that owns the outbox.
	URL Secret `json:"url"`
	// Schema holds the outbox table. The default is outbox.
	Schema string `json:"schema,omitempty"`
	// Payload is json (the default) or bytes.
	Payload Payload `json:"payload,omitempty"`
	// Retention is how long a delivered row is kept. The default is 3d.
	Retention Duration `json:"retention,omitempty"`
	// Writers are the roles that may insert events.
	Writers []string `json:"writers,omitempty"`
	// Table maps an outbox table that already exists, which is never altered.
	Table *Table `json:"table,omitempty"`
}

// Table is an outbox table that somebody else created.
type Table struct {
	// Name is the table's name within the schema.
	Name string `json:"name"`
	// Columns says which column holds what. The defaults are Debezium's.
	Columns Columns `json:"columns,omitzero"`
}

// Columns names the columns of an outbox table. An empty name means that the table has no such column.
type Columns struct {
	ID            string `json:"id,omitempty"`
	AggregateType string `json:"aggregate_type,omitempty"`
	AggregateID   string `json:"aggregate_id,omitempty"`
	EventType     string `json:"event_type,omitempty"`
	Payload       string `json:"payload,omitempty"`
	Version       string `json:"version,omitempty"`
	OccurredAt    string `json:"occurred_at,omitempty"`
	Traceparent   string `json:"traceparent,omitempty"`
	Metadata      string `json:"metadata,omitempty"`
	// Topic holds each row's topic. Without it, the aggregate type chooses the topic.
	Topic string `json:"topic,omitempty"`
	// Seq is an integer that rises in insert order.
	Seq string `json:"seq,omitempty"`
	// CreatedAt is the row's insert time.
	CreatedAt string `json:"created_at,omitempty"`
}

// Kafka says how to reach the brokers.
type Kafka struct {
	// Brokers is a list of host:port, or one string with commas.
	Brokers List `json:"brokers"`
	// ReplicationFactor is for new topics. The default is 3, or the number of brokers if there are fewer.
	ReplicationFactor int16 `json:"replication_factor,omitempty"`
}

// Connect says how to reach Kafka Connect, and how it reaches PostgreSQL.
type Connect struct {
	// URL is the address of a worker's REST API.
	URL Secret `json:"url,omitempty"`
	// External says that others run the connector, so the REST API is never called.
	External bool `json:"external,omitempty"`
	// Database is how Connect reaches PostgreSQL. Each key defaults from database.url.
	Database ConnectDatabase `json:"database,omitzero"`
	// Config holds raw connector settings, which override ours.
	Config map[string]string `json:"config,omitempty"`
}

// ConnectDatabase is the source database as the connector sees it.
type ConnectDatabase struct {
	Host     string `json:"host,omitempty"`
	Port     uint16 `json:"port,omitempty"`
	Name     string `json:"name,omitempty"`
	User     string `json:"user,omitempty"`
	Password Secret `json:"password,omitempty"`
	SSLMode  string `json:"sslmode,omitempty"`
}

// Route is where one aggregate type's events go.
type Route struct {
	// Topic defaults to outbox.event.<aggregate type>.
	Topic string `json:"topic,omitempty"`
	// Partitions defaults to 12.
	Partitions int32 `json:"partitions,omitempty"`
	// Retention is how long Kafka keeps the events. The default is 7d.
	Retention Duration `json:"retention,omitempty"`
	// Config holds further topic settings.
	Config map[string]string `json:"config,omitempty"`
}

// Consumer is one consumer group.
type Consumer struct {
	// Topics are those that the group reads.
	Topics []string `json:"topics"`
	// Database is the URL of the database that holds the group's claims and dead letters.
	Database Secret `json:"database,omitempty"`
	// Retention is how long claims are kept. The default is 14d.
	Retention Duration `json:"retention,omitempty"`
}
