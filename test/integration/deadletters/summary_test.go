package deadletters_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/dedupe"
	"github.com/outbox/outbox/internal/stacktest"
)

func TestTheSummaryDatesDeadAndWaitingEventsApart(t *testing.T) {
	t.Parallel()
	f := &fixture{t: t, db: stacktest.Pool(t, stacktest.Database(t))}
	require.NoError(t, dedupe.Migrate(t.Context(), f.db))
	assert.Zero(t, f.summary("billing").OldestDead)
	assert.Zero(t, f.summary("billing").OldestWaiting)

	f.exec(`insert into dedupe.parked (state, parked_at, discarded_at, group_id, claim_id,
			event_id, event_type, aggregate_type, aggregate_id, topic, partition, "offset", sent_at, header_keys, header_values)
		select state, to_timestamp(second), now(), dedupe.group_id('billing'), gen_random_uuid(), '', '', '', '', '', 0, 0, now(), '{}', '{}'
		from unnest('{discarded,dead,replay,held}'::text[]) with ordinality states (state, second)`)
	summary := f.summary("billing")
	assert.Equal(t, []int64{2, 3}, []int64{summary.OldestDead.Unix(), summary.OldestWaiting.Unix()})
}
