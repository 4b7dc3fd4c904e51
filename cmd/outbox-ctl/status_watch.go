package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/outbox/outbox/internal/health"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/terminal"
)

// sparkWidth is the number of looks that a sparkline shows.
const sparkWidth = 60

// watched is a report with what the looks before it add.
type watched struct {
	health.Report
	Written   *health.Rate    `json:"written_per_second"`
	Published *health.Rate    `json:"published_per_second"`
	Consumed  *health.Rate    `json:"consumed_per_second"`
	UntilCap  *health.Seconds `json:"seconds_until_cap"`
}

func (a *app) watchStatus(ctx context.Context, pipelines []*pipeline.Pipeline, options health.Options, interval time.Duration) error {
	histories := make([]health.History, len(pipelines))
	redraws := a.format == formatText && terminal.Interactive(os.Stdout)
	for shown := 0; ; {
		reports, err := readReports(ctx, pipelines, options)
		if err != nil {
			return nil //nolint:nilerr // Ctrl-C is how a watch ends
		}
		if redraws {
			fmt.Fprint(os.Stdout, ansi.CursorHomePosition+ansi.EraseEntireScreen)
			shown = 0
		}
		for i, report := range reports {
			histories[i].Span = sparkWidth * (interval + time.Second)
			histories[i].Add(report)
			t := histories[i].Trend()
			frame := watched{report, lastRate(t.Written), lastRate(t.Published), lastRate(t.Consumed), t.UntilCap}
			err := show(a, frame, func(watched) string {
				return gapBefore(shown) + stagesText(report) + trendText(t) + diagnosisText(report)
			})
			if shown++; err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(interval):
		}
	}
}

func lastRate(s health.Series) *health.Rate {
	if len(s) == 0 {
		return nil
	}
	return new(health.Rate(s.Last()))
}

func trendText(t health.Trend) string {
	text := sparkRow[health.Rate]("written", t.Written) + sparkRow[health.Rate]("published", t.Published) +
		sparkRow[health.Rate]("consumed", t.Consumed) + sparkRow[health.Seconds]("relay lag", t.Waiting) +
		sparkRow[health.Seconds]("group lag", t.ConsumerLag) + sparkRow[health.Bytes]("WAL", t.Retained)
	if t.UntilCap != nil {
		text += fmt.Sprintf("      the slot reaches its cap in %s at this rate\n", *t.UntilCap)
	}
	return text + "\n"
}

func sparkRow[U health.Unit](label string, s health.Series) string {
	if len(s) == 0 {
		return ""
	}
	s = s[max(len(s)-sparkWidth, 0):]
	bars, top := []rune("▁▂▃▄▅▆▇█"), max(s.Max(), 1)
	line := make([]rune, len(s))
	for i, point := range s {
		line[i] = bars[int(point.Value/top*float64(len(bars)-1)+0.5)]
	}
	return fmt.Sprintf("      %-9s  %9s  %s\n", label, U(s.Last()), string(line))
}
