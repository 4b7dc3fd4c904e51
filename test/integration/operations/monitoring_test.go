package operations_test

import (
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/stacktest"
)

const (
	alertsFile    = "compose/prometheus/alerts.yml"
	dashboardFile = "compose/grafana/dashboards/outbox.json"
)

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(stacktest.Root(), path))
	require.NoError(t, err)
	return string(text)
}

// captures returns the pattern's first group for each match, of which there must be some.
func captures(t *testing.T, pattern, text string) (found []string) {
	t.Helper()
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	require.NotEmpty(t, found, pattern)
	return found
}

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs promtool")
	}
	cmd := exec.CommandContext(t.Context(), "promtool", args...)
	cmd.Dir, cmd.Stdin = filepath.Join(stacktest.Root(), "compose/prometheus"), strings.NewReader(input)
	result := stacktest.Run(t, cmd)
	assert.Zero(t, result.Status, result)
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	promtool(t, "", "check", "config", "prometheus.yml")
	promtool(t, "", "test", "rules", "alerts_test.yml")
	fired := captures(t, `alertname: (\w+)\n.*\n +exp_alerts`, readFile(t, "compose/prometheus/alerts_test.yml"))
	assert.Subset(t, fired, captures(t, `alert: (\w+)`, readFile(t, alertsFile)), "every alert fires in a test")
}

func TestEveryAlertLinksToARunbookSection(t *testing.T) {
	t.Parallel()
	var anchors []string
	for _, heading := range captures(t, `(?m)^## (.*)`, readFile(t, "docs/runbook.md")) {
		anchors = append(anchors, strings.NewReplacer(" ", "-", ",", "").Replace(strings.ToLower(heading)))
	}
	alerts := readFile(t, alertsFile)
	links := captures(t, `runbook: docs/runbook\.md#(\S+)`, alerts)
	assert.Len(t, links, len(captures(t, `alert: (\w+)`, alerts)))
	assert.Subset(t, anchors, links)
}

func TestDashboardQueriesParse(t *testing.T) {
	t.Parallel()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal([]byte(readFile(t, dashboardFile)), &dashboard))
	require.NotEmpty(t, dashboard.Panels)
	rules := []byte("groups:\n- name: dashboard\n  rules:\n")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			rules = append(rules, "  - record: panel\n    expr: "+strings.ReplaceAll(target.Expr, "$__rate_interval", "1m")+"\n"...)
		}
	}
	file := filepath.Join(t.TempDir(), "rules.yml")
	require.NoError(t, os.WriteFile(file, rules, 0o600))
	promtool(t, "", "check", "rules", "--lint=none", file)
}

func TestEveryNamedMetricExists(t *testing.T) {
	t.Parallel()
	o := streaming(t, withGroup, onOwnServer(stacktest.Postgres(t, "max_slot_wal_keep_size=1GB").URL()))
	s := o.serve("--max-lag=1h")
	s.await("/healthz", http.StatusOK, "healthy")
	var metrics string
	stacktest.Eventually(t, "a full look after an audit", func() bool {
		_, metrics = s.get("/metrics")
		return strings.Contains(metrics, "outbox_audit_age_seconds{") && strings.Contains(metrics, `check="consumer_retention"`) &&
			strings.Contains(metrics, `outbox_healthy{pipeline="`+o.Name+`"} 1`)
	})
	promtool(t, metrics, "check", "metrics")

	const name = `\b(outbox_[a-z_]+)`
	served := captures(t, `(?m)^`+name, metrics)
	assert.Subset(t, served, captures(t, name, readFile(t, alertsFile)+readFile(t, dashboardFile)))
	documented := captures(t, name, readFile(t, "docs/operating.md"))
	assert.Subset(t, served, documented)
	assert.Subset(t, documented, served)

	checks := captures(t, `check="(\w+)"`, metrics)
	for _, selector := range captures(t, `check=~?"([^"]+)"`, readFile(t, alertsFile)) {
		assert.Subset(t, checks, strings.Split(selector, "|"))
	}
	assert.Contains(t, metrics, `outbox_group_lag_events{group="`+o.Name+`",pipeline="`+o.Name+`"} 6`)
}
