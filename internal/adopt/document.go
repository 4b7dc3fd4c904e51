package adopt

import (
	"bytes"
	"cmp"
	"context"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/outbox/outbox/internal/connectors"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/spec"
)

// The variables that say where the servers are. A flag of the same meaning overrides each.
const (
	DatabaseURL  = "OUTBOX_DATABASE_URL"
	KafkaBrokers = "OUTBOX_KAFKA_BROKERS"
	ConnectURL   = "OUTBOX_CONNECT_URL"
)

// document is an outbox.yaml as it is written: with variables, and without defaults.
type document struct {
	Name     string `yaml:"name"`
	Database struct {
		URL     string       `yaml:"url"`
		Schema  string       `yaml:"schema,omitempty"`
		Payload spec.Payload `yaml:"payload,omitempty"`
		Table   struct {
			Name    string            `yaml:"name"`
			Columns map[string]string `yaml:"columns"`
		} `yaml:"table,omitempty"`
	} `yaml:"database"`
	Kafka struct {
		Brokers string             `yaml:"brokers"`
		TLS     *map[string]string `yaml:"tls,omitempty"` // empty, it turns TLS on
		SASL    map[string]string  `yaml:"sasl,omitempty"`
	} `yaml:"kafka"`
	Relay   spec.Relay `yaml:"relay,omitempty"`
	Connect struct {
		URL       string            `yaml:"url"`
		Auth      map[string]string `yaml:"auth,omitempty"`
		TLS       map[string]string `yaml:"tls,omitempty"`
		AsWritten bool              `yaml:"as_written,omitempty"`
		Accept    []string          `yaml:"accept,omitempty"`
		Config    connectors.Config `yaml:"config,omitempty"`
	} `yaml:"connect"`
	MaxEventSize int              `yaml:"max_event_size,omitempty"`
	Routes       map[string]route `yaml:"routes,omitempty"`
}

func reference(variable string) string { return "${" + variable + "}" }

// endpoints returns a document that refers to each of our variables that is set.
func endpoints(variables spec.Variables) document {
	section := func(start string, keys ...string) map[string]string {
		references := map[string]string{}
		for _, key := range keys {
			if value, _ := variables(start + strings.ToUpper(key)); value != "" {
				references[key] = reference(start + strings.ToUpper(key))
			}
		}
		return references
	}
	tlsKeys := []string{"ca_file", "cert_file", "key_file", "server_name"}

	var doc document
	doc.Database.URL, doc.Kafka.Brokers, doc.Connect.URL = reference(DatabaseURL), reference(KafkaBrokers), reference(ConnectURL)
	on, _ := variables("OUTBOX_KAFKA_TLS")
	if tls := section("OUTBOX_KAFKA_TLS_", tlsKeys...); len(tls) > 0 || on != "" && !strings.EqualFold(on, "false") {
		doc.Kafka.TLS = &tls
	}
	doc.Kafka.SASL = section("OUTBOX_KAFKA_SASL_", "mechanism", "user", "password")
	doc.Connect.TLS = section("OUTBOX_CONNECT_TLS_", tlsKeys...)
	doc.Connect.Auth = section("OUTBOX_CONNECT_AUTH_", "user", "password", "token")
	return doc
}

// open returns clients for the servers that the variables name.
func open(ctx context.Context, variables spec.Variables) (*pipeline.Pipeline, error) {
	var missing []string
	for _, variable := range []string{DatabaseURL, KafkaBrokers, ConnectURL} {
		if value, _ := variables(variable); value == "" {
			missing = append(missing, Flag(variable)+" or set "+variable)
		}
	}
	if missing != nil {
		return nil, spec.Invalid("say where the servers are: pass --%s", strings.Join(missing, "; --"))
	}
	doc := endpoints(variables)
	doc.Name, doc.Relay = "endpoints", spec.Polling // so that nothing is asked of a connector
	file, err := doc.encode("the OUTBOX_* variables")
	if err != nil {
		return nil, err
	}
	parsed, err := spec.ParseAll(variables, file)
	if err != nil {
		return nil, err
	}
	return pipeline.Open(ctx, parsed[0])
}

// Flag is the name of the flag that overrides a variable.
func Flag(variable string) string {
	return strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(variable, "OUTBOX_"), "_", "-"))
}

// producersLimit is Kafka's default for max.request.size.
const producersLimit = 1 << 20

func (d *description) file(name string, variables spec.Variables) (spec.File, error) {
	doc := endpoints(variables)
	doc.Name = spec.NameFrom(d.config["name"])

	c := d.table.columns
	doc.Database.Schema, doc.Database.Table.Name = spec.Literal(d.table.Schema), spec.Literal(d.table.Name)
	doc.Database.Table.Columns = map[string]string{
		"id": spec.Literal(c.ID), "aggregate_type": spec.Literal(c.AggregateType), "aggregate_id": spec.Literal(c.AggregateID),
		"event_type": spec.Literal(c.EventType), "payload": spec.Literal(c.Payload),
	}
	if d.table.Types[c.Payload] == "bytea" {
		doc.Database.Payload = spec.Bytes
	}

	doc.Connect.AsWritten, doc.Connect.Accept, doc.Connect.Config = true, d.accept, connectors.Config{}
	for key, value := range d.config {
		switch {
		case d.secrets[key] != "":
			doc.Connect.Config[spec.Literal(key)] = reference(d.secrets[key])
		case key == "name" && value == doc.Name, strings.HasPrefix(key, "__internal."):
		default:
			doc.Connect.Config[spec.Literal(key)] = spec.Literal(value)
		}
	}
	// A topic that apply makes must take whatever this producer sends, or later events overtake a refused one.
	limit, _ := strconv.Atoi(d.config["producer.override.max.request.size"])
	doc.MaxEventSize = min(max(cmp.Or(limit, producersLimit), spec.MinSize), spec.MaxSize)

	doc.Routes = map[string]route{}
	for value, r := range d.routes {
		doc.Routes[spec.Literal(value)] = r
	}
	return doc.encode(name)
}

func (doc document) encode(name string) (spec.File, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := encoder.Encode(doc)
	return spec.File{Name: name, Text: text.Bytes(), Derived: true}, err
}
