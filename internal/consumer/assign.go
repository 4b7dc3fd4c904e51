package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/outbox/outbox/internal/consumer/schedule"
)

// partition is one that the session owns.
type partition struct {
	place
	id          int32 // in dedupe.positions
	owner       uuid.UUID
	topicID     uuid.UUID
	firstOffset int64
	stopped     string // why it is not read
	// last is set for a topic's last partition. Its owner also runs what was parked from higher ones, which the topic lost
	// when it was created again.
	last bool
	// unreadable is the breaker of the topic's records that cannot be parsed.
	unreadable *breaker

	// The rest is guarded by the session's lock.
	window      schedule.Window
	end         int64 // the last stable offset, as last seen
	caughtUp    horizon
	truncatedTo *int64
	leaving     bool
	lastBatch   *batch // scratch for take

	// These are guarded by the session's saving lock.
	saved     savedPosition
	committed int64 // in Kafka
}

// firstOffsetPrefix begins the metadata of our offset commits. It tells a database that was restored to before the group's
// first run from a group that we take over from another consumer.
const firstOffsetPrefix = "dedupe first="

const (
	wantedSQL = `unnest($2::text[], $3::int[], $4::int8[], $5::uuid[]) wanted (topic, partition, start, topic_id)`
	addSQL    = `insert into dedupe.positions (group_id, topic, partition, next_offset, first_offset)
		select $1::int, topic, partition, start, start from ` + wantedSQL + `
		where not exists (select from dedupe.positions p where (p.group_id, p.topic, p.partition) = ($1::int, wanted.topic, wanted.partition))
		on conflict do nothing`
	positionsSQL = `select id from dedupe.positions join ` + wantedSQL + ` using (topic, partition) where group_id = $1::int order by id`
	// These are the locks that dedupe.fence shares.
	lockSQL  = `select pg_advisory_xact_lock(1684366704, id) from (` + positionsSQL + `) ordered`
	evictSQL = `select pg_terminate_backend(pid) from (select distinct pid from pg_locks
		where locktype = 'advisory' and database = (select oid from pg_database where datname = current_database())
		  and classid = 1684366704 and objsubid = 2 and objid::int8 in (select id from (` + positionsSQL + `) ordered) and granted) holders`
	ownSQL = `update dedupe.positions p set owner = $6::uuid, seen_at = now(), topic_id = coalesce(p.topic_id, wanted.topic_id)
		from dedupe.positions former join ` + wantedSQL + ` using (topic, partition)
		where former.group_id = $1::int and p.id = former.id
		returning p.id, p.topic, p.partition, p.next_offset, p.leader_epoch, p.first_offset, p.topic_id, former.owner is not null`
)

// assigner takes the partitions that the group assigns. The client calls its methods in turn.
type assigner struct {
	*session
	// starts has where to begin in a partition that has no position in the database.
	starts map[place]int64
}

func (a *assigner) assigned(_ context.Context, _ *kgo.Client, added map[string][]int32) {
	for _, numbers := range added {
		if len(numbers) > 0 {
			return
		}
	}
	a.problems.report(a.ctx, problemGroup, nil)
}

func (a *assigner) offsetsFetched(_ context.Context, _ *kgo.Client, response *kmsg.OffsetFetchResponse) error {
	a.starts = map[place]int64{}
	for _, topic := range response.Groups[0].Topics { // the client fills this form in for every version
		for _, p := range topic.Partitions {
			if p.Offset >= 0 {
				a.starts[place{topic.Topic, p.Partition}] = startOffset(p.Offset, p.Metadata)
			}
		}
	}
	return nil
}

func startOffset(committed int64, metadata *string) int64 {
	if metadata != nil {
		text, ours := strings.CutPrefix(*metadata, firstOffsetPrefix)
		if first, err := strconv.ParseInt(text, 10, 64); ours && err == nil && first >= 0 {
			return first
		}
	}
	return committed
}

// take returns where to read each partition from, and leaves out those that are stopped. It waits for the servers for as
// long as the assignment stands.
func (a *assigner) take(groupCtx context.Context, assigned map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	<-a.started
	ctx, cancel := context.WithCancel(groupCtx)
	defer cancel()
	defer context.AfterFunc(a.ctx, cancel)()
	var places []place
	for topic, numbers := range assigned {
		for number := range numbers {
			places = append(places, place{topic, number})
		}
	}
	for failures := 0; ctx.Err() == nil; failures++ {
		t, err := a.takeOver(ctx, places)
		if err == nil {
			return a.install(t), nil
		}
		a.problems.report(ctx, problemGroup, fmt.Errorf("take over partitions: %w", err))
		sleep(ctx, outageDelay(failures))
	}
	return nil, groupCtx.Err() // nil when the session is ending, which then reads nothing
}

