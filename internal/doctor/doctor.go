// Package doctor checks what a pipeline needs from its servers and apply cannot provide: settings, roles, plugins and
// ACLs. Each check is a pure function from what was observed to a named result with its exact fix.
//
// A failure is something that would stop apply or the stream. Whatever only a later command needs is a warning.
package doctor

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/outbox/outbox/internal/check"
	"github.com/outbox/outbox/internal/connectors"
	"github.com/outbox/outbox/internal/observe"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/schema"
	"github.com/outbox/outbox/internal/spec"
)

// databasePatience bounds the wait for a server that has frozen.
const databasePatience = 9 * time.Second

// Run checks the pipeline's prerequisites on all its servers at once, and changes nothing.
// It leaves out the one check that takes seconds, and can only warn.
func Run(ctx context.Context, p *pipeline.Pipeline) check.Results {
	var source, kafka, connect check.Results
	groups := slices.Sorted(maps.Keys(p.ConsumerDBs))
	consumers := make(check.Results, len(groups))
	lint := connectors.Lint(p.Spec)

	databaseCtx, cancel := context.WithTimeout(ctx, databasePatience)
	defer cancel()
	var reads sync.WaitGroup
	if p.DB != nil {
		reads.Go(func() {
			source = checkSource(p.Spec, observe.ReadSetup(databaseCtx, p.DB, "the source database", sourceObjects(p.Spec)))
		})
	}
	for i, group := range groups {
		reads.Go(func() {
			objects := observe.Objects{Schema: schema.DedupeName, Table: "claims"}
			consumers[i] = checkConsumer(group, observe.ReadSetup(databaseCtx, p.ConsumerDBs[group], "the database of group "+group, objects))
		})
	}
	if p.Spec.UsesDebezium() {
		reads.Go(func() { connect = checkConnect(p.Spec, readWorker(ctx, p, !lint.Failed())) })
	}
	kafka = checkKafka(p.Spec, observe.ReadPermissions(ctx, p))
	reads.Wait()
	return slices.Concat(source, consumers, kafka, lint, connect)
}

// RunAll is Run, and then watches how often a running connector's offset is stored.
func RunAll(ctx context.Context, p *pipeline.Pipeline) check.Results {
	results := Run(ctx, p)
	if reached, _ := results.Named(connectName); reached.Severity == check.OK {
		results = append(results, checkFlush(watchFlush(ctx, p)))
	}
	return results
}

func sourceObjects(s *spec.Pipeline) observe.Objects {
	objects := observe.Objects{Schema: s.Database.Schema, Table: s.Database.Outbox().Name, Roles: slices.Clone(s.Database.Writers)}
	if s.UsesDebezium() {
		objects.Publication = s.Publication()
		objects.Roles = append(objects.Roles, s.Connect.Database.User)
	}
	return objects
}
