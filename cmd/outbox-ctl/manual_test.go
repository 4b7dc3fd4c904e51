package main

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/outbox/outbox/internal/manual"
)

// This covers the examples in --help too, since docs/commands.md has them all.
func TestCommandLinesInTheManualParse(t *testing.T) {
	pages, err := manual.Read(os.DirFS("../.."))
	require.NoError(t, err)
	checked := 0
	check := func(where, script string, judge func([]string) error) {
		calls, err := manual.Calls(script, "outbox-ctl")
		assert.NoError(t, err, where)
		for _, args := range calls {
			checked++
			assert.NoError(t, judge(args), "%s: outbox-ctl %s", where, strings.Join(args, " "))
		}
	}
	for _, page := range pages {
		for _, block := range page.Blocks {
			if block.Language == "" && strings.HasPrefix(block.Text, "outbox-ctl ") {
				t.Errorf("%s: mark the block as sh", block.Where)
			}
			check(block.Where, block.Script(), checkCall)
		}
		for _, span := range page.Spans {
			if strings.HasPrefix(span.Text, "outbox-ctl ") {
				check(span.Where, span.Text, checkMention)
			} else if startsWithCommandAndHasFlag(span.Text) {
				check(span.Where, "outbox-ctl "+span.Text, checkMention)
			}
		}
	}
	assert.NotZero(t, checked)
}

func TestCommandLinesInManifestsParse(t *testing.T) {
	argumentList := regexp.MustCompile(`(?:args|command): (\[.*\])`)
	for _, manifest := range []string{"examples/kubernetes/apply.yaml", "examples/kubernetes/serve.yaml", "compose/compose.yaml"} {
		text, err := os.ReadFile("../../" + manifest)
		require.NoError(t, err)
		list := argumentList.FindSubmatch(text)
		require.NotNil(t, list, manifest)
		var args []string
		require.NoError(t, yaml.Unmarshal(list[1], &args), manifest)
		assert.NoError(t, checkCall(args), manifest)
	}
}

func TestWrongCommandLinesAreFound(t *testing.T) {
	for line, fault := range map[string]string{
		"aply":                 "unknown command",
		"dlt lsit":             "lsit",
		"apply --force":        "unknown flag",
		"ping --count many":    "invalid argument",
		"trace":                "arg",
		"status -o yaml":       "invalid argument",
		"serve pipelines.yaml": "pipelines.yaml",
	} {
		assert.ErrorContains(t, checkCall(strings.Fields(line)), fault, line)
	}
	assert.NoError(t, checkMention([]string{"tail", "--since"}))
	assert.Error(t, checkMention([]string{"tail", "--after"}))
	assert.Error(t, checkMention([]string{"dlt", "lsit"}))
}

// checkCall checks a command line as cobra does before it runs it.
func checkCall(args []string) error {
	args = slices.Clone(args)
	for i, arg := range args {
		args[i] = cmp.Or(placeholders[arg], arg)
	}
	command, rest, err := find(args)
	if err != nil {
		return err
	}
	if err := command.ParseFlags(rest); err != nil || command.Flags().Changed("help") {
		return err
	}
	return cmp.Or(command.ValidateArgs(command.Flags().Args()), command.ValidateRequiredFlags(), command.ValidateFlagGroups())
}

// placeholders stand in the manual for values that have a syntax.
var placeholders = map[string]string{"TIME": "2h", "N": "1"}

// checkMention checks the names alone, since running text leaves out arguments and values.
func checkMention(args []string) error {
	command, rest, err := find(args)
	if err != nil {
		return err
	}
	for _, arg := range rest {
		name, _, _ := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		if arg == "--" {
			break
		}
		if strings.HasPrefix(arg, "--") && command.Flag(name) == nil || shorthand.MatchString(arg) && command.Flags().ShorthandLookup(name) == nil {
			return fmt.Errorf("unknown flag %s", arg)
		}
	}
	return nil
}

var shorthand = regexp.MustCompile(`^-\w$`)

func find(args []string) (*cobra.Command, []string, error) {
	root := newApp().root()
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	command, rest, err := root.Find(args)
	if err != nil {
		return nil, nil, err
	}
	command.InitDefaultHelpFlag()
	if command.HasSubCommands() && len(rest) > 0 && !strings.HasPrefix(rest[0], "-") {
		return nil, nil, fmt.Errorf("unknown command %s", rest[0])
	}
	return command, rest, nil
}

func startsWithCommandAndHasFlag(text string) bool {
	first, _, _ := strings.Cut(text, " ")
	return strings.Contains(text, " -") &&
		slices.ContainsFunc(newApp().root().Commands(), func(command *cobra.Command) bool { return command.Name() == first })
}
