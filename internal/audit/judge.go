package audit

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/outbox/outbox/internal/cursor"
	"github.com/outbox/outbox/internal/spec"
)

// progress is how far the relay has got. It is read before Kafka, so whatever the relay has passed is there to be read.
type progress struct {
	now time.Time
	// relay is what the database says, not the file. It is neither of the two while nobody may publish.
	relay spec.Relay
	// moving says that a relay is at work, so that waiting for it makes sense.
	moving bool

	// routed holds the topics to which new rows can go.
	routed []string

	// published is the polling relay's cursor.
	published cursor.Set

	// slotUsable is false for a missing or invalidated slot, which will send nothing.
	slotUsable bool
	confirmed  int64
	// catalogXmin is the slot's: it has passed the commit of every older transaction.
	catalogXmin *string
}

func readProgress(ctx context.Context, t cursor.Table) (progress, error) {
	recorded := `select 'debezium' relay, '{}' published, false leads, '{}'::text[] routed`
	if t.Spec.OwnsTable() {
		recorded = fmt.Sprintf(`select coalesce((select relay from %s), 'none') relay, published::text, leader is not null leads,
			array(select topic from %s) routed from %s`, t.Table("pipeline"), t.Table("routes"), t.Table("relay"))
	}
	var p progress
	err := t.DB.QueryRow(ctx, `select clock_timestamp(), relay, routed, published,
			case relay when 'polling' then leads when 'debezium' then coalesce(active, false) else false end,
			slot_name is not null, coalesce(confirmed_flush_lsn - '0/0', 0)::int8, catalog_xmin::text
		from (`+recorded+`) recorded
		left join pg_replication_slots on slot_name = $1 and database = current_database() and wal_status is distinct from 'lost'`,
		t.Spec.Slot()).Scan(&p.now, &p.relay, &p.routed, &p.published, &p.moving, &p.slotUsable, &p.confirmed, &p.catalogXmin)
	if err != nil {
		return p, fmt.Errorf("read how far the relay has got: %w", err)
	}
	if !t.Spec.OwnsTable() {
		for _, route := range t.Spec.Routes {
			p.routed = append(p.routed, route.Topic)
		}
	}
	return p, nil
}

// row is a committed row that has not been read back.
type row struct {
	seq       int64
	id, topic string
	createdAt time.Time
	// behindSlot says that its transaction is older than the slot's catalogXmin.
	behindSlot bool
}

type fate int

const (
	pending fate = iota
	missing
	expired
)

// judge says what has become of a row. due holds rows that are known to have been passed, and blind is the topic's.
func judge(r row, p progress, due cursor.Set, blind time.Time) fate {
	passed := due.Contains(r.seq) ||
		p.relay == spec.Polling && p.published.Contains(r.seq) ||
		p.relay == spec.Debezium && (!p.slotUsable || r.behindSlot)
	switch {
	case !passed:
		return pending
	case r.createdAt.Before(blind):
		return expired
	}
	return missing
}

// unverified calls each for the rows of the set, in seq order.
func unverified(ctx context.Context, t cursor.Table, in cursor.Set, p progress, each func(row)) error {
	var r row
	var route string
	var createdAt *time.Time
	return t.Walk(ctx, in, cursor.Query{
		Columns: fmt.Sprintf(`%s, %s, %s, %s, coalesce(age(e.xmin) > age(@catalog_xmin::text::xid), false)`,
			t.Seq(), t.ID(), t.Route(), t.CreatedAt()),
		Args: pgx.NamedArgs{"catalog_xmin": p.catalogXmin},
		Scan: func(columns pgx.CollectableRow) (int64, error) {
			if err := columns.Scan(&r.seq, &r.id, &route, &createdAt, &r.behindSlot); err != nil {
				return 0, err
			}
			if r.topic, r.createdAt = t.TopicOf(route), (time.Time{}); createdAt != nil {
				r.createdAt = *createdAt
			}
			each(r)
			return r.seq, nil
		},
	})
}
