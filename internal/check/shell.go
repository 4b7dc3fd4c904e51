package check

import (
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[\w.:@=+,/-]+$`)

// ShellWord quotes outside text, where needed, for a command in a fix.
func ShellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
