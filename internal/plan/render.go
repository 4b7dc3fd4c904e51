package plan

import (
	"fmt"
	"strings"

	"charm.land/lipgloss/v2"

	"github.com/outbox/outbox/internal/terminal"
)

var marks = map[Action]struct {
	sign  string
	style lipgloss.Style
}{
	Create: {"+", terminal.Good},
	Update: {"~", terminal.Warning},
	Delete: {"-", terminal.Bad},
}

// Text renders the plan as a coloured diff, in the order of its steps.
func (p *Plan) Text() string {
	var out strings.Builder
	fmt.Fprintln(&out, terminal.Strong.Render("pipeline "+terminal.Line(p.Pipeline)))
	for _, step := range p.Steps {
		if len(step.Changes) == 0 {
			fmt.Fprintf(&out, "  > %s\n", terminal.Line(step.Title))
		}
		for _, change := range step.Changes {
			fmt.Fprintf(&out, "  %s\n", marked(change.Action, change.Kind+" "+change.Name))
			for _, setting := range change.Settings {
				fmt.Fprintf(&out, "      %s\n", setting.text())
			}
		}
	}
	for _, note := range p.Notes {
		fmt.Fprintf(&out, "  %s %s\n", terminal.Faint.Render("note:"), terminal.Line(note))
	}
	for _, refusal := range p.Refusals {
		fmt.Fprintf(&out, "  %s %s\n", terminal.Bad.Render("refused:"), terminal.Line(refusal.Reason))
		for line := range strings.Lines(refusal.Way) {
			fmt.Fprintf(&out, "      %s\n", terminal.Line(strings.TrimSuffix(line, "\n")))
		}
		if flag := "--allow " + string(refusal.Allow); refusal.Allow != "" && !strings.Contains(refusal.Way, flag) {
			fmt.Fprintf(&out, "      to go ahead all the same, pass %s\n", flag)
		}
	}
	fmt.Fprintln(&out, p.summary())
	return out.String()
}

func marked(action Action, text string) string {
	return marks[action].style.Render(marks[action].sign + " " + terminal.Line(text))
}

func (s Setting) text() string {
	switch {
	case s.From == nil:
		return marked(Create, s.Key+": "+*s.To)
	case s.To == nil:
		return marked(Delete, s.Key+": "+*s.From)
	}
	return marked(Update, s.Key+": "+*s.From+" -> "+*s.To)
}

func (p *Plan) summary() string {
	if p.Empty() {
		return "No changes."
	}
	if len(p.Refusals) > 0 {
		return terminal.Bad.Render(fmt.Sprintf("%d refused, so none of this plan can run.", len(p.Refusals)))
	}
	count := map[Action]int{}
	for _, step := range p.Steps {
		for _, change := range step.Changes {
			count[change.Action]++
		}
	}
	return fmt.Sprintf("%d to create, %d to change, %d to delete.", count[Create], count[Update], count[Delete])
}
