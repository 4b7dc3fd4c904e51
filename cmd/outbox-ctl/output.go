package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/charmbracelet/colorprofile"

	"github.com/outbox/outbox/internal/terminal"
)

// format is the value of -o.
type format string

const (
	formatText format = "text"
	formatJSON format = "json"
)

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "format" }

func (f *format) Set(value string) error {
	if *f = format(value); *f != formatText && *f != formatJSON {
		return errors.New("use text or json")
	}
	return nil
}

// console sends results to standard output, and progress and questions to standard error.
// Both writers drop styles where they cannot be shown.
type console struct {
	stdout, stderr io.Writer
	// plain is standard output for JSON, which must pass unchanged.
	plain  io.Writer
	format format
	yes    bool
}

func newConsole() console {
	return console{
		stdout: colorprofile.NewWriter(os.Stdout, os.Environ()),
		stderr: colorprofile.NewWriter(os.Stderr, os.Environ()),
		plain:  os.Stdout,
		format: formatText,
	}
}

// show prints a command's result: as one line of JSON, or as text renders it.
func show[T any](a *app, result T, text func(T) string) error {
	if a.format == formatJSON {
		var line strings.Builder
		encoder := json.NewEncoder(&line)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(result); err != nil {
			return err
		}
		_, err := io.WriteString(a.plain, terminal.JSON(line.String()))
		return err
	}
	_, err := fmt.Fprintln(a.stdout, strings.TrimRight(text(result), "\n"))
	return err
}

// progress prints a line that is not part of the result.
func (c *console) progress(format string, args ...any) {
	_, _ = fmt.Fprintf(c.stderr, format+"\n", args...)
}

// confirm returns nil once --yes or the person at the terminal has agreed.
func (c *console) confirm(ctx context.Context, question string) error {
	if c.yes {
		return nil
	}
	if !terminal.Interactive(os.Stdin) {
		return usageError{errors.New("nothing was changed, because there is no terminal to ask on: pass --yes to go ahead")}
	}
	_, _ = fmt.Fprintf(c.stderr, "%s [y/N] ", question)

	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case answer := <-answers:
		if answer != "y" && answer != "yes" {
			return errors.New("declined: nothing was changed")
		}
		return nil
	}
}

// previewText is the result of a command that has changed nothing.
func previewText(listing string, dryRun bool) string {
	if dryRun {
		return listing + "dry run: nothing was changed"
	}
	return listing
}
