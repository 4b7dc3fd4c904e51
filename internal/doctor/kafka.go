package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/outbox/outbox/internal/check"
	"github.com/outbox/outbox/internal/observe"
	"github.com/outbox/outbox/internal/record"
	"github.com/outbox/outbox/internal/spec"
)

func checkKafka(s *spec.Pipeline, perms observe.Permissions) check.Results {
	if perms.Err != nil {
		return check.Results{check.Fail("kafka", perms.Err.Error(), "start the brokers, or correct kafka.brokers, kafka.tls and kafka.sasl")}
	}
	reached := check.Pass("kafka", fmt.Sprintf("brokers up: %d", perms.Brokers))
	if !perms.Enforced {
		return check.Results{reached, check.Pass("acls", "the cluster enforces none")}
	}
	return slices.Concat(check.Results{reached, ownACLs(s, perms)}, otherACLs(s))
}

// need is an operation that outbox-ctl performs on a topic.
type need struct {
	operation kmsg.ACLOperation
	// name is the operation as kafka-acls.sh spells it.
	name string
	// blocking says that apply or the stream needs it, and not only a later command.
	blocking bool
}

// needsOn lists what outbox-ctl does with a topic. carriesEvents says that it is a route's.
func needsOn(s *spec.Pipeline, name string, topic observe.TopicPermissions, carriesEvents bool) []need {
	needs := []need{{kmsg.ACLOperationDescribe, "Describe", true}}
	if topic.Foreign {
		return needs
	}
	needs = append(needs,
		need{kmsg.ACLOperationDescribeConfigs, "DescribeConfigs", true},
		need{kmsg.ACLOperationAlterConfigs, "AlterConfigs", false})
	if topic.Missing {
		needs = append(needs, need{kmsg.ACLOperationCreate, "Create", true})
	}
	if carriesEvents {
		needs = append(needs,
			need{kmsg.ACLOperationAlter, "Alter", false},
			need{kmsg.ACLOperationRead, "Read", name == s.PingTopic()},
			need{kmsg.ACLOperationWrite, "Write", !s.UsesDebezium()})
	}
	return needs
}

// routeTopics returns the topics that carry the pipeline's events, sorted.
func routeTopics(s *spec.Pipeline) []string {
	var topics []string
	for _, route := range s.Routes {
		topics = append(topics, route.Topic)
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

func ownACLs(s *spec.Pipeline, perms observe.Permissions) check.Result {
	principal := "User:OUTBOX_CTL"
	if s.Kafka.SASL != nil {
		principal = "User:" + s.Kafka.SASL.User
	}

	// Topics that lack the same operations share a command.
	topicsLacking, blocking := map[string][]string{}, map[string]bool{}
	routes := routeTopics(s)
	for _, name := range slices.Sorted(maps.Keys(perms.Topics)) {
		topic := perms.Topics[name]
		_, carriesEvents := slices.BinarySearch(routes, name)
		var lacking []string
		var blocks bool
		for _, n := range needsOn(s, name, topic, carriesEvents) {
			if !slices.Contains(topic.Allowed, n.operation) {
				lacking, blocks = append(lacking, n.name), blocks || n.blocking
			}
		}
		if operations := strings.Join(lacking, ", "); operations != "" {
			topicsLacking[operations] = append(topicsLacking[operations], name)
			blocking[operations] = blocking[operations] || blocks
		}
	}

	var lacks shortfalls
	for _, operations := range slices.Sorted(maps.Keys(topicsLacking)) {
		topics := topicsLacking[operations]
		lacks.add(blocking[operations], "lacks "+operations+" on topic "+firstOf(topics), allow(principal, operations, "topic", topics...))
	}
	if groups := perms.HiddenGroups; groups != nil {
		lacks.add(false, "lacks Describe on group "+firstOf(groups), allow(principal, "Describe", "group", groups...))
	}
	return lacks.result("acls", "outbox-ctl", "may do all that it needs to")
}

// otherACLs lists what the connector and the consumers need. The file does not name their principals.
func otherACLs(s *spec.Pipeline) check.Results {
	var commands []string
	if s.UsesDebezium() {
		topics := slices.DeleteFunc(append(routeTopics(s), s.HeartbeatTopic()), func(topic string) bool { return topic == "" })
		commands = append(commands, allow("User:CONNECT", "Write", "topic", topics...))
	}
	for _, group := range slices.Sorted(maps.Keys(s.Consumers)) {
		const principal = "User:CONSUMER"
		topics := s.Consumers[group].Topics
		var deadLetters []string
		for _, topic := range topics {
			deadLetters = append(deadLetters, record.DeadLetterTopic(topic, group))
		}
		commands = append(commands,
			allow(principal, "Read", "topic", topics...)+" --group "+check.ShellWord(group),
			allow(principal, "Write", "topic", deadLetters...))
	}
	if commands == nil {
		return nil
	}
	return check.Results{check.Unsure("client_acls", "the connector and the consumers log in as principals of their own, which need these ACLs",
		strings.Join(commands, "\n"))}
}

// allow returns the command that allows operations, listed with commas, on topics or groups.
func allow(principal, operations, kind string, names ...string) string {
	words := []string{"kafka-acls.sh --bootstrap-server BROKER --command-config ADMIN.properties --add --allow-principal", check.ShellWord(principal)}
	for operation := range strings.SplitSeq(operations, ", ") {
		words = append(words, "--operation", operation)
	}
	for _, name := range names {
		words = append(words, "--"+kind, check.ShellWord(name))
	}
	return strings.Join(words, " ")
}

func firstOf(names []string) string {
	if len(names) == 1 {
		return names[0]
	}
	return fmt.Sprintf("%s and %d more", names[0], len(names)-1)
}
