package serve

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/health"
)

func TestRestartsBackOffAndStartAfreshOnceStable(t *testing.T) {
	policy, now := newRestartPolicy(), time.Now()
	// The task runs for a moment after each restart, which must not pass for a recovery.
	restartsWithin := func(d time.Duration) (restarts []time.Duration) {
		for elapsed, running := time.Duration(0), false; elapsed < d; elapsed, now = elapsed+time.Second, now.Add(time.Second) {
			if running = policy.due(now, !running); running {
				restarts = append(restarts, elapsed)
			}
		}
		return restarts
	}
	restarts := restartsWithin(time.Hour)
	require.Greater(t, len(restarts), 10)
	assert.Zero(t, restarts[0])
	assert.InDelta(t, 5, restarts[1].Seconds(), 1)
	assert.InDelta(t, 300, (restarts[len(restarts)-1] - restarts[len(restarts)-2]).Seconds(), 31)

	now = now.Add(stableAfter)
	assert.Len(t, restartsWithin(10*time.Second), 2)
}

func answer(handler http.Handler, url string) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	handler.ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, url, http.NoBody))
	return recorder
}

func TestHealthzVouchesOnlyForAFreshReport(t *testing.T) {
	m := newMonitor("orders", slog.New(slog.DiscardHandler))
	handler := site{monitors: []*monitor{m}, staleAfter: time.Hour}.handler(prometheus.NewRegistry())
	assert.Equal(t, http.StatusServiceUnavailable, answer(handler, "/healthz").Code)
	assert.Contains(t, answer(handler, "/").Body.String(), "Looking…")

	m.record(health.Report{Healthy: true, ObservedAt: time.Now().Add(-2 * time.Hour)})
	assert.Equal(t, http.StatusServiceUnavailable, answer(handler, "/healthz").Code)

	m.record(health.Report{Healthy: true, ObservedAt: time.Now()})
	assert.Equal(t, http.StatusOK, answer(handler, "/healthz").Code)
	assert.Equal(t, http.StatusNotFound, answer(handler, "/healthz?pipeline=ordres").Code)
}

func TestLoopbackAnswersOnlyToItsOwnNames(t *testing.T) {
	handler := localOnly(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for host, want := range map[string]int{
		"localhost:9780": http.StatusOK, "127.0.0.1:9780": http.StatusOK, "[::1]:9780": http.StatusOK, "[::1]": http.StatusOK,
		"example.com:9780": http.StatusForbidden, "localhost.example.com": http.StatusForbidden,
	} {
		assert.Equal(t, want, answer(handler, "http://"+host+"/").Code, host)
	}
}
