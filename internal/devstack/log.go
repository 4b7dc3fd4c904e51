package devstack

import (
	"io"
	"os"
	"strings"
	"syscall"
)

const (
	tailLines = 20
	tailBytes = 256 << 10
	// A log that has grown past this is set aside at the next start.
	rotateBytes = 64 << 20
)

// openLog opens a server's log for appending, and returns its size.
func openLog(path string) (*os.File, int64, error) {
	var size int64
	if info, err := os.Stat(path); err == nil {
		size = info.Size()
	}
	if size > rotateBytes {
		if err := os.Rename(path, path+".old"); err != nil {
			return nil, 0, err
		}
		size = 0
	}
	log, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND|syscall.O_NOFOLLOW, 0o600)
	return log, size, err
}

// tailOfFile returns the last lines after the offset start, or why it cannot.
func tailOfFile(path string, start int64) string {
	log, err := os.Open(path)
	if err != nil {
		return err.Error()
	}
	defer log.Close()
	size, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return err.Error()
	}
	text, err := io.ReadAll(io.NewSectionReader(log, max(start, size-tailBytes), tailBytes))
	if err != nil {
		return err.Error()
	}
	return lastLines(string(text))
}

// lastLines indents the end of a log. It leaves out Java's stack frames, which
// would push the cause out of view.
func lastLines(text string) string {
	var lines []string
	for line := range strings.Lines(text) {
		if strings.TrimSpace(line) != "" && !strings.HasPrefix(line, "\tat ") && !strings.HasPrefix(line, "\t... ") {
			lines = append(lines, "  "+strings.TrimRight(line, "\r\n"))
		}
	}
	if len(lines) == 0 {
		return "  (no output)"
	}
	return strings.Join(lines[max(0, len(lines)-tailLines):], "\n")
}
