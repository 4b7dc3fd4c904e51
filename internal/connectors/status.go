package connectors

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// State is what Connect says of a connector or a task. RUNNING does not mean that events flow.
type State string

// The states that last. UNASSIGNED and RESTARTING pass.
const (
	Running State = "RUNNING"
	Paused  State = "PAUSED"
	Stopped State = "STOPPED" // of a connector only; it then has no tasks
	Failed  State = "FAILED"

	Unassigned State = "UNASSIGNED"
	Restarting State = "RESTARTING"
)

// Status is the state of a connector and its tasks. It trails the truth by a moment.
type Status struct {
	Connector Instance   `json:"connector"`
	Tasks     []Instance `json:"tasks"`
}

// Instance is the connector object, or one task, on a worker.
type Instance struct {
	State  State  `json:"state"`
	Worker string `json:"worker_id"`
	Trace  string `json:"trace,omitempty"`
}

// State sums the status up: Failed if any part has failed, Stopped, Running or Paused if all parts
// agree on it, and otherwise Restarting or Unassigned.
func (s Status) State() State {
	anyIs := func(state State) bool {
		return s.Connector.State == state || slices.ContainsFunc(s.Tasks, func(t Instance) bool { return t.State == state })
	}
	agree := !slices.ContainsFunc(s.Tasks, func(t Instance) bool { return t.State != s.Connector.State })
	switch {
	case anyIs(Failed):
		return Failed
	case anyIs(Restarting):
		return Restarting
	case !agree, s.Connector.State == Running && len(s.Tasks) == 0:
		return Unassigned
	}
	return s.Connector.State
}

// Failure returns the root cause of the first failed part, or "" if none has failed.
func (s Status) Failure() string {
	for _, part := range append([]Instance{s.Connector}, s.Tasks...) {
		if part.State == Failed {
			return cmp.Or(rootCause(part.Trace), "Connect gives no reason; see the worker's log")
		}
	}
	return ""
}

// FailedError says that a connector or its task has failed.
type FailedError struct {
	Connector string
	Cause     string // one line
}

func (e *FailedError) Error() string {
	return fmt.Sprintf("connector %s failed: %s", e.Connector, e.Cause)
}

var (
	// frame matches a line of a Java trace that is no part of a message.
	frame = regexp.MustCompile(`^\s+(at \S+\(|\.\.\. \d+ (more|common frames)|(Suppressed|Caused by): )`)
	// javaPackage matches the package of the class at the start of an exception's text.
	javaPackage = regexp.MustCompile(`^([a-z_]\w*\.)+`)
	// offsetDump matches the 700 characters in which Debezium prints a position.
	offsetDump = regexp.MustCompile(`PostgresOffsetContext \[.*?\blsn=LSN\{([^}]*)\}.*\]`)
)

// snapshotAdvice is Debezium's answer to a lost position. Followed, it sends the whole table again in no order.
const snapshotAdvice = " Reconfigure the connector to use a snapshot mode when needed."

// rootCause reduces a Java stack trace to one line: its innermost exception that has a message.
func rootCause(trace string) string {
	var cause string
	for exception := range strings.SplitSeq(trace, "\nCaused by: ") {
		lines := strings.Split(exception, "\n")
		if i := slices.IndexFunc(lines, frame.MatchString); i >= 0 {
			lines = lines[:i]
		}
		if text := oneLine(strings.Join(lines, " ")); cause == "" || strings.Contains(text, ": ") {
			cause = text
		}
	}
	cause = offsetDump.ReplaceAllString(strings.TrimSuffix(cause, snapshotAdvice), "$1")
	return hideEmbedded(javaPackage.ReplaceAllString(cause, ""))
}
