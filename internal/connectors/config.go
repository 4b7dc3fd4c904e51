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
	secretKey = regexp.MustCompile(`(?i)(password|passwd|secret|token|credentials?|user\.info|(api|access|private|keystore|license|secret)[._-]?key)$`)
	// embeddedSecret matches a password within a URL, a JAAS line or a driver's options.
	embeddedSecret = regexp.MustCompile(`(?i)(://[^/@\s:]*:)[^/@\s]+(@)|((?:password|secret|secretkey|token)\s*=\s*)(?:"[^"]+"|'[^']+'|[^\s&;"']+)`)
	// placeholder matches what a worker's config provider resolves.
	placeholder = regexp.MustCompile(`\$\{[^}:]+:[^}]+\}`)
	// mask matches what some distributions of Connect return in place of a secret.
	mask = regexp.MustCompile(`^(\*+|•+|\[hidden\])$`)
)

// isLiteralSecret reports whether the value holds a secret itself, and not a pointer to one.
func isLiteralSecret(key, value string) bool {
	literal := placeholder.ReplaceAllString(value, "")
	if strings.HasSuffix(key, "user.info") && strings.HasSuffix(literal, ":") { // user:${env:PASSWORD}
		return false
	}
	return literal != "" && secretKey.MatchString(key) || embeddedSecret.MatchString(literal)
}

// hideEmbedded removes the passwords that can be told by their surroundings.
func hideEmbedded(text string) string {
	return embeddedSecret.ReplaceAllString(text, "${1}${3}"+hidden+"${2}")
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
	return hideEmbedded(text)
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
		if addedByConnect(key) || had && has && (old == wanted || isMasked(key, old)) {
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

func isMasked(key, value string) bool {
	return mask.MatchString(value) && (secretKey.MatchString(key) || strings.HasSuffix(key, "jaas.config"))
}
