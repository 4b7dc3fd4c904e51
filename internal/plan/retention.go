package plan

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/outbox/outbox/internal/observe"
	"github.com/outbox/outbox/internal/spec"
)

func compacts(policy string) bool { return strings.Contains(strings.ToLower(policy), "compact") }

// shrinks lists the changes by which an existing topic would keep less.
func (p planner) shrinks(t topic) (changes []string) {
	found := p.Kafka.Topics[t.name]
	for _, setting := range []string{observe.RetentionMillis, observe.RetentionBytes} {
		to, err := strconv.ParseInt(t.exact[setting], 10, 64)
		if from := found.Number(setting); err == nil && to >= 0 && (from < 0 || to < from) {
			changes = append(changes, fmt.Sprintf("%s from %d to %d", setting, from, to))
		}
	}
	// A topic that we take over may have been compacted for years, with no retention in force.
	if found.Config[observe.CleanupPolicy] == "compact" && strings.Contains(t.exact[observe.CleanupPolicy], "delete") && !p.routedTo(t.name) {
		changes = append(changes, observe.CleanupPolicy+" from compact to "+t.exact[observe.CleanupPolicy])
	}
	return changes
}

// routedTo reports whether an earlier apply has provisioned the topic for a route.
func (p planner) routedTo(topic string) bool {
	if p.Database == nil {
		return false
	}
	for _, route := range p.Database.Routes {
		if route.Topic == topic && route.TopicMade {
			return true
		}
	}
	return false
}

// topicsAtStake names the topics for which the plan depends on whether they hold records.
func topicsAtStake(s *spec.Pipeline, o *observe.Observation) (names []string) {
	p := planner{facts: facts{Observation: o}, s: s}
	takesOver := s.OwnsTable() && !p.established()
	for _, t := range p.wantedTopics() {
		if found, exists := o.Kafka.Topics[t.name]; exists && (takesOver || found.Partitions != t.partitions || len(p.shrinks(t)) > 0) {
			names = append(names, t.name)
		}
	}
	return names
}

// keepsRecords refuses settings under which Kafka would delete what it now keeps.
func (p planner) keepsRecords(t topic) {
	if compacts(t.exact[observe.CleanupPolicy]) && !compacts(p.Kafka.Topics[t.name].Config[observe.CleanupPolicy]) {
		p.refuse(Refusal{
			Name: "compaction", Allow: Compaction,
			Reason: fmt.Sprintf("topic %s would be compacted, which keeps only each aggregate's last event", t.name),
			Way:    "remove cleanup.policy from the route; if each event carries the whole state, pass --allow " + string(Compaction),
		})
	}
	if shrinks := p.shrinks(t); p.filled[t.name] && len(shrinks) > 0 {
		p.refuse(Refusal{
			Name: "shorter_retention", Allow: ShorterRetention,
			Reason: fmt.Sprintf("topic %s would change %s, and Kafka would delete records whether or not they were read", t.name, strings.Join(shrinks, " and ")),
			Way:    "write the topic's present settings into the file; if no group needs the older records, pass --allow " + string(ShorterRetention),
		})
	}
}

func (p planner) deletedTopics() {
	if !p.s.OwnsTable() || !p.established() {
		return
	}
	var deleted []string
	for aggregateType, route := range p.Database.Routes {
		_, exists := p.Kafka.Topics[route.Topic]
		if !exists && route.TopicMade && aggregateType != spec.PingRoute && p.s.Routes[aggregateType].Topic == route.Topic {
			deleted = append(deleted, route.Topic)
		}
	}
	slices.Sort(deleted)
	for _, name := range slices.Compact(deleted) {
		p.refuse(Refusal{
			Name: "topic_deleted", Allow: Reorder,
			Reason: fmt.Sprintf("topic %s was deleted, or this is another cluster: in a new topic, later events would come before the lost ones", name),
			Way:    "check kafka.brokers, and run: outbox-ctl recover",
		})
	}
}
