package deadletter

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/outbox/outbox/internal/wait"
)

// place is where a letter is in dedupe.parked, and the last event that it holds.
type place struct{ seq, lastHeld int64 }

// each calls visit, in order, for the parked rows in those states that match. It reads no payloads.
// Matching here and not in SQL gives a selection one meaning, for a group and for a topic.
func (g Group) each(ctx context.Context, states []State, s Selection, visit func(place, Letter)) error {
	names := make([]string, len(states))
	for i, state := range states {
		names[i] = string(state)
	}
	// A window, because a join is planned as a nested loop while the table's statistics are stale, as they are in an incident.
	rows, _ := g.DB.Query(ctx, `
		select seq, case when is_head then coalesce(last_held, 0) else 0 end, `+printedID+`, state, event_type, aggregate_type, aggregate_id,
		       coalesce(reason, ''), coalesce(error, ''), coalesce(failed_at, parked_at), case when is_head then held else 0 end,
		       topic, partition, "offset"
		from (
			select *, hold_key is not null and seq = min(seq) filter (where state = 'dead') over same_key as is_head,
			       count(*) filter (where state = 'held') over same_key as held,
			       max(seq) filter (where state = 'held') over same_key as last_held
			from dedupe.parked where `+ofGroup+` and state = any($2::text[] || '{dead,held}'::text[])
			window same_key as (partition by hold_key)
		) parked where state = any($2::text[]) order by seq`, g.Name, names)

	var at place
	var l Letter
	_, err := pgx.ForEachRow(rows, []any{
		&at.seq, &at.lastHeld, &l.ID, &l.State, &l.Type, &l.AggregateType, (*[]byte)(&l.AggregateID), &l.Reason, &l.Error,
		&l.At, &l.Held, &l.Topic, &l.Partition, &l.Offset,
	}, func() error {
		if s.matches(l) {
			visit(at, l)
		}
		return nil
	})
	return g.failed(err)
}

// Show returns the first matching letters in any state, with their records.
func (g Group) Show(ctx context.Context, s Selection, limit int) (Page, error) {
	page := Page{Letters: []Detail{}}
	var seqs []int64
	letters := map[int64]Letter{}
	err := g.each(ctx, []State{Dead, Held, Replaying, Discarded}, s, func(at place, l Letter) {
		if page.Matched++; page.Matched <= limit {
			seqs, letters[at.seq] = append(seqs, at.seq), l
		}
	})
	if err != nil {
		return page, err
	}

	rows, _ := g.DB.Query(ctx, `
		select seq, attempts, coalesce(stack, ''), value, header_keys, header_values
		from dedupe.parked where seq = any($1::bigint[]) order by seq`, seqs)
	page.Letters, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (d Detail, err error) {
		var seq int64
		var names, values [][]byte
		err = row.Scan(&seq, &d.Attempts, &d.Stack, (*[]byte)(&d.Value), &names, &values)
		d.Letter, d.Headers = letters[seq], make([]Header, len(names))
		for i, name := range names {
			d.Headers[i] = Header{Name: name, Value: values[i]}
		}
		return d, err
	})
	return page, g.failed(err)
}

// Picked is a set of dead letters as they were at one moment. Replay and Discard touch no others,
// so an operator who has agreed to a list gets no more than that.
type Picked struct {
	Listing

	group           Group
	seqs, lastHelds []int64
	lastSeq         int64 // the greatest of both
}

// Pick finds the dead letters that match.
func (g Group) Pick(ctx context.Context, s Selection) (*Picked, error) {
	p := &Picked{Listing: newListing(), group: g}
	err := g.each(ctx, []State{Dead}, s, func(at place, l Letter) {
		p.add(l)
		p.seqs, p.lastHelds, p.lastSeq = append(p.seqs, at.seq), append(p.lastHelds, at.lastHeld), max(p.lastSeq, at.seq, at.lastHeld)
	})
	p.sort()
	return p, err
}

// Replay marks the dead letters to run again, all or none, and returns how many were still dead.
// The group's consumer runs each, and then the events that it held, in order.
func (p *Picked) Replay(ctx context.Context) (int64, error) {
	tag, err := p.group.DB.Exec(ctx, `update dedupe.parked set state = 'replay' where seq = any($1::bigint[]) and state = 'dead'`, p.seqs)
	return tag.RowsAffected(), p.group.failed(err)
}

// Discard gives the dead letters up. The events that they held then run, unless withHeld gives
// those up too. It is one statement, so the consumer cannot run a held event in between.
func (p *Picked) Discard(ctx context.Context, withHeld bool) (dead, held int64, err error) {
	err = p.group.DB.QueryRow(ctx, `
		with dead as (
			update dedupe.parked p set state = 'discarded', discarded_at = now()
			from unnest($1::bigint[], $3::bigint[]) picked (seq, last_held)
			where p.seq = picked.seq and state = 'dead' returning group_id, hold_key, last_held
		), held as (
			update dedupe.parked p set state = 'discarded', discarded_at = now() from dead
			where $2 and (p.group_id, p.hold_key) = (dead.group_id, dead.hold_key) and p.state = 'held'
			  and p.seq <= dead.last_held returning 1
		)
		select (select count(*) from dead), (select count(*) from held)`, p.seqs, withHeld, p.lastHelds).Scan(&dead, &held)
	return dead, held, p.group.failed(err)
}

// Progress is how far a replay has come.
type Progress struct {
	// Applied and FailedAgain count the replayed dead letters; Waiting counts those that have not run yet.
	Applied     int64 `json:"applied"`
	FailedAgain int64 `json:"failed_again"`
	Waiting     int64 `json:"waiting"`
	// Releasing counts the group's replayed and held events that are free to run and have not yet.
	Releasing int64 `json:"releasing"`
	// Running says that a consumer is reading the topic of at least one of those.
	Running bool `json:"running"`
}

// progress reads what has become of the dead letters since Replay.
func (p *Picked) progress(ctx context.Context) (Progress, error) {
	var progress Progress
	var left int64
	err := p.group.DB.QueryRow(ctx, `
		with free as (
			select topic, partition from dedupe.parked p
			where `+ofGroup+` and state in ('held', 'replay') and seq <= $3 and not exists (
				select from dedupe.parked where (hold_key, group_id) = (p.hold_key, p.group_id) and state = 'dead' and seq < p.seq)
		)
		select count(*), count(*) filter (where state = 'dead'), count(*) filter (where state in ('held', 'replay')),
		       (select count(*) from free),
		       exists (select from free join dedupe.positions using (topic) where `+ofGroup+` and `+owned+`)
		from dedupe.parked where seq = any($2::bigint[])`, p.group.Name, p.seqs, p.lastSeq,
	).Scan(&left, &progress.FailedAgain, &progress.Waiting, &progress.Releasing, &progress.Running)
	progress.Applied = int64(len(p.seqs)) - left
	return progress, p.group.failed(err)
}

// Await follows a replay until nothing is left that a running consumer could do, or patience runs out.
func (p *Picked) Await(ctx context.Context, patience time.Duration) (Progress, error) {
	const pause = 200 * time.Millisecond
	deadline := time.Now().Add(patience)
	for {
		progress, err := p.progress(ctx)
		if err != nil || !progress.Running || time.Now().After(deadline) {
			return progress, err
		}
		if err := wait.For(ctx, pause); err != nil {
			return progress, err
		}
	}
}
