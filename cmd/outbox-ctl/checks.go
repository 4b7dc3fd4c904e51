package main

import (
	"fmt"
	"strings"

	"github.com/outbox/outbox/internal/check"
	"github.com/outbox/outbox/internal/terminal"
)

var severityLabels = map[check.Severity]string{
	check.OK:      terminal.Good.Render("ok  "),
	check.Unknown: terminal.Faint.Render("?   "),
	check.Warning: terminal.Warning.Render("warn"),
	check.Failure: terminal.Bad.Render("FAIL"),
}

// checksText gives each result a line, with its fix below on lines of its own, ready to copy.
func checksText(results check.Results) string {
	width := 0
	for _, r := range results {
		width = max(width, len(r.Name))
	}
	var text strings.Builder
	for _, r := range results {
		fmt.Fprintf(&text, "%s  %-*s  %s\n", severityLabels[r.Severity], width, r.Name, terminal.Line(r.Cause))
		label := terminal.Faint.Render("fix:")
		for line := range strings.Lines(terminal.Lines(r.Fix)) {
			fmt.Fprintf(&text, "      %s %s\n", label, strings.TrimSuffix(line, "\n"))
			label = "    "
		}
	}
	return text.String()
}
