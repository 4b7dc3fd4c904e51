package health

import (
	"time"

	"github.com/dustin/go-humanize"
	"github.com/xhit/go-str2duration/v2"
)

// Unit is a figure that prints for people.
type Unit interface {
	Seconds | Bytes | Rate
	String() string
}

// Seconds is a length of time that JSON shows as a number.
type Seconds float64

func seconds(d time.Duration) Seconds { return Seconds(max(d, 0).Round(time.Millisecond).Seconds()) }

// Duration converts s.
func (s Seconds) Duration() time.Duration { return time.Duration(float64(s) * float64(time.Second)) }

// String keeps the two largest units: 40ms, 12s, 3m20s, 2d4h.
func (s Seconds) String() string {
	d, precision := s.Duration(), time.Millisecond
	switch {
	case d >= 24*time.Hour:
		precision = time.Hour
	case d >= time.Hour:
		precision = time.Minute
	case d >= time.Second:
		precision = time.Second
	}
	return str2duration.String(d.Round(precision))
}

// Bytes is a size that prints in binary units, as PostgreSQL's settings count.
type Bytes int64

func (b Bytes) String() string { return humanize.IBytes(uint64(max(b, 0))) }

// Rate is a number of events a second.
type Rate float64

func (r Rate) String() string {
	if r >= 10 {
		return humanize.Comma(int64(r+0.5)) + "/s"
	}
	return humanize.FtoaWithDigits(float64(r), 1) + "/s"
}
