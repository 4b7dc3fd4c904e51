package connectors

import (
	"regexp"
	"slices"
	"strings"

	"github.com/outbox/outbox/internal/spec"
)

// Router is what a config tells the outbox event router.
type Router struct {
	// Columns holds the columns that the config names. Its AggregateType is the one that chooses the topic.
	Columns spec.Columns
	renames []rename // the router's own, then those of the transforms after it
	opaque  bool     // a transform that we cannot follow may choose the topic
}

// rename replaces a topic that matches as a whole.
type rename struct {
	pattern     *regexp.Regexp
	replacement string
}

// Router returns the event router's settings, unless the config has no router.
func (c Config) Router() (Router, bool) {
	prefix := c.router()
	if prefix == "" {
		return Router{}, false
	}
	r := Router{Columns: spec.Columns{
		ID:            c.value(prefix+"table.field.event.id", "id"),
		AggregateType: c.value(prefix+"route.by.field", "aggregatetype"),
		AggregateID:   c.value(prefix+"table.field.event.key", "aggregateid"),
		Payload:       c.value(prefix+"table.field.event.payload", "payload"),
		EventType:     c.value(prefix+"table.field.event.type", ""),
	}}
	for placement := range strings.SplitSeq(c[prefix+"table.fields.additional.placement"], ",") {
		if parts := strings.Split(strings.TrimSpace(placement), ":"); typeHeader.MatchString(parts[len(parts)-1]) {
			r.Columns.EventType = parts[0]
		}
	}
	r.addRename(c.value(prefix+"route.topic.regex", "(?<routedByValue>.*)"), c.value(prefix+"route.topic.replacement", spec.TopicStart+"${routedByValue}"))

	transforms := c.transforms()
	for _, later := range transforms[slices.Index(transforms, prefix)+1:] {
		switch class := c.value(later+"type", ""); {
		case strings.HasSuffix(class, "RegexRouter") && c[later+"predicate"] == "":
			r.addRename(c.value(later+"regex", ""), c.value(later+"replacement", ""))
		case strings.Contains(class, "Rout") || strings.Contains(class, "Topic"):
			r.opaque = true
		}
	}
	return r, true
}

// typeHeader matches the names that people give to the header of an event's type.
var typeHeader = regexp.MustCompile(`(?i)^((event|ce)[_-]?)?type$`)

// numberedGroup matches Java's $1, which Go would read on into the letters after it.
var numberedGroup = regexp.MustCompile(`\$(\d)`)

func (r *Router) addRename(javaPattern, replacement string) {
	pattern, err := regexp.Compile(`^(?:` + javaPattern + `)$`)
	if err != nil || placeholder.MatchString(replacement) || strings.Contains(replacement, `\`) {
		r.opaque = true
		return
	}
	r.renames = append(r.renames, rename{pattern, numberedGroup.ReplaceAllString(replacement, "$${$1}")})
}

// Topic returns where a row with this value in the routing column goes, if that can be known from here.
func (r Router) Topic(value string) (topic string, known bool) {
	for _, rename := range r.renames {
		if match := rename.pattern.FindStringSubmatchIndex(value); match != nil {
			value = string(rename.pattern.ExpandString(nil, rename.replacement, value, match))
		}
	}
	return value, !r.opaque
}

// marker is a value that no topic's name holds.
const marker = "\x00"

// OnlyTopic returns the topic of a router that sends every row to the same one.
func (r Router) OnlyTopic() (topic string, found bool) {
	topic, known := r.Topic(marker)
	return topic, known && spec.IsTopic(topic)
}

// Value returns a value that leads to the topic, for the usual router that puts fixed text around it.
func (r Router) Value(topic string) (value string, found bool) {
	sample, _ := r.Topic(marker)
	value = topic
	if before, after, varies := strings.Cut(sample, marker); varies {
		value = strings.TrimSuffix(strings.TrimPrefix(topic, before), after)
	}
	back, known := r.Topic(value)
	return value, known && back == topic && value != ""
}
