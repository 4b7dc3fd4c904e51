// Package observe reads the present state of a pipeline's servers. It decides and changes nothing.
package observe

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/outbox/outbox/internal/pipeline"
)

// Observation is what a pipeline's servers said at about one moment.
// Each part has an Err of its own, and holds nothing else of use when that is set.
type Observation struct {
	// Database is nil for a consuming team's file.
	Database *Database
	Kafka    Kafka
	// Connect is nil where the pipeline has no Connect that we may call.
	Connect *Connect
	// Consumers holds, by group, each consumer that names a database.
	Consumers map[string]*Consumer
}

// Pipeline asks all servers at once. The number of round trips does not depend on the number of routes.
// It returns by the context's deadline, with the parts that had answered by then.
func Pipeline(ctx context.Context, p *pipeline.Pipeline) *Observation {
	o := &Observation{Consumers: map[string]*Consumer{}}
	var reads sync.WaitGroup
	if p.DB != nil {
		reads.Go(func() { o.Database = ReadDatabase(ctx, p) })
	}
	if p.Connect != nil {
		reads.Go(func() { o.Connect = ReadConnect(ctx, p) })
	}
	for group, db := range p.ConsumerDBs {
		consumer := &Consumer{}
		o.Consumers[group] = consumer
		reads.Go(func() { *consumer = readConsumer(ctx, db, group) })
	}
	o.Kafka = ReadKafka(ctx, p)
	reads.Wait()
	return o
}

// Err joins the errors of all parts.
func (o *Observation) Err() error {
	var errs []error
	if o.Database != nil {
		errs = append(errs, o.Database.Err)
	}
	errs = append(errs, o.Kafka.Err)
	if o.Connect != nil {
		errs = append(errs, o.Connect.Err)
	}
	for _, group := range slices.Sorted(maps.Keys(o.Consumers)) {
		errs = append(errs, o.Consumers[group].Err)
	}
	return errors.Join(errs...)
}
