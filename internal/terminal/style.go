package terminal

import (
	"regexp"

	"charm.land/lipgloss/v2"
	"charm.land/lipgloss/v2/table"
)

// The styles of all output. The writer drops them where there is no terminal, or NO_COLOR is set.
var (
	Good    = lipgloss.NewStyle().Foreground(lipgloss.Green)
	Warning = lipgloss.NewStyle().Foreground(lipgloss.Yellow)
	Bad     = lipgloss.NewStyle().Foreground(lipgloss.Red)
	Strong  = lipgloss.NewStyle().Bold(true)
	Faint   = lipgloss.NewStyle().Faint(true)
)

// padding matches what fills a line to the widest one's length. On a narrower terminal it would wrap into blank lines.
var padding = regexp.MustCompile(`(?m) +$`)

// Table lines up rows under their headers. Cells may be styled, so outside text must have gone through Line.
func Table(headers []string, rows [][]string) string {
	text := table.New().Headers(headers...).Rows(rows...).
		BorderTop(false).BorderBottom(false).BorderLeft(false).BorderRight(false).BorderColumn(false).BorderHeader(false).
		StyleFunc(func(row, _ int) lipgloss.Style {
			return lipgloss.NewStyle().PaddingRight(2).Faint(row == table.HeaderRow)
		}).String()
	return padding.ReplaceAllString(text, "")
}
