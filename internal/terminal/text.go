// Package terminal writes for people: styles, tables, progress and questions.
package terminal

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line makes outside text safe to print on one line: whatever could drive a terminal is shown as an escape.
func Line(text string) string { return escape(text, "") }

// Lines is Line for text whose line breaks and tabs are wanted.
func Lines(text string) string { return escape(text, "\n\t") }

// JSON escapes what encoding/json lets through, such as the one-character form of ESC [. The value stays the same.
func JSON(encoded string) string {
	var safe strings.Builder
	for _, r := range encoded {
		if r > '~' && drivesTerminal(r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

func drivesTerminal(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

func escape(text, keep string) string {
	var safe strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		invalid := r == utf8.RuneError && size == 1
		if invalid || drivesTerminal(r) && !strings.ContainsRune(keep, r) {
			safe.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			safe.WriteString(text[:size])
		}
		text = text[size:]
	}
	return safe.String()
}
