package connectors

import (
	"regexp"
	"strings"
)

// RenamedTypes returns the aggregate types to which a mapped table's config gives a topic of their own.
func (c Config) RenamedTypes() (types []string) {
	for _, prefix := range c.transforms() {
		pattern, err := regexp.Compile(c[prefix+"regex"])
		if err != nil {
			continue
		}
		if literal, whole := pattern.LiteralPrefix(); whole && literal != "" {
			types = append(types, strings.TrimPrefix(literal, "route:"))
		}
	}
	return types
}
