package spec

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/xhit/go-str2duration/v2"
)

// Secret is text that may hold a password. It prints, logs and encodes masked; convert it to a string to use it.
type Secret string

// String masks the secret.
func (Secret) String() string { return "********" }

// Format masks the secret under every verb.
func (s Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, s.String()) }

// MarshalText masks the secret.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// Duration is a length of time, written as 90s, 168h, 7d or forever.
type Duration time.Duration

const (
	day = Duration(24 * time.Hour)
	// Forever is a century, so that it can be added and subtracted like any other retention.
	Forever = 36500 * day
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	if strings.EqualFold(string(text), "forever") {
		*d = Forever
		return nil
	}
	parsed, err := str2duration.ParseDuration(string(text))
	if err != nil || parsed < time.Millisecond {
		return errors.New("is not a length of time: write a number above zero with its unit, as in 90s, 30m, 168h or 7d, or forever")
	}
	*d = min(Duration(parsed), Forever)
	return nil
}

// String writes the duration as the file would.
func (d Duration) String() string {
	switch {
	case d >= Forever:
		return "forever"
	case d < day:
		return str2duration.String(time.Duration(d))
	case d%day == 0:
		return fmt.Sprintf("%dd", d/day)
	}
	return (d - d%day).String() + (d % day).String() // the library would count in weeks
}

// Millis is the duration as Kafka's retention.ms takes it: -1 for Forever.
func (d Duration) Millis() int64 {
	if d >= Forever {
		return -1
	}
	return time.Duration(d).Milliseconds()
}

// FromMillis is the inverse of Millis.
func FromMillis(ms int64) Duration {
	if ms < 0 || ms >= time.Duration(Forever).Milliseconds() {
		return Forever
	}
	return Duration(ms) * Duration(time.Millisecond)
}

// Size is a number of bytes, written as 1000000, 1MB or 4MiB.
type Size int

// The range of a Size.
const (
	MinSize = 256      // the canary must fit
	MaxSize = 64 << 20 // a broker takes requests of up to 100 MiB
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) error {
	parsed, err := humanize.ParseBytes(string(text))
	// The library drops commas, which would read 1,5MB as 15MB.
	if err != nil || strings.Contains(string(text), ",") {
		return errors.New("is not a size: write it as in 500kB, 1.5MB or 4MiB")
	}
	if parsed < MinSize || parsed > MaxSize {
		return fmt.Errorf("is out of range: write a size from %d B to %s", MinSize, humanize.IBytes(MaxSize))
	}
	*s = Size(parsed)
	return nil
}

// List is a list of strings that may also be written as one string with commas.
type List []string
