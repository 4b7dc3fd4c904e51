package main

import (
	"testing"

	"github.com/charmbracelet/x/ansi"
	"github.com/stretchr/testify/assert"

	"github.com/outbox/outbox/internal/check"
)

func TestChecksText(t *testing.T) {
	assert.Equal(t, `ok    a       fine
FAIL  longer  role \x1b[2J\n
      fix: first;
           second \x1b[2J
`, ansi.Strip(checksText(check.Results{check.Pass("a", "fine"), check.Fail("longer", "role \x1b[2J\n", "first;\nsecond \x1b[2J")})))
}
