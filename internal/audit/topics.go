package audit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/spec"
	"github.com/outbox/outbox/internal/topics"
)

// topic is a topic as Kafka has it now.
type topic struct {
	id        string
	retention time.Duration
	// sizeBound and compacted topics may lose a record of any age.
	sizeBound, compacted bool
	partitions           map[int32]topics.Range
}

// survey describes those of the named topics that exist.
func survey(ctx context.Context, p *pipeline.Pipeline, names []string) (map[string]topic, error) {
	found := map[string]topic{}
	if len(names) == 0 {
		return found, nil // kadm would take no names for all topics
	}
	// A client that has been used before answers from cached metadata, in which a deleted topic lives on.
	client, err := p.NewKafka()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	admin := kadm.NewClient(client)

	details, err := admin.ListTopics(ctx, names...)
	if err != nil {
		return nil, err
	}
	for name, d := range details {
		if d.Err == nil {
			found[name] = topic{id: d.ID.String(), partitions: map[int32]topics.Range{}}
		} else if !errors.Is(d.Err, kerr.UnknownTopicOrPartition) && !errors.Is(d.Err, kerr.InvalidTopicException) {
			return nil, fmt.Errorf("topic %s: %w", name, d.Err)
		}
	}
	if names = slices.Collect(maps.Keys(found)); len(names) == 0 {
		return found, nil
	}

	configs, configErr := admin.DescribeTopicConfigs(ctx, names...)
	starts, startErr := topics.List(ctx, admin.ListStartOffsets, names...)
	ends, endErr := topics.List(ctx, admin.ListEndOffsets, names...)
	if err := errors.Join(configErr, startErr, starts.Error(), endErr, ends.Error()); err != nil {
		return nil, err
	}
	for _, config := range configs {
		if config.Err != nil {
			return nil, fmt.Errorf("settings of topic %s: %w", config.Name, config.Err)
		}
		found[config.Name] = withSettings(found[config.Name], config.Configs)
	}
	ends.Each(func(end kadm.ListedOffset) {
		start, _ := starts.Lookup(end.Topic, end.Partition)
		found[end.Topic].partitions[end.Partition] = topics.Range{Start: start.Offset, End: end.Offset}
	})
	return found, nil
}

func withSettings(t topic, settings []kadm.Config) topic {
	t.retention = time.Duration(spec.Forever)
	for _, setting := range settings {
		switch value := setting.MaybeValue(); setting.Key {
		case "retention.ms":
			if ms, err := strconv.ParseInt(value, 10, 64); err == nil && ms >= 0 && ms < t.retention.Milliseconds() {
				t.retention = time.Duration(ms) * time.Millisecond
			}
		case "retention.bytes":
			t.sizeBound = value != "-1"
		case "cleanup.policy":
			t.compacted = strings.Contains(value, "compact")
		}
	}
	return t
}
