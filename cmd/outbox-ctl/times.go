package main

import (
	"errors"
	"time"

	"github.com/xhit/go-str2duration/v2"
)

// moment is a flag's time: an RFC 3339 time, a date in UTC, or a duration ago.
type moment time.Time

const momentHelp = "2026-01-02T15:04:05Z, 2026-01-02, or 90m or 7d ago"

func (*moment) Type() string { return "time" }

func (m *moment) String() string {
	if time.Time(*m).IsZero() {
		return ""
	}
	return time.Time(*m).Format(time.RFC3339)
}

func (m *moment) Set(text string) error {
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			*m = moment(t)
			return nil
		}
	}
	ago, err := str2duration.ParseDuration(text)
	if err != nil || ago < 0 {
		return errors.New("write a time with its zone (2026-01-02T15:04:05Z), a date (2026-01-02), or how long ago (90m, 7d)")
	}
	*m = moment(time.Now().Add(-ago))
	return nil
}

// period is the value of a flag that takes a positive length of time.
type period time.Duration

func (p *period) String() string { return time.Duration(*p).String() }
func (*period) Type() string     { return "duration" }

func (p *period) Set(value string) error {
	d, err := str2duration.ParseDuration(value)
	if *p = period(d); err != nil || d <= 0 {
		return errors.New("give a length of time above zero, such as 30s")
	}
	return nil
}

// grace is a period that may be zero, for a wait that can be left out.
type grace time.Duration

func (g *grace) String() string { return time.Duration(*g).String() }
func (*grace) Type() string     { return "duration" }

func (g *grace) Set(value string) error {
	d, err := str2duration.ParseDuration(value)
	if *g = grace(d); err != nil || d < 0 {
		return errors.New("give a length of time, such as 30s, or 0 not to wait")
	}
	return nil
}
