package audit

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/outbox/outbox/internal/cursor"
	"github.com/outbox/outbox/internal/pipeline"
)

// checkpoint is what audits have established. Its parts hold together: every record before the marks has been
// matched into verified. So when two audits run, either may overwrite the other, and at worst work is repeated.
type checkpoint struct {
	verified cursor.Set
	// due holds rows that the relay has passed.
	due    cursor.Set
	topics map[string]*topicMark
}

func load(ctx context.Context, t cursor.Table) (*checkpoint, error) {
	c := &checkpoint{}
	err := t.DB.QueryRow(ctx, `select verified::text, due::text, topics from `+t.Table("audit")).Scan(&c.verified, &c.due, &c.topics)
	if err != nil {
		return nil, fmt.Errorf("read the audit's checkpoint: %w", err)
	}
	rewound, err := t.Rewound(ctx, c.verified.Union(c.due))
	if !rewound {
		return c, err
	}
	c = &checkpoint{topics: map[string]*topicMark{}}
	if saveErr := c.save(ctx, t, nil); saveErr != nil {
		return nil, saveErr
	}
	return c, err
}

// save stores the checkpoint, and the report if there is one. A mapped table's database is not ours to write to.
func (c *checkpoint) save(ctx context.Context, t cursor.Table, report *Report) error {
	if !t.Spec.OwnsTable() {
		return t.Check(ctx)
	}
	topics, err := json.Marshal(c.topics)
	if err != nil {
		return err
	}
	found, err := json.Marshal(report)
	if err != nil {
		return err
	}
	// A report replaces only an older one, so a slow audit cannot bring back findings that were repaired meanwhile.
	tag, err := t.DB.Exec(ctx, `update `+t.Table("audit")+`
		set verified = @verified::int8multirange, due = @due::int8multirange, topics = @topics::jsonb, report = case
			when (@report::jsonb ->> 'checked_at')::timestamptz >= coalesce((report ->> 'checked_at')::timestamptz, '-infinity')
			then @report::jsonb else report end
		where `+cursor.Unchanged,
		t.Args(pgx.NamedArgs{"verified": c.verified.String(), "due": c.due.String(), "topics": string(topics), "report": string(found)}))
	if err != nil {
		return fmt.Errorf("save the audit's checkpoint: %w", err)
	}
	if tag.RowsAffected() == 0 {
		return cursor.ErrReplaced
	}
	return nil
}

// Last returns the report of the latest audit of our own table, or nil if there has been none. It reads one row.
func Last(ctx context.Context, p *pipeline.Pipeline) (*Report, error) {
	if !p.Spec.OwnsTable() {
		return nil, nil
	}
	var report *Report
	if err := p.DB.QueryRow(ctx, `select report from `+p.Table("audit")).Scan(&report); err != nil {
		return nil, fmt.Errorf("read the last audit: %w", err)
	}
	return report, nil
}
