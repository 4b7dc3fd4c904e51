package consumer

import (
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/outbox/outbox/internal/consumer/schedule"
)

const (
	// Stored events may take a quarter as much memory as fetched ones, and one page a quarter of that: a few keys that wait
	// then leave room for others.
	storedShare, pageShare = 4, 16
	pageRows               = 1000
)

// dueSQL may return a row whose turn it is not, as when its key has moved to another partition. The batch checks again.
const dueSQL = `select ` + recordColumns + `, seq, hold_key, thread from (
	select *, ` + bytesBefore + ` as bytes_before from (
		select *, coalesce(hold_key, claim_id) as thread from dedupe.parked p
		where group_id = $1::int and state in ('held', 'replay') and ` + inPartitionsSQL + `
		  and coalesce(hold_key, claim_id) not in (select unnest($4::uuid[]))
		  and not exists (select from dedupe.parked d where d.hold_key = p.hold_key and d.group_id = p.group_id and d.state = 'dead' and d.seq < p.seq)
		order by seq limit $5::int) page) sized
	where bytes_before < $6::int8 order by seq`

const censusSQL = `select count(*) filter (where state = 'dead'), count(*) filter (where state = 'held'), min(parked_at)
	from dedupe.parked where group_id = $1::int and state in ('dead', 'held', 'replay')`

// census counts the whole group's parked events.
type census struct {
	dead, held   int
	oldestParked time.Time
	// blockedInMemory is since when one of this session's events has been failing or waiting.
	blockedInMemory time.Time
}

// replay queues a page of the parked events whose turn has come.
func (s *session) replay(ctx context.Context) error {
	s.mu.Lock()
	group, places := s.group, s.places()
	busy := []pgtype.UUID{}
	stored := s.queue.Bytes(schedule.Stored)
	if stored > 0 {
		seen := map[uuid.UUID]bool{}
		for it := range s.queue.All() {
			if row := it.Value.row; row != nil && !seen[row.thread] {
				busy, seen[row.thread] = append(busy, pgtype.UUID{Bytes: row.thread, Valid: true}), true
			}
		}
	}
	s.mu.Unlock()
	if len(places) == 0 || stored > s.config.BufferBytes/storedShare {
		return nil
	}

	topics, numbers := columnsOf(places)
	rows, _ := s.pool.Query(ctx, dueSQL, group, topics, numbers, busy, pageRows, 1+s.config.BufferBytes/pageShare)
	items, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (*item, error) {
		var seq int64
		var holdKey, thread pgtype.UUID
		r, err := scanRecord(row, &seq, &holdKey, &thread)
		if err != nil {
			return nil, err
		}
		it := s.newItem(r, schedule.Stored)
		it.Value.row, it.Value.ownsMemory = &parkedRow{seq: seq, holdKey: holdKey.Bytes, thread: thread.Bytes}, true
		return it, nil
	})
	if err != nil || len(items) == 0 {
		return err
	}

	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, it := range items {
		if p := s.partitions[place{it.Value.Record.Topic, it.Value.Record.Partition}]; p != nil && !p.leaving {
			s.admit(it, p, now)
		}
	}
	s.runnable.Signal()
	return nil
}

func (s *session) places() []place {
	places := make([]place, 0, len(s.partitions))
	for at := range s.partitions {
		places = append(places, at)
	}
	return places
}

// count takes the census. Until the next one, the session adds the events that it holds itself.
func (s *session) count(ctx context.Context) error {
	s.mu.Lock()
	group, heldBefore := s.group, s.census.held
	s.mu.Unlock()
	var dead, held int
	var oldest pgtype.Timestamptz
	if err := s.pool.QueryRow(ctx, censusSQL, group).Scan(&dead, &held, &oldest); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.census.dead, s.census.held, s.census.oldestParked = dead, held+s.census.held-heldBefore, oldest.Time
	s.runnable.Signal()
	return nil
}
