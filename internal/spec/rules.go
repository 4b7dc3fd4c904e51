package spec

import (
	"cmp"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

var (
	pipelineName = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,62}$`)
	slotName     = regexp.MustCompile(`^[a-z0-9_]{1,63}$`)
	topicName    = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)
	// hostName is also all that Debezium accepts as a host.
	hostName = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)
)

// maxIdentifier is the length at which PostgreSQL cuts a name short.
const maxIdentifier = 63

// require reports a fault unless ok.
func (s *source) require(ok bool, at path, format string, args ...any) {
	if !ok {
		s.report(at, format, args...)
	}
}

// check applies the rules that concern one pipeline.
func (p *Pipeline) check() {
	s := p.source
	s.require(pipelineName.MatchString(p.Name), path{"name"},
		"must be a lower-case letter followed by up to 62 of a-z, 0-9, _ and -, since it names a replication slot")
	p.checkKafka()
	p.checkConsumers()
	if p.Database == nil {
		for _, key := range []string{"relay", "connect", "routes"} {
			s.require(!s.has(key) || !s.isSound(path{"database"}), path{key},
				"needs a database; a consuming team's file holds only name, kafka and consumers")
		}
		s.require(s.has("consumers") || len(s.problems) > 0, path{"database"}, "is missing, and so is consumers: give one or both")
		return
	}
	p.checkDatabase()
	p.checkConnect()
	p.checkRoutes()
}

func (p *Pipeline) checkKafka() {
	s, at := p.source, path{"kafka", "brokers"}
	s.require(len(p.Kafka.Brokers) > 0 || s.has(at.with("0")...) && !s.isSound(at.with("0")), at, "names no broker")
	for i, broker := range p.Kafka.Brokers {
		s.require(isBroker(broker), at, "must be host:port, without a scheme or a login, and entry %d is not", i+1)
	}
	s.checkTLS(p.Kafka.TLS, path{"kafka", "tls"})
}

func (s *source) checkTLS(t *TLS, at path) {
	if t == nil {
		return
	}
	s.require(t.CertFile == "" || s.has(at.with("key_file")...), at.with("key_file"), "is missing: cert_file needs it")
	s.require(t.KeyFile == "" || s.has(at.with("cert_file")...), at.with("cert_file"), "is missing: key_file needs it")
	for key, file := range map[string]string{"ca_file": t.CAFile, "cert_file": t.CertFile, "key_file": t.KeyFile} {
		s.require(!strings.Contains(file, "-----BEGIN"), at.with(key), "must be the path of a PEM file, not its content")
	}
}

func (s *source) checkIdentifier(name string, at path) {
	s.require(name != "" && len(name) <= maxIdentifier, at, "must be 1 to %d bytes long, as PostgreSQL's names are", maxIdentifier)
}

func (s *source) checkDatabaseURL(url Secret, at path) {
	err := CheckDatabaseURL(url)
	s.require(err == nil, at, "%v", err)
}

func (p *Pipeline) checkDatabase() {
	s, db, at := p.source, p.Database, path{"database"}
	s.checkDatabaseURL(db.URL, at.with("url"))
	s.checkIdentifier(db.Schema, at.with("schema"))
	s.require(!strings.HasPrefix(db.Schema, "pg_"), at.with("schema"), "starts with pg_, which PostgreSQL keeps for itself")
	for i, role := range db.Writers {
		s.checkIdentifier(role, at.with("writers").with(strconv.Itoa(i)))
	}
	if db.Table == nil {
		return
	}
	s.require(p.Relay != Polling, path{"relay"}, "cannot be polling for a mapped table, which has no guard to order its rows: use debezium")
	s.require(len(db.Writers) == 0, at.with("writers"), "cannot be used with a mapped table, whose grants are never changed")
	at = at.with("table")
	s.checkIdentifier(db.Table.Name, at.with("name"))
	columns := reflect.ValueOf(db.Table.Columns)
	for _, f := range fieldsOf(columns.Type()) {
		if name, at := columns.Field(f.index).String(), at.with("columns").with(f.key); name != "" {
			s.checkIdentifier(name, at)
			s.require(!strings.ContainsAny(name, ",:") && name == strings.TrimSpace(name), at,
				"has a comma, a colon or a space at one end, which Debezium's settings cannot express")
		}
	}
}

func (p *Pipeline) checkConnect() {
	s, c, at := p.source, p.Connect, path{"connect"}
	if s.has("connect", "url") {
		u, err := parseHTTP(c.URL)
		s.require(err == nil, at.with("url"), "%v", err)
		s.require(err != nil || c.TLS == nil || u.Scheme == "https", at.with("tls"), "has no effect on an http URL: use https in connect.url")
		s.require(!c.External, at.with("url"), "is never called when connect.external is true: remove one of them")
	} else {
		s.require(c.External || !p.UsesDebezium() || !s.isSound(path{"relay"}) || !s.isSound(at.with("external")), at.with("url"),
			"is missing: give the address of Kafka Connect, or set connect.external: true, or relay: polling")
	}
	s.checkTLS(c.TLS, at.with("tls"))
	basic := s.has("connect", "auth", "user")
	s.require(basic == s.has("connect", "auth", "password") && (!basic || !s.has("connect", "auth", "token")), at.with("auth"),
		"must hold a user and a password, or a token")
	s.require(c.Strimzi == nil || c.External, at.with("strimzi"), "needs connect.external: true")
	if !p.UsesDebezium() {
		return
	}
	s.require(slotName.MatchString(p.Slot()) || c.Config["slot.name"] == "", path{"connect", "config", "slot.name"},
		"must be 1 to 63 of a-z, 0-9 and _, and no placeholder")
	for _, key := range []string{"name", "publication.name", "topic.prefix"} {
		s.require(!strings.Contains(c.Config[key], "${"), path{"connect", "config", key}, "cannot be a placeholder, since outbox-ctl must know it too")
	}
	s.require(IsConnectorName(p.Connector()) || c.Config["name"] == "", path{"connect", "config", "name"}, "%s", ConnectorNameRule)
	if c.AsWritten {
		s.require(p.Database.Table != nil, at.with("as_written"), "needs database.table, to say which table the connector reads")
		s.require(!s.has("connect", "database"), at.with("database"), "has no effect with as_written: use the database.* keys of connect.config")
		s.require(p.TopicPrefix() != "", path{"connect", "config", "topic.prefix"}, "is missing")
	} else if s.isSound(path{"database", "url"}) {
		s.require(hostName.MatchString(c.Database.Host) || strings.Contains(c.Database.Host, "${"), path{"connect", "database", "host"},
			"must be one name or IPv4 address: Debezium cannot use a socket, an IPv6 address or several hosts")
		// Debezium pastes the name into a JDBC URL, and looks its slot up by the same text, so no escaping works.
		s.require(!strings.ContainsAny(c.Database.Name, "+%/?") || strings.Contains(c.Database.Name, "${"), path{"connect", "database", "name"},
			"holds +, %%, / or ?, with which Debezium cannot reach a database: rename the database, or use relay: polling")
	}
}

func (s *source) checkTopic(topic string, at path) {
	s.require(IsTopic(topic), at,
		"must be 1 to 249 of a-z, A-Z, 0-9, ., _ and -, as Kafka's topics are")
}

// IsTopic reports whether Kafka allows the name.
func IsTopic(name string) bool { return topicName.MatchString(name) && name != "." && name != ".." }

// ConnectorNameRule says, in words that follow a name, why IsConnectorName refuses it.
const ConnectorNameRule = `cannot be . or .., nor hold /, \, % or a control character: Connect would create the connector, but refuse every URL of it`

// IsConnectorName reports whether Connect's web server lets a URL name such a connector.
func IsConnectorName(name string) bool {
	return isPrintable(name) && !strings.ContainsAny(name, `/\%`) && name != "." && name != ".."
}

var notInName = regexp.MustCompile(`^[^a-z]+|[^a-z0-9_-]+`)

// NameFrom makes a legal name for a pipeline out of any text.
func NameFrom(text string) string {
	name := strings.Trim(notInName.ReplaceAllString(strings.ToLower(text), "-"), "-")
	return cmp.Or(name[:min(len(name), maxIdentifier)], "outbox")
}

func isPrintable(name string) bool {
	return name != "" && !strings.ContainsFunc(name, unicode.IsControl) && name == strings.TrimSpace(name)
}

func (p *Pipeline) checkRoutes() {
	s := p.source
	s.require(!s.has("routes", PingRoute), path{"routes", PingRoute}, "is reserved for outbox-ctl ping: use another aggregate type")
	for _, aggregateType := range slices.Sorted(maps.Keys(p.Routes)) {
		route, at := p.Routes[aggregateType], path{"routes", aggregateType}
		if aggregateType == PingRoute {
			continue
		}
		s.require(isPrintable(aggregateType), at, "is no usable aggregate type: it is empty, or has a control character or a space at one end")
		s.require(s.has(at.with("topic")...) || topicName.MatchString(route.Topic), at.with("topic"),
			"is missing, and the aggregate type does not make a legal topic name")
		s.checkTopic(route.Topic, at.with("topic"))
		s.require(!strings.HasPrefix(route.Topic, "__") && !strings.HasPrefix(route.Topic, PingRoute+"."), at.with("topic"),
			"starts with __ or %s., which are reserved", PingRoute)
		for setting, key := range map[string]string{"retention.ms": "the route's retention", "max.message.bytes": "max_event_size"} {
			_, set := route.Config[setting]
			s.require(!set, at.with("config").with(setting), "follows from %s: set that instead", key)
		}
	}
}

func (p *Pipeline) checkConsumers() {
	s := p.source
	for group, consumer := range p.Consumers {
		at := path{"consumers", group}
		s.require(isPrintable(group), at, "is no usable group name: it is empty, or has a control character or a space at one end")
		s.require(len(consumer.Topics) > 0, at.with("topics"), "names no topic")
		listed := map[string]bool{}
		for i, topic := range consumer.Topics {
			topicAt := at.with("topics")
			if item := topicAt.with(strconv.Itoa(i)); s.has(item...) {
				topicAt = item
			}
			s.checkTopic(topic, topicAt)
			s.require(!listed[topic], topicAt, "lists %s again", topic)
			listed[topic] = true
		}
		if s.has(at.with("database")...) {
			s.checkDatabaseURL(consumer.Database, at.with("database"))
		}
	}
}
