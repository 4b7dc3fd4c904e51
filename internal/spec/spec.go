// Package spec reads outbox.yaml: what a pipeline should look like.
//
// A file goes through three steps, each of which adds to one list of problems: decode.go fills the
// types below, defaults.go completes them, and rules.go checks how the values fit together.
// The comments on the fields are the text of the JSON Schema and of the reference in docs/file.md.
package spec

// Pipeline is one outbox.yaml. After Load, every default is filled in.
type Pipeline struct {
	// Names the connector, the slot and the publication: a lower-case letter, then up to 62 of a-z, 0-9, _ and -.
	Name string `json:"name"`
	// The database that holds the outbox table. A consuming team's file has none.
	Database *Database `json:"database,omitempty"`
	// The cluster that carries the events.
	Kafka Kafka `json:"kafka"`
	// What moves rows to Kafka. The default is debezium.
	Relay Relay `json:"relay,omitempty"`
	// The Kafka Connect cluster that runs Debezium.
	Connect Connect `json:"connect,omitzero"`
	// The most that an event's key, payload and header values may take together. The default is 1MB.
	MaxEventSize Size `json:"max_event_size,omitempty"`
	// Where events go, by aggregate type.
	Routes map[string]Route `json:"routes,omitempty"`
	// The consumer groups, by name.
	Consumers map[string]Consumer `json:"consumers,omitempty"`

	source *source
}

// Database is the source database.
type Database struct {
	// A PostgreSQL URL for the role that owns the outbox.
	URL Secret `json:"url"`
	// The schema of the outbox table. The default is outbox, or public for a mapped table.
	Schema string `json:"schema,omitempty"`
	// Whether payloads are JSON (jsonb) or bytes (bytea). The default is json.
	Payload Payload `json:"payload,omitempty"`
	// How long a delivered row is kept. The default is 3d.
	Retention Duration `json:"retention,omitempty"`
	// The roles that may insert events.
	Writers []string `json:"writers,omitempty"`
	// An outbox table that already exists, which is never altered.
	Table *Table `json:"table,omitempty"`
}

// Table is an outbox table that somebody else created.
type Table struct {
	// The table's name within the schema.
	Name string `json:"name"`
	// Which column holds what. The defaults are Debezium's.
	Columns Columns `json:"columns,omitzero"`
}

// Columns names the columns of an outbox table. An empty name means that the table has no such column.
type Columns struct {
	// The event's id. The default is id.
	ID string `json:"id,omitempty"`
	// Chooses the route. The default is aggregatetype.
	AggregateType string `json:"aggregate_type,omitempty"`
	// The record's key. The default is aggregateid.
	AggregateID string `json:"aggregate_id,omitempty"`
	// The event's type. The default is type; write none if there is no such column.
	EventType string `json:"event_type,omitempty"`
	// The record's value. The default is payload.
	Payload string `json:"payload,omitempty"`
	// The version of the payload's schema.
	Version string `json:"version,omitempty"`
	// When the event happened, as a timestamptz.
	OccurredAt string `json:"occurred_at,omitempty"`
	// A W3C trace context.
	Traceparent string `json:"traceparent,omitempty"`
	// A JSON object that travels as a header.
	Metadata string `json:"metadata,omitempty"`
	// Each row's topic. Without it, the aggregate type chooses the topic.
	Topic string `json:"topic,omitempty"`
	// An integer that rises in insert order.
	Seq string `json:"seq,omitempty"`
	// The row's insert time.
	CreatedAt string `json:"created_at,omitempty"`
}

// Kafka says how to reach the brokers.
type Kafka struct {
	// Each broker's host:port, as a list or as one string with commas.
	Brokers List `json:"brokers"`
	// Turns TLS on: true, or the files to use.
	TLS *TLS `json:"tls,omitempty"`
	// The login to the brokers.
	SASL *SASL `json:"sasl,omitempty"`
	// For new topics. The default is 3, or the number of brokers if there are fewer.
	ReplicationFactor int16 `json:"replication_factor,omitempty"`
}

