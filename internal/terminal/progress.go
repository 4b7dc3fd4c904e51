package terminal

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// Interactive reports whether a person is at the other end of f.
func Interactive(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// Progress counts a long job's work on standard error, when that is a terminal.
type Progress struct{ bar *progressbar.ProgressBar }

// StartProgress shows a bar, or a spinner when total is -1.
func StartProgress(doing string, total int64) Progress {
	return Progress{progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetVisibility(Interactive(os.Stderr)),
		progressbar.OptionSetDescription(Line(doing)),
		progressbar.OptionShowCount(),
		progressbar.OptionShowIts(),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish(),
	)}
}

// Add counts n more units of work. A bar that cannot be drawn is no reason to stop the job.
func (p Progress) Add(n int) { _ = p.bar.Add(n) }

// Finish clears the bar.
func (p Progress) Finish() { _ = p.bar.Finish() }
