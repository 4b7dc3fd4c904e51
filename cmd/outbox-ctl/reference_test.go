package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

//go:generate go test -run TestReferenceIsCurrent -update

var update = flag.Bool("update", false, "write docs/commands.md again")

func TestReferenceIsCurrent(t *testing.T) {
	const page = "../../docs/commands.md"
	want := reference(newApp().root())
	if *update {
		require.NoError(t, os.WriteFile(page, []byte(want), 0o666))
	}
	have, err := os.ReadFile(page)
	require.NoError(t, err)
	assert.Equal(t, want, string(have), "run: go generate ./cmd/outbox-ctl")
}

// reference is one page, where cobra's own generator would write one for each command.
func reference(root *cobra.Command) string {
	var index, sections strings.Builder
	for _, group := range root.Groups() {
		fmt.Fprintf(&index, "| **%s** | |\n", group.ID)
		for _, command := range root.Commands() {
			if command.GroupID == group.ID {
				fmt.Fprintf(&index, "| [`%[1]s`](#%[1]s) | %s |\n", command.Name(), command.Short)
				describe(&sections, command, "##")
			}
		}
	}
	return fmt.Sprintf("# Commands\n\n<!-- generated: go generate ./cmd/outbox-ctl -->\n\n| Command | Purpose |\n|---|---|\n%s\n"+
		"Every command takes these flags:\n\n```text\n%s```\n\n%s\n\n"+
		"`outbox-ctl completion` prints the completion script for bash, zsh, fish or PowerShell.\n%s",
		&index, root.PersistentFlags().FlagUsagesWrapped(pageWidth), exitStatusHelp, &sections)
}

const pageWidth = 120

func describe(page *strings.Builder, command *cobra.Command, heading string) {
	name := strings.TrimPrefix(command.CommandPath(), "outbox-ctl ")
	help := strings.TrimSpace(cmp.Or(command.Long, command.Short)) + "\n"
	if command.Runnable() {
		help = command.UseLine() + "\n\n" + help
	}
	if flags := command.LocalFlags(); flags.HasAvailableFlags() {
		help += "\n" + flags.FlagUsagesWrapped(pageWidth)
	}
	fmt.Fprintf(page, "\n%s %s\n\n```text\n%s```\n", heading, name, help)
	if command.HasExample() {
		fmt.Fprintf(page, "\n```sh%s\n```\n", strings.ReplaceAll("\n"+command.Example, "\n  ", "\n"))
	}
	for _, child := range command.Commands() {
		describe(page, child, heading+"#")
	}
}