// TLS names PEM files. A relative path starts at the folder of the file that holds it.
type TLS struct {
	// The authorities to trust, in PEM. The default is the system's.
	CAFile string `json:"ca_file,omitempty"`
	// The client's certificate for mutual TLS, in PEM.
	CertFile string `json:"cert_file,omitempty"`
	// The unencrypted private key of that certificate, in PEM.
	KeyFile string `json:"key_file,omitempty"`
	// The name that the server's certificate must have. The default is the host that is dialled.
	ServerName string `json:"server_name,omitempty"`
}

// SASL is a login to Kafka.
type SASL struct {
	// How the password is proved.
	Mechanism Mechanism `json:"mechanism"`
	// The user's name.
	User string `json:"user"`
	// The user's password.
	Password Secret `json:"password"`
}

// Connect says how to reach Kafka Connect, and how it reaches PostgreSQL.
type Connect struct {
	// The address of the REST API, such as http://localhost:8083.
	URL Secret `json:"url,omitempty"`
	// The login to the REST API: a user and a password, or a token.
	Auth Auth `json:"auth,omitzero"`
	// The files to use with an https URL.
	TLS *TLS `json:"tls,omitempty"`
	// Others run the connector: apply prints it, and the REST API is never called.
	External bool `json:"external,omitempty"`
	// Has apply print an external connector as a Strimzi KafkaConnector, and not as JSON.
	Strimzi *Strimzi `json:"strimzi,omitempty"`
	// How Connect reaches PostgreSQL. Each key defaults from database.url.
	Database ConnectDatabase `json:"database,omitzero"`
	// Raw connector settings, which override ours and are linted.
	Config map[string]string `json:"config,omitempty"`
	// Makes config the connector's whole configuration, with nothing of ours added. Needs database.table.
	AsWritten bool `json:"as_written,omitempty"`
	// The lint findings that you accept, by name: a setting's key, old-debezium or literal-password.
	Accept []string `json:"accept,omitempty"`
}

// Auth is a login to Connect.
type Auth struct {
	// The user for basic authentication.
	User string `json:"user,omitempty"`
	// The password for basic authentication.
	Password Secret `json:"password,omitempty"`
	// A bearer token.
	Token Secret `json:"token,omitempty"`
}

// Strimzi places a KafkaConnector resource.
type Strimzi struct {
	// The name of the KafkaConnect resource that runs the connector.
	Cluster string `json:"cluster"`
	// The namespace of that resource.
	Namespace string `json:"namespace,omitempty"`
}

// ConnectDatabase is the source database as the connector sees it.
type ConnectDatabase struct {
	// The server's name or IPv4 address.
	Host string `json:"host,omitempty"`
	// The server's port.
	Port uint16 `json:"port,omitempty"`
	// The database's name.
	Name string `json:"name,omitempty"`
	// The connector's role.
	User string `json:"user,omitempty"`
	// Best a placeholder that Connect resolves, such as ${env:NAME}. It defaults from database.url only for that URL's user.
	Password Secret `json:"password,omitempty"`
	// How the connection is protected.
	SSLMode SSLMode `json:"sslmode,omitempty"`
	// The path, on the workers, of the authorities to trust; or system, for the JVM's.
	SSLRootCert string `json:"sslrootcert,omitempty"`
}

// Route is where one aggregate type's events go.
type Route struct {
	// The default is outbox.event. followed by the aggregate type.
	Topic string `json:"topic,omitempty"`
	// The default is 12.
	Partitions int32 `json:"partitions,omitempty"`
	// How long Kafka keeps the events. The default is 7d.
	Retention Duration `json:"retention,omitempty"`
	// Further topic settings.
	Config map[string]string `json:"config,omitempty"`
}

// Consumer is one consumer group.
type Consumer struct {
	// The topics that the group reads.
	Topics []string `json:"topics"`
	// The URL of the database that holds the group's claims and dead letters.
	Database Secret `json:"database,omitempty"`
	// How long claims are kept: at least the outbox's retention plus the topic's. The default is 14d.
	Retention Duration `json:"retention,omitempty"`
}
