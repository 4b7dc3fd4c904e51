// Package backfill sends retained rows: those that Kafka lacks, before a relay starts, or those that an operator names.
// It never lets an event arrive after a newer one of its aggregate unless it is told to.
package backfill

import (
	"context"
	"fmt"
	"time"

	"github.com/outbox/outbox/internal/audit"
	"github.com/outbox/outbox/internal/cursor"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/relay"
)

// Options steer a job.
type Options struct {
	// AcceptReorder sends overtaken rows too.
	AcceptReorder bool
	// Auditor, if set, is used instead of a new one.
	Auditor *audit.Auditor
	// Read and Sent, if set, are called with the size of each batch that is read from Kafka and sent to it.
	Read, Sent func(n int)
}

func (o Options) verify(ctx context.Context, p *pipeline.Pipeline, wait time.Duration) (audit.Report, error) {
	if o.Auditor == nil {
		o.Auditor = audit.New(p)
	}
	return o.Auditor.Verify(ctx, audit.Options{Read: o.Read, Wait: wait})
}

// refresh replaces a stored report that the rows just sent have made untrue, since status goes by it.
func (o Options) refresh(ctx context.Context, before audit.Report) error {
	if before.Missing.Count+before.Expired.Count == 0 || !before.Table.Spec.OwnsTable() {
		return nil
	}
	_, err := o.verify(ctx, before.Table.Pipeline, 0)
	return err
}

// Result is what a job did.
type Result struct {
	Sent int64 `json:"sent"`
	// Overtaken rows were sent only with AcceptReorder.
	Overtaken Overtaken `json:"overtaken"`
}

// Gap is the rows that Kafka lacks.
type Gap struct {
	Report    audit.Report
	Overtaken Overtaken
	// unsent holds the missing and the pending rows, and the expired ones that may never have been sent.
	unsent cursor.Set
}

// Find audits the pipeline and returns what Kafka lacks.
func Find(ctx context.Context, p *pipeline.Pipeline, wait time.Duration, o Options) (Gap, error) {
	report, err := o.verify(ctx, p, wait)
	if err != nil {
		return Gap{}, err
	}
	delivered, err := presumedDelivered(ctx, report)
	if err != nil {
		return Gap{}, err
	}
	g := Gap{Report: report, unsent: report.Missing.Seqs.Union(report.Pending.Seqs).Union(report.Expired.Seqs.Minus(delivered))}
	if g.Overtaken, err = findOvertaken(ctx, report, g.unsent, Filter{}); err != nil || g.Overtaken.Events == 0 {
		return g, err
	}
	// A row that Kafka has after all is sent again: the copy breaks no order, and the audit reads it back.
	forerun, err := report.Forerun(ctx, g.Overtaken.seqs, o.Read)
	if err == nil && forerun.Runs() > 0 {
		g.Overtaken, err = findOvertaken(ctx, report, g.unsent.Minus(forerun), Filter{})
	}
	return g, err
}

// sendable is a set that was read by a walk up to a visible seq, so it holds no row without its unsent predecessors.
func (g Gap) sendable(o Options) cursor.Set {
	if o.AcceptReorder {
		return g.unsent
	}
	return g.unsent.Minus(g.Overtaken.seqs)
}

// Repairable reports whether Run would send a row that no relay is going to send.
func (g Gap) Repairable(o Options) bool { return g.sendable(o).Minus(g.Report.Pending.Seqs).Runs() > 0 }

// Run sends every row that has committed and that Kafka lacks, in seq order. It can be killed and repeated.
// A connector must not be running. If the pipeline has a slot, the caller has waited for a cursor.Fence that was
// taken after the slot was made, so that each row is either visible here or in the slot's reach.
func Run(ctx context.Context, p *pipeline.Pipeline, o Options) (Result, error) {
	g, err := findOrAll(ctx, p, o)
	if err != nil {
		return Result{}, err
	}
	t := g.Report.Table
	result := Result{Overtaken: g.Overtaken}
	if rows := g.sendable(o); rows.Runs() > 0 {
		if result.Sent, err = relay.Resend(ctx, t, relay.Selection{In: rows}, o.Sent); err != nil {
			return result, err
		}
	}
	if !p.Spec.OwnsTable() {
		return result, nil
	}
	if err := relay.StartFrom(ctx, t, g.dealtWith().Union(g.unsent)); err != nil {
		return result, err
	}
	return result, o.refresh(ctx, g.Report)
}

// HandOver tells the polling relay where to start: at every row that Kafka lacks and that can still arrive in order.
// Neither relay may be running. It returns the rows that are left out.
func HandOver(ctx context.Context, p *pipeline.Pipeline, o Options) (Overtaken, error) {
	g, err := findOrAll(ctx, p, o)
	if err != nil {
		return Overtaken{}, err
	}
	return g.Overtaken, relay.StartFrom(ctx, g.Report.Table, g.dealtWith().Union(g.unsent).Minus(g.sendable(o)))
}

func (g Gap) dealtWith() cursor.Set { return g.Report.Verified.Union(g.Report.Expired.Seqs) }

// findOrAll spares a table that no relay has ever served the audit, which would take its old rows for expired.
func findOrAll(ctx context.Context, p *pipeline.Pipeline, o Options) (Gap, error) {
	t, err := cursor.Open(ctx, p)
	if err != nil {
		return Gap{}, err
	}
	started := true
	if p.Spec.OwnsTable() {
		if err := p.DB.QueryRow(ctx, `select started from `+p.Table("relay")).Scan(&started); err != nil {
			return Gap{}, fmt.Errorf("read the relay's position: %w", err)
		}
	}
	if started {
		return Find(ctx, p, 0, o)
	}
	present, err := t.Fence(ctx)
	if err != nil {
		return Gap{}, err
	}
	var all cursor.Builder
	err = t.Walk(ctx, cursor.Through(present.Seq), t.Seqs(&all))
	return Gap{Report: audit.Report{Table: t}, Overtaken: Overtaken{Aggregates: []Aggregate{}}, unsent: all.Set()}, err
}
