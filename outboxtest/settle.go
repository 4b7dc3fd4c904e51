package outboxtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
)

// settleTimeout is reached only by a test that is failing anyway.
const settleTimeout = 2 * time.Minute

// DeadLetter is an event that a group gave up on.
type DeadLetter struct {
	Group, ID, Type string
	// Reason is as outbox-ctl dlt prints it, such as failed, permanent, undecodable or no_handler.
	Reason, Error string
}

// Settle waits until every running consumer has dealt with every committed event, including those
// that handlers emit meanwhile. It returns their dead letters.
func (k *Kafka) Settle(t testing.TB) []DeadLetter {
	t.Helper()
	k.mu.Lock()
	consumers := slices.Clone(k.consumers)
	k.mu.Unlock()

	for deadline := time.Now().Add(settleTimeout); ; time.Sleep(pollEvery) {
		waitingFor, err := k.unsettled(t.Context(), consumers)
		must(t, "settle", err)
		if waitingFor == "" {
			break
		}
		if time.Now().After(deadline) {
			t.Fatalf("outboxtest: after %s, still waiting for %s", settleTimeout, waitingFor)
		}
	}

	var all []DeadLetter
	seen := map[string]bool{}
	for _, c := range consumers {
		if group := c.Config().Group; !seen[group] {
			seen[group] = true
			rows, _ := c.Pool().Query(t.Context(), `
				select name, event_id, event_type, reason, error from dedupe.parked join dedupe.groups on id = group_id
				where name = $1 and state = 'dead' order by seq`, group)
			letters, err := pgx.CollectRows(rows, pgx.RowToStructByPos[DeadLetter])
			must(t, "read the dead letters", err)
			all = append(all, letters...)
		}
	}
	return all
}

// unsettled says what is left to happen, or returns "". A handler's events commit before its
// position does, so when all have caught up and there is still no new row, none is on its way.
func (k *Kafka) unsettled(ctx context.Context, consumers []*running) (string, error) {
	before, err := k.publish(ctx)
	if err != nil {
		return "", err
	}
	for _, c := range consumers {
		if behind, err := c.behind(ctx, k.admin); behind != "" || err != nil {
			return behind, err
		}
	}
	if after, err := k.publish(ctx); after != before || err != nil {
		return "events to stop being emitted", err
	}
	return "", nil
}

func (c *running) behind(ctx context.Context, admin *kadm.Client) (string, error) {
	config := c.Config()
	select {
	case <-c.ended:
		return "", fmt.Errorf("group %s: %w", config.Group, cmp.Or(c.err, errors.New("it has stopped")))
	default:
	}
	ends, err := admin.ListEndOffsets(ctx, config.Topics...)
	if err = cmp.Or(err, ends.Error()); err != nil {
		return "", err
	}
	var records, finished int64
	ends.Each(func(end kadm.ListedOffset) { records += end.Offset })

	var problem string
	var replaying bool
	err = c.Pool().QueryRow(ctx, `
		select coalesce(sum(next_offset), 0), coalesce(min(problem), ''), exists (
			select from dedupe.parked p join dedupe.groups on id = group_id where name = $1 and state in ('held', 'replay')
			and not exists (select from dedupe.parked where (hold_key, group_id, state) = (p.hold_key, p.group_id, 'dead') and seq < p.seq))
		from dedupe.positions p join dedupe.groups g on g.id = group_id where name = $1 and topic = any($2::text[])`,
		config.Group, config.Topics).Scan(&finished, &problem, &replaying)
	switch {
	case err != nil:
		return "", fmt.Errorf("group %s: %w", config.Group, err)
	case problem != "":
		return "", fmt.Errorf("group %s cannot go on: %s (%w)", config.Group, problem, c.Health())
	case finished < records || replaying:
		return fmt.Sprintf("group %s, which has finished %d of %d records (health: %v)", config.Group, finished, records, c.Health()), nil
	}
	return "", nil
}
