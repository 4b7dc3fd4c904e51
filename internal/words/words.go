// Package words writes figures for people.
package words

import (
	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// Count writes "1 event" or "12,000 events".
func Count[N int | int32 | int64](n N, thing string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(int(n), thing, "")
}
