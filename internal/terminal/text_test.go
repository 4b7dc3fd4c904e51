package terminal

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOutsideTextCannotDriveTheTerminal(t *testing.T) {
	for text, want := range map[string]string{
		`Zoë "注文" \ 🙂`:       `Zoë "注文" \ 🙂`,
		"\x1b[2J\a\r\x00":    `\x1b[2J\a\r\x00`,
		"\u009b31m":          `\u009b31m`,
		"\x9b\xff":           `\x9b\xff`,
		"pay\u202e001\u2028": `pay\u202e001\u2028`,
		"a\n\tb":             `a\n\tb`,
	} {
		assert.Equal(t, want, Line(text))
	}
	assert.Equal(t, "a\n\tb\\r", Lines("a\n\tb\r"))
	assert.Equal(t, `"é\u009b2J\u007f"`+"\n", JSON("\"é\u009b2J\x7f\"\n"))
}
