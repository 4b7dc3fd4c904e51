// Package serve is the long-running side of outbox-ctl: it watches, audits and prunes pipelines, restarts their
// failed connectors, runs the polling relay, and answers HTTP. Any number of instances may run at once.
package serve

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"golang.org/x/sync/errgroup"

	"github.com/outbox/outbox/internal/pipeline"
)

// Options are serve's settings. All are required.
type Options struct {
	// Interval is the pause between two runs of a task.
	Interval time.Duration
	MaxLag   time.Duration
	Log      *slog.Logger
}

// slowestLook is well beyond the deadlines of one look.
const slowestLook = time.Minute

// Run serves until ctx ends. A server that is down is reported and waited for; it never ends Run.
func Run(ctx context.Context, listener net.Listener, pipelines []*pipeline.Pipeline, o Options) error {
	running, ctx := errgroup.WithContext(ctx)
	registry := prometheus.NewRegistry()
	s := site{staleAfter: o.Interval + slowestLook}
	for _, p := range pipelines {
		k := newKeeper(p, o, registry)
		s.monitors = append(s.monitors, k.monitor)
		running.Go(func() error {
			k.run(ctx)
			return nil
		})
	}
	registry.MustRegister(reportCollector(s.monitors), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	server := &http.Server{Handler: s.handler(registry), ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute}
	if address, ok := listener.Addr().(*net.TCPAddr); ok && address.IP.IsLoopback() {
		server.Handler = localOnly(server.Handler)
	}
	running.Go(func() error {
		<-ctx.Done()
		return server.Close()
	})
	running.Go(func() error { return server.Serve(listener) })
	if err := running.Wait(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
