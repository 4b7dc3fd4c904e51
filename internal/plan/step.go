// Package plan turns the difference between a file and its servers into steps, and runs them.
//
// Deciding is pure: facts go in, and a Plan comes out. Every step may be repeated, and the steps are ordered so that
// the state after any of them, or in the middle of one, leads to a plan that finishes the job.
package plan

import (
	"context"
	"fmt"
	"time"

	"github.com/outbox/outbox/internal/pipeline"
)

// Plan is what a command would do to one pipeline.
type Plan struct {
	Pipeline string `json:"pipeline"`
	Steps    []Step `json:"steps"`
	// Refusals are the reasons for which no step may run.
	Refusals []Refusal `json:"refusals"`
	// Notes say what is left as it is, or is up to the operator.
	Notes []string `json:"notes"`
	// Connector is the document to deploy, where others run the connector.
	Connector string `json:"connector,omitempty"`
}

// New returns an empty plan.
func New(pipeline string) *Plan {
	return &Plan{Pipeline: pipeline, Steps: []Step{}, Refusals: []Refusal{}, Notes: []string{}}
}

// Add appends steps.
func (p *Plan) Add(steps ...Step) { p.Steps = append(p.Steps, steps...) }

// Notef appends a note.
func (p *Plan) Notef(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

// Empty reports whether the servers already are as they should be.
func (p *Plan) Empty() bool { return len(p.Steps) == 0 && len(p.Refusals) == 0 }

// Step is one unit of work.
type Step struct {
	// Title says what the step does, as an order: "create slot orders".
	Title string `json:"title"`
	// Changes lists what the step leaves different. A step that only waits or checks has none.
	Changes []Change                                  `json:"changes,omitempty"`
	Do      func(ctx context.Context, r Runner) error `json:"-"`
}

// Action is what happens to an object.
type Action string

// The actions.
const (
	Create Action = "create"
	Update Action = "update"
	Delete Action = "delete"
)

// Change is what happens to one object. It holds no secret.
type Change struct {
	Action Action `json:"action"`
	// Kind is the sort of object, such as topic or slot.
	Kind     string    `json:"kind"`
	Name     string    `json:"name"`
	Settings []Setting `json:"settings,omitempty"`
}

// Setting is one property of an object. From is nil where it is added, and To where it is removed.
type Setting struct {
	Key  string  `json:"key"`
	From *string `json:"from"`
	To   *string `json:"to"`
}

// added is a setting that had no value before.
func added[T any](key string, to T) Setting { return Setting{Key: key, To: new(fmt.Sprint(to))} }

// changed is a setting that gets another value.
func changed[T any](key string, from, to T) Setting {
	return Setting{Key: key, From: new(fmt.Sprint(from)), To: new(fmt.Sprint(to))}
}

// Refusal is a change that would lose or reorder events, or that cannot be made.
type Refusal struct {
	// Name is stable, in snake_case.
	Name   string `json:"name"`
	Reason string `json:"reason"`
	// Way is the safe way to the same end.
	Way string `json:"way"`
	// Allow is the value of --allow that lifts the refusal, if there is one.
	Allow Risk `json:"allow,omitempty"`
}

// DefaultPatience is how long a step waits for something before it gives up.
const DefaultPatience = 5 * time.Minute

// Runner runs steps against one pipeline.
type Runner struct {
	*pipeline.Pipeline
	// Patience bounds each wait. Zero means DefaultPatience.
	Patience time.Duration
	// Progress, if set, gets a line for each step and for each long wait. Lines may hold outside text.
	Progress func(line string)
}
