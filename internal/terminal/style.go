package terminal

import (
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

// Table lines up rows under their headers. Cells may be styled, so outside text must have gone through Line.
func Table(headers []string, rows [][]string) string {
	return table.New().Headers(headers...).Rows(rows...).
		BorderTop(false).BorderBottom(false).BorderLeft(false).BorderRight(false).BorderColumn(false).BorderHeader(false).
		StyleFunc(func(row, _ int) lipgloss.Style {
			return lipgloss.NewStyle().PaddingRight(2).Faint(row == table.HeaderRow)
		}).String()
}
