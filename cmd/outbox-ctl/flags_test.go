package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
)

func TestEveryDurationTakesDaysAndNothingNegative(t *testing.T) {
	checked := 0
	for commands := []*cobra.Command{newApp().root()}; len(commands) > 0; commands = append(commands[1:], commands[0].Commands()...) {
		commands[0].Flags().VisitAll(func(flag *pflag.Flag) {
			if flag.Value.Type() != "duration" {
				return
			}
			checked++
			where := commands[0].CommandPath() + " --" + flag.Name
			assert.NoError(t, flag.Value.Set("7d"), where)
			assert.Equal(t, "168h0m0s", flag.Value.String(), where)
			assert.Error(t, flag.Value.Set("-1s"), where)
			assert.Equal(t, flag.Name == "wait", flag.Value.Set("0") == nil, "%s 0", where)
		})
	}
	assert.NotZero(t, checked)
}

func TestVersion(t *testing.T) {
	for line, want := range map[string]string{
		"--version":         "outbox-ctl version " + buildVersion() + "\n",
		"--version -o json": `{"version":"` + buildVersion() + `"}` + "\n",
		"-o json -v":        `{"version":"` + buildVersion() + `"}` + "\n",
	} {
		var printed strings.Builder
		a := newApp()
		a.stdout, a.plain = &printed, &printed
		root := a.root()
		root.SetArgs(strings.Fields(line))
		assert.NoError(t, root.Execute(), line)
		assert.Equal(t, want, printed.String(), line)
	}
}
