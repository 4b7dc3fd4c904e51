package consumer

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
)

func TestOnlyAStatementThatABatchRunsAlikeIsShareable(t *testing.T) {
	type key struct{}
	tx := Tx{done: t.Context().Done()}
	assert.True(t, tx.shareable(t.Context(), []any{1}))
	assert.True(t, tx.shareable(context.WithValue(t.Context(), key{}, 1), []any{pgx.NamedArgs{"a": 1}}))

	shorter, cancel := context.WithCancel(t.Context())
	defer cancel()
	assert.False(t, tx.shareable(shorter, []any{1}))
	for _, args := range [][]any{
		nil,
		{pgx.NamedArgs{}},
		{pgx.NamedArgs{"a": 1}, pgx.QueryExecModeExec},
		{pgx.QueryExecModeExec, 1},
		{pgx.StrictNamedArgs{"a": 1}}, // as any rewriter, which may read its context
	} {
		assert.False(t, tx.shareable(t.Context(), args), args)
	}
}
