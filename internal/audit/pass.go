package audit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/cursor"
	"github.com/outbox/outbox/internal/spec"
)

const (
	// fencePatience covers the ordinary transactions of services. Longer ones are left for a later pass.
	fencePatience = 250 * time.Millisecond
	// saveEvery bounds the work that an interruption throws away.
	saveEvery = 5 * time.Second
)

// errAgain asks for a new pass, because this one has learnt that its survey of Kafka was not enough.
var errAgain = errors.New("the audit must start again")

// pass reads Kafka up to its present end once, and judges the rows that are left.
type pass struct {
	*checkpoint
	table    cursor.Table
	memory   *memory
	matcher  *matcher
	progress progress
	onRead   func(int)

	kafka map[string]topic
	read  int64
}

func (p *pass) run(ctx context.Context) (Report, error) {
	if d := p.memory.deadline; d != nil && p.progress.relay != spec.Debezium {
		p.memory.deadline = nil
	} else if d != nil && p.progress.confirmed >= d.lsn {
		p.due, p.memory.deadline = p.due.Union(d.rows), nil
	}
	stretches, err := p.survey(ctx)
	if err != nil {
		return Report{}, err
	}
	if err := p.settle(ctx, stretches); err != nil {
		return Report{}, err
	}
	err = p.readBack(ctx, stretches)
	if cut, ok := errors.AsType[*kgo.ErrDataLoss](err); ok {
		if err := p.forget(ctx, cut.Topic); err != nil {
			return Report{}, err
		}
		return Report{}, p.again(ctx)
	} else if err != nil {
		return Report{}, err
	}
	return p.conclude(ctx)
}

func (p *pass) again(ctx context.Context) error {
	if err := p.save(ctx, p.table, nil); err != nil {
		return err
	}
	return errAgain
}

// survey brings the marks in line with Kafka, and returns what there is to read.
func (p *pass) survey(ctx context.Context) (map[partition]stretch, error) {
	for route := range p.table.Spec.Routes {
		p.watch(p.table.Spec.TopicFor(route))
	}
	var err error
	if p.kafka, err = survey(ctx, p.table.Pipeline, slices.Collect(maps.Keys(p.topics))); err != nil {
		return nil, fmt.Errorf("kafka: %w", err)
	}
	stretches := map[partition]stretch{}
	for name := range p.topics {
		t := p.kafka[name]
		if m := p.topics[name]; m.ID != "" && m.void(t, p.progress.now) {
			if err := p.forget(ctx, name); err != nil {
				return nil, err
			}
		}
		m := p.topics[name]
		m.ID, m.Retention = t.id, t.retention
		for number := range t.partitions {
			stretches[partition{name, number}] = m.unread(t, number, p.progress.now)
		}
	}
	return stretches, nil
}

// watch adds a topic to those that are read, and reports whether it is new. The canary is no event.
func (p *pass) watch(name string) bool {
	isNew := p.topics[name] == nil && name != p.table.Spec.PingTopic()
	if isNew {
		p.topics[name] = &topicMark{Partitions: map[int32]*mark{}}
	}
	return isNew
}

// forget makes the topic's rows unverified again, but for those that its retention would have removed anyway.
func (p *pass) forget(ctx context.Context, name string) error {
	t := p.table
	var rows cursor.Builder
	query := t.Seqs(&rows)
	query.Where = fmt.Sprintf(`%s = any(@routes) and coalesce(%s > @since, true)`, t.Route(), t.CreatedAt())
	query.Args = pgx.NamedArgs{"routes": t.RoutesOf(name), "since": p.progress.now.Add(-p.topics[name].Retention)}
	if err := t.Walk(ctx, p.verified, query); err != nil {
		return err
	}
	p.verified, p.due = p.verified.Minus(rows.Set()), p.due.Union(p.verified)
	p.topics[name] = &topicMark{Partitions: map[int32]*mark{}}
	p.memory.settled.ends, p.memory.waiting = nil, nil
	return nil
}

// settle moves the horizon as far as the table's writers allow.
func (p *pass) settle(ctx context.Context, stretches map[partition]stretch) error {
	m := p.memory
	if m.waiting != nil {
		if passed, err := p.table.Passed(ctx, m.waiting.fence); err != nil || !passed {
			return err
		}
		m.settled, m.waiting = *m.waiting, nil
	}
	next := horizon{ends: map[partition]int64{}}
	for at, s := range stretches {
		next.ends[at] = s.end
	}
	var err error
	if next.fence, err = p.table.Fence(ctx); err != nil {
		return err
	}
	passed, err := p.table.Await(ctx, next.fence, fencePatience)
	if passed {
		m.settled = next
	} else {
		m.waiting = &next
	}
	return err
}

func (p *pass) readBack(ctx context.Context, stretches map[partition]stretch) error {
	// A partition's mark stays before a record whose row may still appear, so that a later pass reads it again.
	held := map[partition]bool{}
	nextSave := time.Now().Add(saveEvery)
	return fetch(ctx, p.table.Pipeline, stretches, func(runs [][]*kgo.Record) error {
		found, strays, err := p.matcher.match(ctx, runs)
		if err != nil {
			return err
		}
		p.verified = p.verified.Union(found)
		for i, run := range runs {
			at := partition{run[0].Topic, run[0].Partition}
			m := p.topics[at.topic]
			if strays[i] {
				m.Partitions[at.number].noteStrays(run, p.pruneBefore())
				held[at] = held[at] || run[len(run)-1].Offset >= p.memory.settled.ends[at]
			}
			if !held[at] {
				m.advance(p.kafka[at.topic], run, p.progress.now)
			}
			if p.read += int64(len(run)); p.onRead != nil {
				p.onRead(len(run))
			}
		}

		if began := time.Now(); began.After(nextSave) {
			if err := p.closeGaps(ctx); err != nil {
				return err
			}
			err = p.save(ctx, p.table, nil)
			nextSave = time.Now().Add(max(saveEvery, 5*time.Since(began)))
		}
		return err
	})
}

// closeGaps keeps the verified set small. A mapped table's seqs may be drawn long before their INSERT, so there
// a gap is never closed, and only what lies below the first row is let go.
func (p *pass) closeGaps(ctx context.Context) error {
	t := p.table
	if !t.Spec.OwnsTable() {
		var first int64
		err := t.DB.QueryRow(ctx, fmt.Sprintf(`select coalesce(min(%s), 0) from %s e`, t.Seq(), t.Events())).Scan(&first)
		if err != nil {
			return fmt.Errorf("read %s: %w", t.Events(), err)
		}
		p.verified = p.verified.After(first - 1)
		return nil
	}
	vacant, err := t.Vacant(ctx, p.final().Minus(p.verified))
	p.verified = p.verified.Union(vacant)
	return err
}

// final holds the seqs in which no further row can appear.
func (p *pass) final() cursor.Set { return cursor.Through(p.memory.settled.fence.Seq) }

func (p *pass) pruneBefore() time.Time {
	return p.progress.now.Add(-time.Duration(p.table.Spec.Database.Retention))
}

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
	if newTopic { // of a route that the file no longer has, or not yet
		return Report{}, p.again(ctx)
	}

	p.verified = p.verified.Union(canaries.Set())
	report := Report{
		CheckedAt: p.progress.now.UTC(), Read: p.read, Verified: p.verified, Table: p.table,
		Missing: tallies[missing].finding(), Pending: tallies[pending].finding(), Expired: tallies[expired].finding(),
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
