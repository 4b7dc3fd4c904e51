package spec

import (
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/xhit/go-str2duration/v2"
)

// Secret is text that may hold a password. It prints masked; convert it to a string to use it.
type Secret string

// String masks the secret.
func (Secret) String() string { return "********" }

// Duration is a length of time, written as 90s, 168h or 7d.
type Duration time.Duration

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := str2duration.ParseDuration(string(text))
	*d = Duration(parsed)
	return err
}

// String writes the duration as the file would.
func (d Duration) String() string { return str2duration.String(time.Duration(d)) }

// Size is a number of bytes, written as 1000000, 1MB or 4MiB.
type Size int

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) error {
	parsed, err := humanize.ParseBytes(string(text))
	*s = Size(parsed)
	return err
}

// List is a list of strings that may also be written as one string with commas.
type List []string

// UnmarshalYAML implements yaml.InterfaceUnmarshaler.
func (l *List) UnmarshalYAML(decode func(any) error) error {
	var joined string
	if decode(&joined) != nil {
		return decode((*[]string)(l))
	}
	*l = strings.Fields(strings.ReplaceAll(joined, ",", " "))
	return nil
}
