package serve

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/outbox/outbox/internal/serve/page"
)

// site answers HTTP requests from the monitors.
type site struct {
	monitors []*monitor
	// staleAfter is the age at which a report no longer vouches for its pipeline.
	staleAfter time.Duration
}

func (s site) handler(metrics prometheus.Gatherer) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", s.page)
	mux.Handle("GET /assets/", http.FileServerFS(page.Assets))
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", s.healthz)
	mux.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) { plain(w, http.StatusOK, "alive\n") })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

func (s site) page(w http.ResponseWriter, _ *http.Request) {
	pipelines := make([]page.Pipeline, len(s.monitors))
	for i, m := range s.monitors {
		pipelines[i].Name = m.name
		if report, seen := m.latest(); seen {
			pipelines[i].Report, pipelines[i].Trend = &report, m.trend()
		}
	}
	var html bytes.Buffer
	if err := page.Render(&html, pipelines); err != nil {
		plain(w, http.StatusInternalServerError, err.Error())
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = html.WriteTo(w)
}

// healthz answers 200 if every pipeline is healthy, or just the one that ?pipeline= names.
func (s site) healthz(w http.ResponseWriter, r *http.Request) {
	only := r.URL.Query().Get("pipeline")
	status, lines := http.StatusOK, ""
	for _, m := range s.monitors {
		if only != "" && only != m.name {
			continue
		}
		verdict, healthy := s.verdict(m)
		if !healthy {
			status = http.StatusServiceUnavailable
		}
		lines += fmt.Sprintf("%s: %s\n", m.name, verdict)
	}
	if lines == "" {
		status, lines = http.StatusNotFound, "no such pipeline\n"
	}
	plain(w, status, lines)
}

func (s site) verdict(m *monitor) (words string, healthy bool) {
	report, seen := m.latest()
	switch {
	case !seen:
		return "not looked at yet", false
	case time.Since(report.ObservedAt) > s.staleAfter:
		return "last looked at " + report.ObservedAt.Format(time.RFC3339), false
	case report.Healthy:
		return "healthy", true
	}
	var failing []string
	for _, c := range report.Failures() {
		failing = append(failing, c.Label())
	}
	return "unhealthy: " + strings.Join(failing, ", "), false
}

func plain(w http.ResponseWriter, status int, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(status)
	_, _ = w.Write([]byte(text))
}

// localOnly keeps a listener on loopback private. Without it, any web page could point a name of
// its own at 127.0.0.1 and read the answers.
func localOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host, _, err := net.SplitHostPort(r.Host)
		if err != nil {
			host = strings.Trim(r.Host, "[]")
		}
		if _, err := netip.ParseAddr(host); err != nil && !strings.EqualFold(host, "localhost") {
			plain(w, http.StatusForbidden, "this server listens on loopback: address it as localhost or by its IP address, or give it another --listen\n")
			return
		}
		next.ServeHTTP(w, r)
	})
}
