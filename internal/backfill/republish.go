package backfill

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/outbox/outbox/internal/audit"
	"github.com/outbox/outbox/internal/cursor"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/relay"
)

// Selection is the rows that a filter chose.
type Selection struct {
	// Events counts the rows to send, and Topics counts them by topic.
	Events int64            `json:"events"`
	Topics map[string]int64 `json:"topics"`
	// Pending counts chosen rows that are left to the relay. Sent from here, they could overtake one that was not chosen.
	Pending   int64     `json:"pending"`
	Overtaken Overtaken `json:"overtaken"`

	report audit.Report
	rows   relay.Selection
}

// Select finds the rows to republish, and sends nothing.
func Select(ctx context.Context, p *pipeline.Pipeline, f Filter, wait time.Duration, o Options) (Selection, error) {
	t, err := cursor.Open(ctx, p)
	if err != nil {
		return Selection{}, err
	}
	if !f.Since.IsZero() || !f.Until.IsZero() {
		if err := t.NeedTime(); err != nil {
			return Selection{}, err
		}
	}
	if err := relay.CanResend(ctx, t); err != nil {
		return Selection{}, err
	}
	report, err := o.verify(ctx, p, wait)
	if err != nil {
		return Selection{}, err
	}

	s := Selection{report: report, Topics: map[string]int64{}}
	absent := report.Missing.Seqs.Union(report.Expired.Seqs)
	if s.Overtaken, err = findOvertaken(ctx, report, absent, f); err != nil {
		return s, err
	}
	if !o.AcceptReorder {
		absent = absent.Minus(s.Overtaken.seqs)
	}
	s.rows.In = report.Verified.Union(absent)
	s.rows.Where, s.rows.Args = f.condition(t)
	return s, s.count(ctx, report.Pending.Seqs)
}

func (s *Selection) count(ctx context.Context, pending cursor.Set) error {
	t := s.report.Table
	args := t.Args(s.rows.Args)
	args["in"], args["pending"] = s.rows.In.String(), pending.String()
	rows, _ := t.DB.Query(ctx, fmt.Sprintf(`select %[3]s, count(*) filter (where %[2]s::int8 <@ @in::int8multirange),
		count(*) filter (where %[2]s::int8 <@ @pending::int8multirange) from %[1]s e where %[4]s group by 1`,
		t.Events(), t.Seq(), t.Route(), s.rows.Where), args)
	var route string
	var events, waiting int64
	_, err := pgx.ForEachRow(rows, []any{&route, &events, &waiting}, func() error {
		if s.Events, s.Pending = s.Events+events, s.Pending+waiting; events > 0 {
			s.Topics[t.TopicOf(route)] += events
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("count the rows of %s: %w", t.Events(), err)
	}
	return nil
}

// Send sends the rows in seq order, with their ids, and returns how many Kafka acknowledged.
func (s Selection) Send(ctx context.Context, progress func(n int)) (int64, error) {
	sent, err := relay.Resend(ctx, s.report.Table, s.rows, progress)
	if err != nil {
		return sent, err
	}
	return sent, Options{}.refresh(ctx, s.report)
}
