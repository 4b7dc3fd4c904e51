package doctor

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/outbox/outbox/internal/check"
	"github.com/outbox/outbox/internal/connectors"
	"github.com/outbox/outbox/internal/observe"
	"github.com/outbox/outbox/internal/pipeline"
)

const (
	flushName    = "offset_flush"
	flushSetting = "offset.flush.interval.ms=1000"
	// slowFlush is well above a healthy worker's interval, and well below Kafka's default of a minute.
	slowFlush = 10 * time.Second
)

// flushWatch is what was seen of a connector's stored offset. No API shows the worker's flush interval.
type flushWatch struct {
	// err says why nothing could be seen.
	err error
	// stood is how long the offset stayed as it was, although heartbeats kept giving the worker a newer one.
	stood time.Duration
	moved bool
}

var errNoHeartbeats = errors.New("it shows only in how often a running connector with heartbeats has its offset stored")

// watchFlush waits for the offset to move twice: the first move may have been a minute in coming.
func watchFlush(ctx context.Context, p *pipeline.Pipeline) flushWatch {
	connect := observe.ReadConnect(ctx, p)
	if connect.Err != nil {
		return flushWatch{err: connect.Err}
	}
	if connect.Connector == nil || connect.Connector.Status.State() != connectors.Running {
		return flushWatch{err: errNoHeartbeats}
	}
	config := connect.Connector.Config
	millis, _ := strconv.Atoi(strings.TrimSpace(config["heartbeat.interval.ms"]))
	heartbeat := time.Duration(millis) * time.Millisecond
	if heartbeat <= 0 || heartbeat > slowFlush || config["heartbeat.action.query"] == "" {
		return flushWatch{err: errNoHeartbeats}
	}

	last, since := connect.Offset, time.Now()
	poll := time.NewTicker(200 * time.Millisecond)
	defer poll.Stop()
	for moves := 0; time.Since(since) < slowFlush+heartbeat; <-poll.C {
		offset, err := observe.ReadOffset(ctx, p)
		if err != nil {
			return flushWatch{err: err}
		}
		if offset == nil || last != nil && offset.LSN == last.LSN {
			continue
		}
		if moves++; moves == 2 {
			return flushWatch{stood: time.Since(since), moved: true}
		}
		last, since = offset, time.Now()
	}
	return flushWatch{stood: time.Since(since)}
}

func checkFlush(w flushWatch) check.Result {
	const fix = "# in every worker's settings, then restart them:\n" + flushSetting
	stood := w.stood.Round(time.Second)
	switch {
	case w.err != nil:
		return check.Unsure(flushName, "cannot tell the worker's interval: "+w.err.Error(), "# every worker should have:\n"+flushSetting)
	case !w.moved:
		return check.Warn(flushName, fmt.Sprintf("no offset was stored for %s: unless outbox-ctl status shows a stall, "+
			"the worker flushes rarely, which holds WAL back and re-sends more after a crash", stood), fix)
	}
	return check.Pass(flushName, fmt.Sprintf("the next offset was stored after %s", stood))
}
