package relay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/outbox/outbox/internal/cursor"
)

// The right to publish is a lease in the relay table, timed by the database's clock. A session lock would not do:
// a paused process keeps one for ever, and a pooler passes it on.
const (
	leaseLength = 5 * time.Second
	// renewEvery also bounds what is sent twice after a leader dies.
	renewEvery = 500 * time.Millisecond
)

var leasedSQL = fmt.Sprintf(`(leader is not null and seen_at > clock_timestamp() - interval '%d ms')`, leaseLength.Milliseconds())

var errDeposed = errors.New("the right to publish has ended")

// lease is one term of one leader.
type lease struct {
	table cursor.Table
	term  int64
}

func permittedSQL(t cursor.Table) string {
	return `exists (select from ` + t.Table("pipeline") + ` where relay = 'polling' and name = @name) and ` + cursor.Unchanged
}

func (l lease) args(own pgx.NamedArgs) pgx.NamedArgs {
	own["name"], own["term"] = l.table.Spec.Name, l.term
	return l.table.Args(own)
}

// acquire returns a lease and where to go on from, or pgx.ErrNoRows while this instance may not publish.
func acquire(ctx context.Context, t cursor.Table, instance string) (lease, cursor.Set, error) {
	l := lease{table: t}
	var published cursor.Set
	err := t.DB.QueryRow(ctx, `update `+t.Table("relay")+`
		set term = term + 1, leader = @instance, seen_at = clock_timestamp(), started = true
		where not `+leasedSQL+` and `+permittedSQL(t)+` returning term, published::text`,
		l.args(pgx.NamedArgs{"instance": instance})).Scan(&l.term, &published)
	return l, published, err
}

// renew records progress and extends the lease. working says that the last failure is over.
func (l lease) renew(ctx context.Context, published cursor.Set, working bool) error {
	tag, err := l.table.DB.Exec(ctx, `update `+l.table.Table("relay")+`
		set published = @published::int8multirange, seen_at = clock_timestamp(), failure = case when not @working then failure end
		where term = @term and `+permittedSQL(l.table),
		l.args(pgx.NamedArgs{"published": published.String(), "working": working}))
	if err != nil {
		return fmt.Errorf("renew the relay's lease: %w", err)
	}
	if tag.RowsAffected() == 0 {
		return errDeposed
	}
	return nil
}

// release records progress and lets another instance take over at once. failure is empty if nothing went wrong.
func (l lease) release(ctx context.Context, published cursor.Set, failure string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseLength)
	defer cancel()
	_, err := l.table.DB.Exec(ctx, `update `+l.table.Table("relay")+`
		set published = @published::int8multirange, leader = null, failure = nullif(@failure, '')
		where term = @term and `+cursor.Unchanged,
		l.args(pgx.NamedArgs{"published": published.String(), "failure": failure}))
	if err != nil {
		return fmt.Errorf("release the relay's lease: %w", err)
	}
	return nil
}

// StartFrom records the rows that the polling relay need not send, and ends the term of whoever leads.
func StartFrom(ctx context.Context, t cursor.Table, published cursor.Set) error {
	tag, err := t.DB.Exec(ctx, `update `+t.Table("relay")+`
		set published = @published::int8multirange, started = true, term = term + 1, leader = null, failure = null
		where `+cursor.Unchanged, t.Args(pgx.NamedArgs{"published": published.String()}))
	if err != nil {
		return fmt.Errorf("record the relay's position: %w", err)
	}
	if tag.RowsAffected() == 0 {
		return cursor.ErrReplaced
	}
	return nil
}
