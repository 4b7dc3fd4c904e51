// Package deadletter is the operator's side of a consumer group: it reads, replays and discards the
// group's dead letters, and reads and moves its positions. It only changes rows that the running
// consumer watches; migrations/dedupe describes that protocol.
package deadletter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/outbox/outbox/internal/sqlstate"
)

// Group is a consumer group in the database that holds its claims.
type Group struct {
	Name string
	DB   *pgxpool.Pool
}

// ErrNoTables says that a database has no dedupe schema.
var ErrNoTables = errors.New("its database has no dedupe tables: check the URL, or run outbox-ctl apply")

// ofGroup is the condition for the rows of the group named by $1.
const ofGroup = `group_id = (select id from dedupe.groups where name = $1)`

// Summary is the state of a group. It holds no payloads and no handler's error text.
type Summary struct {
	Dead int64 `json:"dead"`
	// Held counts the events that wait behind others, and HeldKeys the aggregates that a dead letter holds.
	Held     int64 `json:"held"`
	HeldKeys int64 `json:"held_keys"`
	// Replaying counts the dead letters that wait for a consumer to run them again.
	Replaying int64 `json:"replaying"`
	// OldestDead is when the oldest dead letter was first parked.
	OldestDead time.Time `json:"oldest_dead,omitzero"`
	// OldestWaiting is when the oldest held or replaying event was first parked.
	OldestWaiting time.Time  `json:"-"`
	Causes        []Cause    `json:"causes"`
	Positions     []Position `json:"positions"`
}

// Cause counts the dead letters of one reason and event type.
type Cause struct {
	Reason string `json:"reason"`
	Type   string `json:"type"`
	Dead   int64  `json:"dead"`
}

// Position is where a group is in a partition.
type Position struct {
	Topic      string    `json:"topic"`
	Partition  int32     `json:"partition"`
	NextOffset int64     `json:"next_offset"`
	MovedAt    time.Time `json:"moved_at"`
	// Owned says that a running consumer has the partition.
	Owned bool `json:"owned"`
	// Problem is why its owner has stopped or paused, with the way out.
	Problem string `json:"problem,omitempty"`
	// TopicID is zero where any topic of that name is accepted.
	TopicID [16]byte `json:"-"`
}

// An owner writes seen_at every 10 seconds.
const owned = `coalesce(owner is not null and seen_at > now() - interval '30 seconds', false)`

// Summary reads the group's state in one round trip. A group that never ran has an empty one.
func (g Group) Summary(ctx context.Context) (Summary, error) {
	var s Summary
	var oldestDead, oldestWaiting pgtype.Timestamptz
	var batch pgx.Batch
	batch.Queue(`
		select count(*) filter (where state = 'dead'), count(*) filter (where state = 'held'),
		       count(distinct hold_key) filter (where state = 'dead'), count(*) filter (where state = 'replay'),
		       min(parked_at) filter (where state = 'dead'), min(parked_at) filter (where state <> 'dead')
		from dedupe.parked where `+ofGroup+` and state in ('dead', 'held', 'replay')`, g.Name,
	).QueryRow(func(row pgx.Row) error {
		return row.Scan(&s.Dead, &s.Held, &s.HeldKeys, &s.Replaying, &oldestDead, &oldestWaiting)
	})
	batch.Queue(`
		select coalesce(reason, ''), left(event_type, 200), count(*) from dedupe.parked where `+ofGroup+` and state = 'dead'
		group by 1, 2 order by 3 desc, 1, 2 limit 100`, g.Name,
	).Query(collect(&s.Causes))
	batch.Queue(`
		select topic, partition, next_offset, moved_at, `+owned+`, coalesce(problem, ''),
		       coalesce(topic_id, '00000000-0000-0000-0000-000000000000')
		from dedupe.positions where `+ofGroup+` order by 1, 2`, g.Name,
	).Query(collect(&s.Positions))

	if err := g.DB.SendBatch(ctx, &batch).Close(); err != nil {
		return Summary{}, g.failed(err)
	}
	s.OldestDead, s.OldestWaiting = oldestDead.Time, oldestWaiting.Time
	return s, nil
}

func collect[T any](into *[]T) func(pgx.Rows) error {
	return func(rows pgx.Rows) (err error) {
		*into, err = pgx.CollectRows(rows, pgx.RowToStructByPos[T])
		return err
	}
}

// State is what has become of an event in one group.
type State string

// The states.
const (
	Unknown   State = "unknown" // not reached yet, ignored, or pruned long ago
	Applied   State = "applied"
	Dead      State = "dead"
	Held      State = "held"
	Replaying State = "replay"
	Discarded State = "discarded"
)

// Fate is one event's State, with its particulars.
type Fate struct {
	State State     `json:"state"`
	Since time.Time `json:"since,omitzero"`
	// Reason and Error describe its last failure.
	Reason string `json:"reason,omitempty"`
	Error  string `json:"error,omitempty"`
	// HeldBy is the id of the dead letter that it waits for.
	HeldBy string `json:"held_by,omitempty"`
}

// Fate says what the group did with an event. The topic matters only for an id that is no UUID.
func (g Group) Fate(ctx context.Context, id, topic string) (Fate, error) {
	rows, _ := g.DB.Query(ctx, `
		select 'applied', claimed_at, '', '', '' from dedupe.claims where `+ofGroup+` and id = dedupe.claim_id($2, $3)
		union all
		select state, coalesce(discarded_at, failed_at, parked_at), coalesce(reason, ''), coalesce(error, ''), coalesce((
			select `+printedID+` from dedupe.parked
			where (hold_key, group_id) = (p.hold_key, p.group_id) and state = 'dead' and seq < p.seq and p.state <> 'discarded'
			order by seq limit 1), '')
		from dedupe.parked p where `+ofGroup+` and claim_id = dedupe.claim_id($2, $3)
		limit 1`, g.Name, id, topic)
	fate, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[Fate])
	if errors.Is(err, pgx.ErrNoRows) {
		return Fate{State: Unknown}, nil
	}
	return fate, g.failed(err)
}

// printedID gives a parked record with no id of its own something to be selected by.
const printedID = `coalesce(nullif(event_id, ''), claim_id::text)`

func (g Group) failed(err error) error {
	if err == nil {
		return nil
	}
	if code := sqlstate.Of(err); code == sqlstate.InvalidSchemaName || code == sqlstate.UndefinedTable {
		err = ErrNoTables
	}
	return fmt.Errorf("group %s: %w", g.Name, err)
}
