package stacktest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/devstack"
)

// PgBouncer puts a pooler in transaction mode before a database, and returns the URL through it.
// The URL turns pgx's named statements off, which PgBouncer carries only from version 1.21.
func PgBouncer(t testing.TB, databaseURL string) string {
	t.Helper()
	pooler, err := devstack.NewPgBouncer(Dir(t), databaseURL)
	require.NoError(t, err)
	t.Cleanup(pooler.Close)
	require.NoError(t, pooler.Start(t.Context()))

	separator := "?"
	if strings.Contains(databaseURL, "?") {
		separator = "&"
	}
	return pooler.URL() + separator + "default_query_exec_mode=exec"
}
