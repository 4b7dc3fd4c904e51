// Package adopt describes a connector that somebody else wrote as an outbox.yaml.
//
// import prints that file, and a connector's JSON given to -f is loaded through it, so the rest of
// the product sees an ordinary pipeline: a mapped table, and a config that is applied as written.
package adopt

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/outbox/outbox/internal/connectors"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/spec"
)

// Imported is a running connector as a file.
type Imported struct {
	File string `json:"file"`
	// Variables must hold the connector's secrets, by the key of each, before the file is used.
	Variables map[string]string `json:"variables"`
	// Findings are what we would improve. The file accepts the refused ones, so that its plan is empty.
	Findings []connectors.Finding `json:"findings"`
}

// Import describes the named connector, its table and its topics as they are. It changes nothing.
func Import(ctx context.Context, variables spec.Variables, name string) (Imported, error) {
	if !spec.IsConnectorName(name) {
		return Imported{}, spec.Invalid("the connector's name %s", spec.ConnectorNameRule)
	}
	servers, err := open(ctx, variables)
	if err != nil {
		return Imported{}, err
	}
	defer servers.Close()
	config, err := servers.Connect.Config(ctx, name)
	if err != nil {
		return Imported{}, err
	}
	plugins, err := servers.Connect.Plugins(ctx)
	if err != nil {
		return Imported{}, err
	}
	d, err := describe(ctx, servers, config, nil)
	if err != nil {
		return Imported{}, fmt.Errorf("connector %s: %w", name, err)
	}
	d.leaveOutMissingTopics()

	file, err := d.file("connector "+name, variables)
	if err != nil {
		return Imported{}, err
	}
	parsed, err := spec.ParseAll(variables, file)
	if err != nil {
		return Imported{}, err
	}
	findings := slices.Concat(connectors.VersionFindings(parsed[0], plugins), connectors.Findings(parsed[0]), d.notes)
	for _, f := range findings {
		if f.Refused {
			d.accept = append(d.accept, f.Name)
		}
	}
	d.secrets = config.SecretVariables()
	file, err = d.file(file.Name, variables)
	return Imported{File: string(file.Text), Variables: d.secrets, Findings: findings}, err
}

// Options complete a connector's JSON with what a file would say.
type Options struct {
	Accept         []string // lint findings, by name
	AggregateTypes []string // whose topics are made although the table has no such row yet
}

// Load reads pipelines as spec.Load does, and also takes connectors' JSON, for which it asks the servers.
func Load(ctx context.Context, variables spec.Variables, options Options, paths ...string) ([]*spec.Pipeline, error) {
	files, err := spec.ReadAll(paths)
	if err != nil {
		return nil, err
	}
	if len(options.Accept)+len(options.AggregateTypes) > 0 && !slices.ContainsFunc(files, isConnectorJSON) {
		return nil, spec.Invalid("--accept and --aggregate-type go with a connector's JSON; outbox.yaml has connect.accept and routes")
	}
	for i, file := range files {
		if isConnectorJSON(file) {
			if files[i], err = translate(ctx, variables, options, file); err != nil {
				return nil, err
			}
		}
	}
	return spec.ParseAll(variables, files...)
}

func translate(ctx context.Context, variables spec.Variables, options Options, file spec.File) (spec.File, error) {
	config, err := parseConnector(file)
	if err != nil {
		return file, err
	}
	servers, err := open(ctx, variables)
	if err != nil {
		return file, err
	}
	defer servers.Close()
	d, err := describe(ctx, servers, config, options.AggregateTypes)
	if err == nil {
		err = d.checkPublishable(ctx, servers.DB)
	}
	if err != nil {
		return file, fmt.Errorf("%s: %w", file.Name, err)
	}
	d.accept = options.Accept
	return d.file(file.Name, variables)
}

// description is what the servers say of a connector.
type description struct {
	config connectors.Config
	table  table
	routes map[string]route // by the value of the routing column
	notes  []connectors.Finding

	accept  []string
	secrets map[string]string // the variable to write in place of a key's value
}

func describe(ctx context.Context, servers *pipeline.Pipeline, config connectors.Config, aggregateTypes []string) (*description, error) {
	router, routed := config.Router()
	switch {
	case !config.IsPostgres():
		return nil, spec.Invalid("connector.class must be %s", connectors.ConnectorClass)
	case !routed:
		return nil, spec.Invalid("it reads no outbox: none of its transforms is %s", connectors.RouterClass)
	case config["topic.prefix"] == "":
		return nil, spec.Invalid("topic.prefix is missing; before Debezium 2 it was called database.server.name")
	case config["plugin.name"] != "pgoutput":
		return nil, spec.Invalid("plugin.name must be pgoutput, the only decoder that works with publications")
	}
	d := &description{config: maps.Clone(config)}
	if err := d.findTable(ctx, servers.DB, router); err != nil {
		return nil, err
	}
	return d, d.findRoutes(ctx, servers, router, aggregateTypes)
}

func (d *description) note(name, cause, fix string) {
	d.notes = append(d.notes, connectors.Finding{Name: name, Cause: cause, Fix: fix})
}
