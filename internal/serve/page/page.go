// Package page draws the read-only status page. The server renders all of it; its script only fetches it again.
package page

import (
	"embed"
	"html/template"
	"io"
	"slices"

	"github.com/outbox/outbox/internal/check"
	"github.com/outbox/outbox/internal/health"
	"github.com/outbox/outbox/internal/words"
)

// Assets holds the files that the page loads, under assets/.
//
//go:embed assets
var Assets embed.FS

//go:embed page.html
var source string

var layout = template.Must(template.New("page").Funcs(template.FuncMap{"count": words.Count[int]}).Parse(source))

// Pipeline is what the page shows of one pipeline.
type Pipeline struct {
	Name string
	// Report is nil until the first look has ended.
	Report *health.Report
	Trend  health.Trend
}

// Render writes the page.
func Render(w io.Writer, pipelines []Pipeline) error {
	unhealthy := slices.ContainsFunc(pipelines, func(p Pipeline) bool { return p.Severity() == check.Failure })
	return layout.Execute(w, struct {
		Pipelines []Pipeline
		Unhealthy bool
	}{pipelines, unhealthy})
}

// Severity is the pipeline's colour.
func (p Pipeline) Severity() check.Severity {
	switch {
	case p.Report == nil:
		return check.Unknown
	case p.Report.Healthy:
		return check.OK
	}
	return check.Failure
}

// Columns lays the stages out from left to right. The groups read side by side, so they share the last column.
func (p Pipeline) Columns() [][]health.Summary {
	var columns [][]health.Summary
	for _, stage := range p.Report.Stages() {
		if last := len(columns) - 1; last >= 0 && columns[last][0].Stage == stage.Stage {
			columns[last] = append(columns[last], stage)
		} else {
			columns = append(columns, []health.Summary{stage})
		}
	}
	return columns
}

// Passed returns the checks that found nothing wrong.
func (p Pipeline) Passed() []health.Check {
	return slices.DeleteFunc(slices.Clone(p.Report.Checks), func(c health.Check) bool { return c.Severity != check.OK })
}

// DeadLetters is the table of dead letters by cause.
type DeadLetters struct {
	Rows []DeadLetterRow
	Most int64
}

// DeadLetterRow is one group's dead letters of one cause.
type DeadLetterRow struct {
	Group string
	health.Cause
}

// DeadLetters is nil where no group's database could be seen.
func (p Pipeline) DeadLetters() *DeadLetters {
	var table *DeadLetters
	for _, group := range p.Report.Groups {
		if group.Store == nil {
			continue
		}
		if table == nil {
			table = &DeadLetters{}
		}
		for _, cause := range group.Store.Causes {
			table.Rows, table.Most = append(table.Rows, DeadLetterRow{group.Name, cause}), max(table.Most, cause.Count)
		}
	}
	return table
}
