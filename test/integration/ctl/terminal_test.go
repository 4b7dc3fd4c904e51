package ctl_test

import (
	"os/exec"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/stacktest"
)

func TestApplyAsksOnATerminal(t *testing.T) {
	t.Parallel()
	p := stacktest.NewPipeline(t, "relay: polling")
	answer := func(text string) stacktest.Result {
		keyboard, terminal, err := pty.Open()
		require.NoError(t, err)
		defer keyboard.Close()
		defer terminal.Close()
		_, err = keyboard.WriteString(text + "\n")
		require.NoError(t, err)
		apply := exec.Command(stacktest.Binary(t, "cmd/outbox-ctl"), "apply", "-f", p.File)
		apply.Stdin = terminal
		return stacktest.Run(t, apply)
	}

	declined := answer("")
	assert.Equal(t, 1, declined.Status)
	assert.Contains(t, declined.Stderr, "Apply this plan? [y/N]")
	assert.Equal(t, declined.Stdout, p.Ctl("plan").Stdout, "apply shows what plan does, and a no changes nothing")

	assert.Zero(t, answer("y").Status)
	p.Must("plan")
}
