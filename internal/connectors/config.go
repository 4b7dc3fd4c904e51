package connectors

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Config is a connector's settings. Values may be secrets: show them only through Redacted or Diff.
type Config map[string]string

// hidden stands for a secret in anything that we print.
const hidden = "[hidden]"

var (
	secretKey = regexp.MustCompile(`(?i)password|passwd|secret|token$|credentials?$|jaas\.config|user\.info|(api|access|private|keystore|license)[._-]?key$`)
	// secretValue matches credentials inside a URL, whatever its key.
	secretValue = regexp.MustCompile(`(?i)://[^/@\s]*:[^/@\s]+@|[?&;](ssl)?password=`)
	// placeholder matches what a worker's config provider resolves.
	placeholder = regexp.MustCompile(`\$\{[^}:]+:[^}]+\}`)
	// embeddedPlaceholder matches a login whose password is a placeholder, as in a JAAS line or a URL.
	embeddedPlaceholder = regexp.MustCompile(`(?i)(password|secret)\s*=\s*["']?\$\{[^}:]+:[^}]+\}|:\$\{[^}:]+:[^}]+\}(@|$)`)
	// mask matches what some distributions of Connect return in place of a secret.
	mask = regexp.MustCompile(`^(\*+|•+|\[hidden\])$`)
)

// isLiteralSecret reports whether the value is a secret itself, and not a pointer to one.
func isLiteralSecret(key, value string) bool {
	if placeholder.ReplaceAllString(value, "") == "" || embeddedPlaceholder.MatchString(value) {
		return false
	}
	return secretKey.MatchString(key) || secretValue.MatchString(value)
}

// literalSecrets returns the keys, sorted, whose values are secrets in clear.
func (c Config) literalSecrets() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c)), func(key string) bool { return !isLiteralSecret(key, c[key]) })
}

// Redacted returns a copy that is safe to print.
func (c Config) Redacted() Config {
	safe := maps.Clone(c)
	for _, key := range c.literalSecrets() {
		safe[key] = hidden
	}
	return safe
}

// scrub removes the config's secrets from a text in which the worker may have quoted them.
func (c Config) scrub(text string) string {
	for _, key := range c.literalSecrets() {
		if secret := oneLine(c[key]); secret != "" {
			text = strings.ReplaceAll(text, secret, hidden)
		}
	}
	return text
}

// Change is one setting that differs. It is safe to print.
type Change struct {
	Key  string  `json:"key"`
	From *string `json:"from"` // nil when the setting is added
	To   *string `json:"to"`   // nil when it is removed
}

// Diff returns what storing want would change, sorted by key. It ignores what Connect adds by
// itself, and takes a masked value to be the wanted one, since nothing else can be known of it.
func Diff(stored, want Config) []Change {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(stored)), maps.Keys(want))
	slices.Sort(keys)
	safeStored, safeWant := stored.Redacted(), want.Redacted()
	var changes []Change
	for _, key := range slices.Compact(keys) {
		old, had := stored[key]
		wanted, has := want[key]
		if addedByConnect(key) || had && has && (old == wanted || mask.MatchString(old) && secretKey.MatchString(key)) {
			continue
		}
		change := Change{Key: key}
		if had {
			change.From = new(safeStored[key])
		}
		if has {
			change.To = new(safeWant[key])
		}
		changes = append(changes, change)
	}
	return changes
}

func addedByConnect(key string) bool { return key == "name" || strings.HasPrefix(key, "__internal.") }
