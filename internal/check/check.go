// Package check holds the named result that doctor, apply and status report.
package check

import "slices"

// Severity says how much a result matters.
type Severity string

const (
	// OK means that the check ran and found nothing wrong.
	OK Severity = "ok"
	// Unknown means that what the check needs could not be seen. It is no proof either way.
	Unknown Severity = "unknown"
	// Warning means that events can flow, but something puts them or the servers at risk.
	Warning Severity = "warning"
	// Failure means that events cannot flow, or are being lost.
	Failure Severity = "failure"
)

// Result is the outcome of one check.
type Result struct {
	// Name is stable, in snake_case: scripts, metrics and the docs refer to it.
	Name     string   `json:"name"`
	Severity Severity `json:"severity"`
	// Cause is one line that says what was found.
	Cause string `json:"cause"`
	// Fix is what to run or change, exactly. It may have several lines.
	Fix string `json:"fix,omitempty"`
}

// Pass reports that the check found nothing wrong.
func Pass(name, found string) Result { return Result{name, OK, found, ""} }

// Unsure reports that the check could not decide. The fix, if any, says how to find out.
func Unsure(name, cause, fix string) Result { return Result{name, Unknown, cause, fix} }

// Warn reports a risk.
func Warn(name, cause, fix string) Result { return Result{name, Warning, cause, fix} }

// Fail reports something that stops or loses events.
func Fail(name, cause, fix string) Result { return Result{name, Failure, cause, fix} }

// Results is a report, in the order in which it is shown.
type Results []Result

// Failed reports whether any result is a Failure.
func (rs Results) Failed() bool { return len(rs.With(Failure)) > 0 }

// With returns the results that have one of the severities.
func (rs Results) With(severities ...Severity) Results {
	return slices.DeleteFunc(slices.Clone(rs), func(r Result) bool { return !slices.Contains(severities, r.Severity) })
}

// Named returns the first result with the name.
func (rs Results) Named(name string) (Result, bool) {
	i := slices.IndexFunc(rs, func(r Result) bool { return r.Name == name })
	if i < 0 {
		return Result{}, false
	}
	return rs[i], true
}
