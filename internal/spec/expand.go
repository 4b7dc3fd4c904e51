package spec

import (
	"fmt"
	"regexp"
	"strings"
)

// Variables looks up ${NAME}, as os.LookupEnv does.
type Variables func(name string) (value string, set bool)

// Variables are expanded after parsing, each within its own value, so that their content cannot
// change the file's structure. But YAML ends an unquoted value in {url: ${NAME}} at the inner brace.
// So the parser sees each reference with stand-ins, one for one to keep the columns. They are
// among the code points that Unicode reserves for a program's internal use.
const standIns = "\ufdd0\ufdd1"

var (
	braced    = regexp.MustCompile(`\$\{[^{}\s]*\}`)
	shield    = strings.NewReplacer("{", "\ufdd0", "}", "\ufdd1")
	unshield  = strings.NewReplacer("\ufdd0", "{", "\ufdd1", "}")
	reference = regexp.MustCompile(`\$\$\{|\$\{([A-Za-z_]\w*)(?::-([^{}]*))?\}`)
)

func shieldReferences(text string) string { return braced.ReplaceAllStringFunc(text, shield.Replace) }

// Literal writes text so that no part of it is taken for a variable.
func Literal(text string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == routedByValue {
			return match
		}
		return "$" + match
	})
}

const routedByValue = "${routedByValue}"

// expand replaces ${NAME} and ${NAME:-default}, once, and $${ by ${. Placeholders such as ${env:NAME}
// are Connect's and stay. In a raw connector setting, so do names that are not all capitals,
// which are groups of a router's regex.
func expand(text string, variables Variables, rawSetting bool) (expanded string, err error) {
	expanded = reference.ReplaceAllStringFunc(text, func(match string) string {
		groups := reference.FindStringSubmatch(match)
		name, fallback := groups[1], groups[2]
		switch {
		case name == "":
			return "${"
		case match == routedByValue, rawSetting && name != strings.ToUpper(name):
			return match
		}
		value, set := variables(name)
		// A variable filled from a file tends to end in that file's line break.
		value = strings.TrimRight(value, "\r\n")
		switch {
		case value != "":
			return value
		case strings.Contains(match, ":-"):
			return fallback
		case set:
			err = fmt.Errorf("needs the variable %s, which is empty", name)
		default:
			err = fmt.Errorf("needs the variable %s, which is not set", name)
		}
		return ""
	})
	return expanded, err
}
