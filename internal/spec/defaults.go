package spec

import (
	"cmp"
	"net/url"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/outbox/outbox/internal/record"
)

const (
	// DefaultPartitions is the number of partitions of a route that names none.
	DefaultPartitions = 12
	// NoColumn says in a file that the table lacks a column which has a default name.
	NoColumn = "none"
	// externalPassword stands in the printed config of an external connector.
	externalPassword = "${env:OUTBOX_DATABASE_PASSWORD}"
)

func (p *Pipeline) fillDefaults() {
	p.Relay = cmp.Or(p.Relay, Debezium)
	p.MaxEventSize = cmp.Or(p.MaxEventSize, record.DefaultMaxEventSize)

	if db := p.Database; db != nil {
		if db.Table != nil {
			db.Schema = cmp.Or(db.Schema, "public")
			db.Table.Columns.fillDefaults()
		}
		db.Schema = cmp.Or(db.Schema, "outbox")
		db.Payload = cmp.Or(db.Payload, JSON)
		db.Retention = cmp.Or(db.Retention, 3*day)
		p.Connect.fillDatabase(db.URL)
	}
	if p.OwnsTable() {
		if p.Routes == nil {
			p.Routes = map[string]Route{}
		}
		p.Routes[PingRoute] = Route{Topic: p.PingTopic(), Partitions: 1}
	}
	for aggregateType, route := range p.Routes {
		route.Topic = p.TopicFor(aggregateType)
		route.Partitions = cmp.Or(route.Partitions, DefaultPartitions)
		route.Retention = cmp.Or(route.Retention, 7*day)
		p.Routes[aggregateType] = route
	}
	for group, consumer := range p.Consumers {
		consumer.Retention = cmp.Or(consumer.Retention, 14*day)
		p.Consumers[group] = consumer
	}
}

// fillDefaults takes the names that Debezium's event router expects.
func (c *Columns) fillDefaults() {
	c.ID = cmp.Or(c.ID, "id")
	c.AggregateType = cmp.Or(c.AggregateType, "aggregatetype")
	c.AggregateID = cmp.Or(c.AggregateID, "aggregateid")
	c.Payload = cmp.Or(c.Payload, "payload")
	if c.EventType = cmp.Or(c.EventType, "type"); c.EventType == NoColumn {
		c.EventType = ""
	}
}

// fillDatabase makes c.Database say what the connector will use: raw settings first, then its own keys, then the URL.
func (c *Connect) fillDatabase(databaseURL Secret) {
	own, err := parsePostgres(databaseURL)
	if err != nil {
		return // the rules report it
	}
	db := &c.Database
	rawPort, _ := strconv.ParseUint(c.Config["database.port"], 10, 16)
	db.Host = cmp.Or(c.Config["database.hostname"], db.Host, onlyHost(own))
	db.Port = cmp.Or(uint16(rawPort), db.Port, own.Port)
	db.Name = cmp.Or(c.Config["database.dbname"], db.Name, own.Database, own.User)
	db.User = cmp.Or(c.Config["database.user"], db.User, own.User)
	db.SSLMode = cmp.Or(db.SSLMode, sslMode(own))
	if u, err := url.Parse(string(databaseURL)); err == nil {
		db.SSLRootCert = cmp.Or(db.SSLRootCert, u.Query().Get("sslrootcert"))
	}
	switch {
	case db.Password != "":
	case c.External:
		db.Password = externalPassword
	case db.User == own.User: // the owner's password is never sent as another role's
		db.Password = Secret(own.Password)
	}
}

// onlyHost returns the URL's host, or "" if it has several, since Debezium takes one.
func onlyHost(config *pgconn.Config) string {
	for _, other := range config.Fallbacks {
		if other.Host != config.Host || other.Port != config.Port {
			return ""
		}
	}
	return config.Host
}

// sslMode recovers the mode from what pgx made of it, so that PGSSLMODE and service files count too.
func sslMode(config *pgconn.Config) SSLMode {
	first, triesTLS, triesPlain := config.TLSConfig, false, false
	for _, fallback := range config.Fallbacks {
		triesTLS = triesTLS || fallback.TLSConfig != nil
		triesPlain = triesPlain || fallback.TLSConfig == nil
	}
	switch {
	case first == nil && triesTLS:
		return "allow"
	case first == nil:
		return "disable"
	case triesPlain:
		return "prefer"
	case !first.InsecureSkipVerify:
		return "verify-full"
	case first.VerifyPeerCertificate != nil || first.VerifyConnection != nil:
		return "verify-ca"
	}
	return "require"
}
