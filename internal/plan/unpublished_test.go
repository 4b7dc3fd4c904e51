package plan

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/connectors"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/stacktest"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

func TestOnlyTheRowsThatWereSentAtTheOffsetCountAsPublished(t *testing.T) {
	ctx := t.Context()
	p := &pipeline.Pipeline{Spec: file(t, mappedTable), DB: stacktest.Pool(t, stacktest.Postgres(t).URL())}
	for statement := range strings.SplitSeq(`create table legacy (n int); create publication orders for table legacy;
		select pg_create_logical_replication_slot('orders', 'pgoutput')`, ";") {
		_, err := p.DB.Exec(ctx, statement)
		require.NoError(t, err)
	}
	_, err := p.DB.CopyFrom(ctx, pgx.Identifier{"legacy"}, []string{"n"}, pgx.CopyFromRows([][]any{{1}, {2}, {3}}))
	require.NoError(t, err)
	var shared uint64
	require.NoError(t, p.DB.QueryRow(ctx, `select at from (`+peekSlot+`) changes (at, is_commit, is_insert) where is_insert group by at having count(*) = 3`,
		"orders", "orders", peekLimit, "legacy").Scan(&shared), "the rows of a COPY share a position")

	for name, c := range map[string]struct {
		offset connectors.Offset
		want   int64
	}{
		"a commit that ends where the rows begin": {connectors.Offset{LSN: shared, Commit: shared}, 3},
		"the beginning of their transaction":      {connectors.Offset{LSN: shared}, 3},
		"the first of them":                       {connectors.Offset{LSN: shared, Rows: 1}, 2},
		"the last of them":                        {connectors.Offset{LSN: shared, Rows: 3}, 0},
	} {
		unsent, err := insertsInSlot(ctx, p, c.offset)
		require.NoError(t, err)
		assert.Equal(t, c.want, unsent, name)
	}
}
