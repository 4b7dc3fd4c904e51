package backfill

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/outbox/outbox/internal/cursor"
	"github.com/outbox/outbox/internal/spec"
)

// Filter chooses rows. Its zero value chooses all.
type Filter struct {
	// Since and Until bound the insert time; Until itself is left out.
	Since, Until time.Time
	// Routes are aggregate types, and Keys aggregate ids.
	Routes, Keys []string
}

// IsZero reports whether the filter chooses every row.
func (f Filter) IsZero() bool {
	return f.Since.IsZero() && f.Until.IsZero() && len(f.Routes)+len(f.Keys) == 0
}

// Check refuses a filter that can only be a mistake.
func (f Filter) Check(s *spec.Pipeline) error {
	if !f.Until.IsZero() && !f.Since.Before(f.Until) {
		return errors.New("--since must be before --until")
	}
	for _, route := range f.Routes {
		if _, known := s.Routes[route]; !known && s.OwnsTable() {
			return fmt.Errorf("the file has no route %q; --route takes an aggregate type, not a topic", route)
		}
	}
	return nil
}

func (f Filter) condition(t cursor.Table) (string, pgx.NamedArgs) {
	columns := t.Spec.Database.Outbox().Columns
	conditions := []string{t.Route() + ` <> @ping`}
	if !f.Since.IsZero() {
		conditions = append(conditions, t.CreatedAt()+` >= @since`)
	}
	if !f.Until.IsZero() {
		conditions = append(conditions, t.CreatedAt()+` < @until`)
	}
	if len(f.Routes) > 0 {
		conditions = append(conditions, cursor.Column(columns.AggregateType)+`::text = any(@routes)`)
	}
	if len(f.Keys) > 0 {
		conditions = append(conditions, cursor.Column(columns.AggregateID)+`::text = any(@keys)`)
	}
	return "(" + strings.Join(conditions, " and ") + ")",
		pgx.NamedArgs{"ping": t.Spec.PingTopic(), "since": f.Since, "until": f.Until, "routes": f.Routes, "keys": f.Keys}
}
