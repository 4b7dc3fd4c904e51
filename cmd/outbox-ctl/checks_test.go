package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/charmbracelet/colorprofile"
	"github.com/stretchr/testify/assert"

	"github.com/outbox/outbox/internal/check"
)

func TestChecksText(t *testing.T) {
	var plain strings.Builder
	fmt.Fprint(&colorprofile.Writer{Forward: &plain, Profile: colorprofile.NoTTY},
		checksText(check.Results{check.Pass("a", "fine"), check.Fail("longer", "role \x1b[2J\n", "first;\nsecond \x1b[2J")}))
	assert.Equal(t, `ok    a       fine
FAIL  longer  role \x1b[2J\n
      fix: first;
           second \x1b[2J
`, plain.String())
}
