// Package doctor_test takes a server from its first outbox-ctl doctor to a streaming pipeline.
package doctor_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/stacktest"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

func TestApplyWorksOnceDoctorsFixesAreRun(t *testing.T) {
	server := stacktest.Postgres(t, "wal_level=replica")
	admin := stacktest.Pool(t, server.URL())
	_, err := admin.Exec(t.Context(), "create role owner login password 'hunter2'; create role cdc login password 'hunter3'")
	require.NoError(t, err)
	owner, err := url.Parse(server.URL())
	require.NoError(t, err)
	owner.User = url.UserPassword("owner", "hunter2")
	p := stacktest.NewPipeline(t, fmt.Sprintf("{database: {url: %q}, connect: {database: {user: cdc, password: hunter3}}}", owner))

	text := p.Ctl("doctor")
	assert.Equal(t, 3, text.Status, text)
	assert.Regexp(t, `FAIL +wal_level +wal_level is replica.*\n +fix: ALTER SYSTEM SET wal_level = 'logical';\n`, text.Stdout)
	assert.Contains(t, text.Stdout, p.Name+" is not ready")

	refused := p.Ctl("apply", "--yes")
	assert.NotZero(t, refused.Status)
	assert.Contains(t, refused.String(), "ALTER SYSTEM SET wal_level")
	assert.NotContains(t, text.String()+refused.String(), "hunter")

	var report struct {
		Pipeline string
		Ready    bool
		Checks   []struct{ Name, Severity, Cause, Fix string }
	}
	require.NoError(t, json.Unmarshal([]byte(p.Ctl("doctor", "-o", "json").Stdout), &report))
	assert.Equal(t, p.Name, report.Pipeline)
	assert.False(t, report.Ready)
	for _, check := range report.Checks {
		if check.Severity != "failure" && check.Severity != "warning" {
			continue
		}
		for statement := range strings.Lines(check.Fix) {
			_, err := admin.Exec(t.Context(), statement)
			require.NoError(t, err, statement)
		}
	}
	require.NoError(t, server.Stop())
	require.NoError(t, server.Start(t.Context()))

	p.Must("apply", "--yes")
	var last stacktest.Result
	stacktest.Eventually(t, "offsets are seen to be stored", func() bool {
		last = p.Must("doctor")
		return strings.Contains(last.Stdout, "ok    offset_flush")
	})
	assert.NotRegexp(t, `(?m)^(FAIL|warn|\?)`, last.Stdout)
}
