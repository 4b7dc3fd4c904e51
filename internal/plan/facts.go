package plan

import (
	"context"

	"github.com/outbox/outbox/internal/check"
	"github.com/outbox/outbox/internal/connectors"
	"github.com/outbox/outbox/internal/observe"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/schema"
	"github.com/outbox/outbox/internal/spec"
	"github.com/outbox/outbox/internal/topics"
)

// Options are what the operator adds to a file.
type Options struct {
	Allow []Risk
	// Together holds every file of the same call, whose topics may not exist yet.
	Together []*spec.Pipeline
}

// facts is everything that the plan for apply is decided from.
type facts struct {
	*observe.Observation
	outboxMigrations, dedupeMigrations []schema.Migration
	// lint judges the connector's config and the worker's Debezium.
	lint check.Results
	// filled marks the topics that hold records, among those for which that matters.
	filled map[string]bool
	// leftBehind marks the topics that exist, among those to which the connector would no longer write.
	leftBehind map[string]bool
	// trial is the worker's verdict on a config that is about to be stored.
	trial trial
}

// ForApply looks at the servers and returns the plan that makes them match the file. It changes nothing.
func ForApply(ctx context.Context, p *pipeline.Pipeline, options Options) (*Plan, error) {
	f, err := gather(ctx, p)
	if err != nil {
		return nil, err
	}
	plan := decide(p.Spec, f, options)
	if p.Spec.UsesDebezium() && p.Connect == nil {
		document, err := connectors.Export(Sized(p.Spec, f.Observation))
		plan.Connector = string(document)
		return plan, err
	}
	return plan, nil
}

func gather(ctx context.Context, p *pipeline.Pipeline) (f facts, err error) {
	s := p.Spec
	f.Observation = observe.Pipeline(ctx, p)
	if f.Connect != nil && f.Connect.Err != nil && !s.UsesDebezium() && f.Database != nil && f.Database.Slot == nil {
		f.Connect = nil // a pipeline that has moved to polling outlives its Connect
	}
	if err := f.Err(); err != nil {
		return f, err
	}
	if f.dedupeMigrations, err = schema.Dedupe(schema.DedupeName).Migrations(ctx); err != nil {
		return f, err
	}
	if s.OwnsTable() {
		if f.outboxMigrations, err = outboxSet(s).Migrations(ctx); err != nil {
			return f, err
		}
	}
	if f.filled, err = filledTopics(ctx, p, topicsAtStake(s, f.Observation)); err != nil || !s.UsesDebezium() {
		return f, err
	}
	f.lint = connectors.Lint(s)
	if f.Connect == nil {
		return f, nil
	}
	plugins, err := p.Connect.Plugins(ctx)
	if err != nil {
		return f, err
	}
	f.lint = append(f.lint, connectors.LintVersion(s, plugins))
	config, stored := connectors.Desired(Sized(s, f.Observation)), f.Connect.Connector
	if stored != nil {
		if f.leftBehind, err = sources(ctx, p, moves(s, stored.Config)); err != nil {
			return f, err
		}
	}
	// A config that the lint refuses may hold a password that must not be sent.
	if !f.lint.Failed() && (stored == nil || len(connectors.Diff(stored.Config, config)) > 0) {
		f.trial, err = try(ctx, p, config, stored)
	}
	return f, err
}

func outboxSet(s *spec.Pipeline) schema.Set {
	return schema.Outbox(s.Database.Schema, s.Database.Payload.ColumnType())
}

// filledTopics reports which of the topics hold records.
func filledTopics(ctx context.Context, p *pipeline.Pipeline, names []string) (map[string]bool, error) {
	filled := map[string]bool{}
	logs, err := topics.Retained(ctx, p, names...)
	for at, log := range logs {
		filled[at.Topic] = filled[at.Topic] || log.Len() > 0
	}
	return filled, err
}

// sources reports which of the moves start at a topic that exists.
func sources(ctx context.Context, p *pipeline.Pipeline, moves []move) (map[string]bool, error) {
	if len(moves) == 0 {
		return nil, nil
	}
	all, err := p.Admin.ListTopics(ctx)
	exists := map[string]bool{}
	for _, m := range moves {
		exists[m.from] = all.Has(m.from)
	}
	return exists, err
}