// takeover is the result of taking partitions in the database.
type takeover struct {
	group      int32
	partitions []*partition
	abrupt     bool // a former owner never let go
	strikes    map[uuid.UUID]int
}

func (a *assigner) takeOver(ctx context.Context, places []place) (t takeover, err error) {
	ctx, cancel := context.WithTimeout(ctx, serverTimeout)
	defer cancel()
	logs, err := a.readLogs(ctx)
	topics, numbers := make([]string, len(places)), make([]int32, len(places))
	starts, topicIDs := make([]int64, len(places)), make([]pgtype.UUID, len(places))
	for i, at := range places {
		log, found := logs[at]
		if !found {
			return t, errors.Join(fmt.Errorf("no broker gave the offsets of %s", at), err)
		}
		if starts[i], found = a.starts[at]; !found {
			starts[i] = log.start
		}
		topics[i], numbers[i], topicIDs[i] = at.topic, at.number, sqlUUID(log.topicID)
	}
	if err := a.pool.QueryRow(ctx, `select dedupe.group_id($1::text)`, a.config.Group).Scan(&t.group); err != nil {
		return t, err
	}

	args := []any{t.group, topics, numbers, starts, topicIDs}
	err = pgx.BeginTxFunc(ctx, a.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		if err := t.own(ctx, tx, args); err != nil {
			return err
		}
		// A former owner, or seek, may have moved a position past the end that was read above.
		if slices.ContainsFunc(t.partitions, func(p *partition) bool { return p.window.Finished().Offset > logs[p.place].end }) {
			fresh, _ := a.readLogs(ctx) // for a partition that it lacks, the first reading stands
			maps.Copy(logs, fresh)
		}
		for _, p := range t.partitions {
			log := logs[p.place]
			p.end, p.last, p.stopped = log.stable, log.last, log.refuses(p, a.config.Group)
			p.unreadable = a.breakers[unreadableType(p.topic)]
		}
		t.strikes, err = readStrikes(ctx, tx, t.group)
		return err
	})
	if sqlState(err) == stateLockTimeout {
		// The former owner is frozen or cut off in the middle of a transaction. If this role may not end that, its idle timeout does.
		_, evictErr := a.pool.Exec(ctx, evictSQL, args...)
		return t, errors.Join(fmt.Errorf("a former owner still has a transaction open: %w", err), evictErr)
	}
	return t, err
}

// own waits for the transactions of former owners to end, and fences out their later ones.
func (t *takeover) own(ctx context.Context, tx pgx.Tx, args []any) error {
	const formerOwnersGrace = 3 * time.Second
	owner := uuid.New()
	var statements pgx.Batch
	statements.Queue(timeoutsSQL, milliseconds(formerOwnersGrace), milliseconds(serverTimeout))
	statements.Queue(addSQL, args...)
	statements.Queue(lockSQL, args...)
	statements.Queue(ownSQL, append(args[:len(args):len(args)], sqlUUID(owner))...).Query(func(rows pgx.Rows) (err error) {
		t.partitions, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (*partition, error) {
			p := &partition{owner: owner, committed: -1}
			var at schedule.Position
			var topicID pgtype.UUID
			var abrupt bool
			err := row.Scan(&p.id, &p.topic, &p.number, &at.Offset, &at.Epoch, &p.firstOffset, &topicID, &abrupt)
			p.topicID, p.window, t.abrupt = topicID.Bytes, schedule.NewWindow(at), t.abrupt || abrupt
			return p, err
		})
		return err
	})
	return tx.SendBatch(ctx, &statements).Close()
}

func (s *session) install(t takeover) map[string]map[int32]kgo.Offset {
	offsets := map[string]map[int32]kgo.Offset{}
	for _, p := range t.partitions {
		at := p.window.Finished()
		if p.stopped != "" {
			s.problems.report(s.ctx, p.String(), errors.New(p.stopped))
			continue
		}
		s.config.Logger.Info("took a partition", "topic", p.topic, "partition", p.number, "offset", at.Offset)
		if offsets[p.topic] == nil {
			offsets[p.topic] = map[int32]kgo.Offset{}
		}
		offsets[p.topic][p.number] = kgo.NewOffset().At(at.Offset).WithEpoch(at.Epoch)
	}

	s.mu.Lock()
	for _, p := range t.partitions {
		s.partitions[p.place] = p
	}
	s.group, s.strikes, s.sinceDuplicate = t.group, t.strikes, 0
	if t.abrupt {
		s.watchUntil = time.Now().Add(watchTime)
	}
	s.mu.Unlock()
	s.problems.report(s.ctx, problemGroup, nil)
	s.replayDue.signal()
	s.reviveDue.signal()
	s.surveyDue.signal()
	return offsets
}
