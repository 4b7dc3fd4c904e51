package audit

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/outbox/outbox/internal/cursor"
	"github.com/outbox/outbox/internal/spec"
)

// conclude judges the rows that were not read back, and saves the checkpoint.
func (p *pass) conclude(ctx context.Context) (Report, error) {
	if err := p.closeGaps(ctx); err != nil {
		return Report{}, err
	}
	// Writers may be faster than this walk, so it ends at the rows of this moment.
	present, err := p.table.Fence(ctx)
	if err != nil {
		return Report{}, err
	}
	var tallies [expired + 1]tally
	var canaries cursor.Builder
	var newTopic bool
	pingTopic, pruneBefore := p.table.Spec.PingTopic(), p.pruneBefore()
	err = unverified(ctx, p.table, cursor.Through(present.Seq).Minus(p.verified), p.progress, func(r row) {
		if r.topic == pingTopic {
			canaries.Add(r.seq)
			return
		}
		newTopic = p.watch(r.topic) || newTopic
		tallies[judge(r, p.progress, p.due, p.topics[r.topic].Blind)].add(r, pruneBefore)
	})
	if err != nil {
		return Report{}, err
	}
	if newTopic { // of a route that was removed, or of a type that a mapped table has no route for
		return Report{}, p.again(ctx)
	}
	maps.DeleteFunc(p.topics, func(name string, _ *topicMark) bool {
		return p.retired(name) && !slices.ContainsFunc(tallies[:], func(t tally) bool { return t.Topics[name] > 0 })
	})

	p.verified = p.verified.Union(canaries.Set())
	report := Report{
		CheckedAt: p.progress.now.UTC(), Read: p.read, Verified: p.verified, Table: p.table, straysFrom: p.straysFrom(),
		Missing: tallies[missing].finding(), Pending: tallies[pending].finding(), Expired: tallies[expired].finding(),
	}
	for _, name := range slices.Sorted(maps.Keys(p.topics)) {
		if _, exists := p.kafka[name]; !exists && report.Missing.Topics[name]+report.Pending.Topics[name] > 0 {
			report.Absent = append(report.Absent, name)
		}
	}
	p.due = p.due.Union(p.verified).Union(report.Missing.Seqs).Union(report.Expired.Seqs)
	if err := p.setDeadline(ctx, report.Pending.Seqs); err != nil {
		return Report{}, err
	}
	return report, p.save(ctx, p.table, &report)
}

// setDeadline notes where the WAL stands, unless an earlier deadline still has rows to decide.
func (p *pass) setDeadline(ctx context.Context, waiting cursor.Set) error {
	m := p.memory
	if m.deadline != nil && m.deadline.rows.Intersect(waiting).Runs() > 0 {
		return nil
	}
	if m.deadline = nil; waiting.Runs() == 0 || p.progress.relay != spec.Debezium {
		return nil
	}
	d := deadline{rows: waiting}
	if p.table.Spec.OwnsTable() {
		d.rows = waiting.Union(p.final())
	}
	if err := p.table.DB.QueryRow(ctx, `select (pg_current_wal_insert_lsn() - '0/0')::int8`).Scan(&d.lsn); err != nil {
		return fmt.Errorf("read the position of the WAL: %w", err)
	}
	m.deadline = &d
	return nil
}
