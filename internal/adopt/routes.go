package adopt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/outbox/outbox/internal/connectors"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/spec"
)

// maxRoutes keeps the file below its size limit.
const maxRoutes = 5000

// route is a topic that the connector writes to, with its settings if it exists.
type route struct {
	Topic      string `yaml:"topic"`
	Partitions int    `yaml:"partitions,omitempty"`
	Retention  string `yaml:"retention,omitempty"`
	exists     bool
}

// findRoutes learns the topics from the rows and from Connect. Neither is enough alone:
// many outboxes delete each row at once, and Connect forgets topics with the connector.
func (d *description) findRoutes(ctx context.Context, servers *pipeline.Pipeline, router connectors.Router, values []string) error {
	rows, _ := servers.DB.Query(ctx, fmt.Sprintf(`select distinct %s::text from %s where %[1]s is not null limit %[3]d`,
		pgx.Identifier{router.Columns.AggregateType}.Sanitize(), d.table, maxRoutes+1)) // AppendRows returns the error
	values, err := pgx.AppendRows(slices.Clone(values), rows, pgx.RowTo[string])
	if err != nil {
		return fmt.Errorf("read the aggregate types in %s: %w", d.table, err)
	}
	written, err := servers.Connect.Topics(ctx, d.config["name"])
	if err != nil && !errors.Is(err, connectors.ErrNotFound) {
		return err
	}
	if len(values) > maxRoutes {
		return spec.Invalid("the column %s holds more than %d values, each of which needs a topic", router.Columns.AggregateType, maxRoutes)
	}
	d.chooseRoutes(router, values, written)
	return d.readTopics(ctx, servers.Admin)
}

func (d *description) chooseRoutes(router connectors.Router, values, written []string) {
	if topic, found := router.OnlyTopic(); found {
		values, written = nil, []string{topic}
	}
	own := &spec.Pipeline{Connect: spec.Connect{AsWritten: true, Config: d.config}}
	noEvents := []string{own.HeartbeatTopic(), own.TopicPrefix() + ".message", own.TopicPrefix() + ".transaction"}
	for _, topic := range written {
		if slices.Contains(noEvents, topic) || strings.HasPrefix(topic, "__") {
			continue
		}
		if value, found := router.Value(topic); found {
			values = append(values, value)
		} else {
			d.note("routes", "the connector has written to "+topic+", and its config does not tell for which aggregate type", "if it carries events, add a route for it")
		}
	}
	slices.Sort(values)
	d.routes = map[string]route{}
	for _, value := range slices.Compact(values) {
		switch topic, known := router.Topic(value); {
		case !known:
			d.note("routes", fmt.Sprintf("a transform chooses the topic of the aggregate type %q", value), "add a route that names that topic")
		case !spec.IsTopic(topic):
			d.note("routes", fmt.Sprintf("the aggregate type %q makes a topic name that Kafka refuses, which fails the task", value), "stop writing such rows")
		case value != spec.PingRoute && !strings.HasPrefix(topic, spec.PingRoute+"."):
			// A topic that apply makes should be the one that Connect would have made.
			partitions, _ := strconv.Atoi(d.config["topic.creation.default.partitions"])
			d.routes[value] = route{Topic: topic, Partitions: max(partitions, 0)}
		}
	}
}

// readTopics gives each route the settings that its topic has, so that a plan leaves the topic alone.
func (d *description) readTopics(ctx context.Context, admin *kadm.Client) error {
	var names []string
	for _, r := range d.routes {
		names = append(names, r.Topic)
	}
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	names = slices.Compact(names)
	ctx, cancel := context.WithTimeout(ctx, 9*time.Second)
	defer cancel()
	topics, err := admin.ListTopics(ctx, names...)
	if err != nil {
		return fmt.Errorf("cannot reach Kafka: %w", err)
	}
	configs, err := admin.DescribeTopicConfigs(ctx, names...)
	if err != nil {
		return fmt.Errorf("read the topics' settings: %w", err)
	}
	for value, r := range d.routes {
		if errors.Is(topics[r.Topic].Err, kerr.UnknownTopicOrPartition) {
			continue
		}
		settings, err := configs.On(r.Topic, nil)
		if err = cmp.Or(topics[r.Topic].Err, err, settings.Err); err != nil {
			return fmt.Errorf("read the topic %s: %w", r.Topic, err)
		}
		r.exists, r.Partitions = true, len(topics[r.Topic].Partitions)
		for _, setting := range settings.Configs {
			switch text := setting.MaybeValue(); {
			case setting.Key == "retention.ms":
				ms, _ := strconv.ParseInt(text, 10, 64)
				r.Retention = spec.FromMillis(ms).String()
			case setting.Key == "cleanup.policy" && text != "delete":
				d.note("routes."+value, "the topic "+r.Topic+" is compacted, so Kafka deletes all but the last event of each aggregate", "set its cleanup.policy to delete")
			}
		}
		d.routes[value] = r
	}
	return nil
}

// leaveOutMissingTopics keeps the file to what exists.
func (d *description) leaveOutMissingTopics() {
	for _, value := range slices.Sorted(maps.Keys(d.routes)) {
		if r := d.routes[value]; !r.exists {
			delete(d.routes, value)
			d.note("routes."+value, "rows lead to the topic "+r.Topic+", which does not exist; the connector waits at the first of them", "add a route for "+value+" and apply")
		}
	}
}
