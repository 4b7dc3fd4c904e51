package idempotency

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func FuzzParseKey(f *testing.F) {
	for _, header := range []string{"", "a", `"a"`, `""`, `"a\"b\\"`, `"\x00"`, `"open`, `a"b`, "é", "a\n", strings.Repeat(`\`, maxKeyLength)} {
		f.Add(header)
	}
	f.Fuzz(func(t *testing.T, header string) {
		key, err := parseKey([]string{header})
		if err != nil {
			require.ErrorIs(t, err, errBadKey)
			return
		}
		assert.Regexp(t, `^[ -~]{1,255}$`, key)
		again, err := parseKey([]string{strconv.Quote(key)})
		require.NoError(t, err)
		assert.Equal(t, key, again, "the quoted form names another key")
	})
}
