package serve

import (
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/outbox/outbox/internal/check"
	"github.com/outbox/outbox/internal/health"
)

// historySpan is how far back the page plots. Prometheus keeps the long view.
const historySpan = 30 * time.Minute

// monitor holds what is known of one pipeline. Requests read it and never reach the servers.
type monitor struct {
	name string
	log  *slog.Logger

	mu      sync.Mutex
	report  *health.Report
	history health.History
}

func newMonitor(name string, log *slog.Logger) *monitor {
	return &monitor{name: name, log: log.With("pipeline", name), history: health.History{Span: historySpan}}
}

// record takes a new report in, and logs the checks that began or ceased to fail.
func (m *monitor) record(report health.Report) {
	m.mu.Lock()
	before := m.report
	m.report = &report
	m.history.Add(report)
	m.mu.Unlock()

	for _, c := range report.Checks {
		failed := before != nil && slices.ContainsFunc(before.Checks, func(old health.Check) bool {
			return old.Name == c.Name && old.Group == c.Group && old.Severity == check.Failure
		})
		switch {
		case c.Severity == check.Failure && !failed:
			m.log.Error("check fails", "check", c.Name, "cause", c.Cause, "fix", c.Fix)
		case c.Severity == check.OK && failed:
			m.log.Info("check passes again", "check", c.Name, "found", c.Cause)
		}
	}
}

func (m *monitor) latest() (report health.Report, seen bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.report == nil {
		return report, false
	}
	return *m.report, true
}

func (m *monitor) trend() health.Trend {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.history.Trend()
}
