package connectors

import (
	_ "embed"
	"maps"
	"slices"
	"strings"

	"github.com/outbox/outbox/internal/spec"
)

// keys.txt lists the settings of Connect, the connector, its producer and (after router:) the event router.
// A test keeps it in step with the worker.
//
//go:embed keys.txt
var keyList string

var knownKeys = strings.Fields(keyList)

// openEnded are the families of keys that are passed on to a driver, a plugin or a client, which
// may know any name. Only one that is close to a known key is taken for a misspelling.
var openEnded = []string{
	"database.", "driver.", "predicates.", "key.converter.", "value.converter.", "header.converter.",
	"producer.override.", "consumer.override.", "admin.override.", "topic.creation.", "config.providers", "internal.",
	"signal.", "notification.", "openlineage.", "column.mask.", "column.truncate.", "snapshot.select.statement.overrides.",
	"schema.history.internal", "__internal.",
}

// misspellings finds the written keys that nothing reads. Connect and Debezium ignore those without a word.
func misspellings(written map[string]string, config Config) []Finding {
	known := slices.Clone(knownKeys)
	for i, key := range known {
		if option, ok := strings.CutPrefix(key, routerKey); ok {
			known[i] = config.router() + option
		}
	}
	// Custom converters and post-processors have their settings under names of the user's choice.
	families := slices.Clone(openEnded)
	for name := range strings.FieldsSeq(strings.ReplaceAll(config["converters"]+","+config["post.processors"], ",", " ")) {
		families = append(families, name+".", "post.processors."+name+".")
	}
	// The router's options are all known; other transforms' are not.
	router, transforms := config.router(), config.transforms()
	families = append(families, transforms...)

	var findings []Finding
	for _, key := range slices.Sorted(maps.Keys(written)) {
		if slices.Contains(known, key) {
			continue
		}
		var family string
		if i := slices.IndexFunc(families, func(start string) bool { return strings.HasPrefix(key, start) }); i >= 0 {
			family = families[i]
		}
		unknown := key + " is not a setting that Connect or Debezium knows, so it would be ignored"
		switch meant := closestIn(family, key, known); {
		case family == "" && strings.HasPrefix(key, "transforms."):
			findings = append(findings, Finding{key, true, key + " belongs to no transform that the key transforms lists", "list its transform, or remove it"})
		case meant != "":
			findings = append(findings, Finding{key, true, unknown, "did you mean " + meant + "?"})
		case family == "" || family == router:
			findings = append(findings, Finding{key, true, unknown, "remove it"})
		}
	}
	return findings
}

// closestIn compares only what follows the family, so that a long common start does not make keys look alike.
func closestIn(family, key string, known []string) string {
	var ends []string
	for _, candidate := range known {
		if end, ok := strings.CutPrefix(candidate, family); ok {
			ends = append(ends, end)
		}
	}
	if end := spec.Closest(strings.TrimPrefix(key, family), ends); end != "" {
		return family + end
	}
	return ""
}
