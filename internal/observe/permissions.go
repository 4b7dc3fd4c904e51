package observe

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/outbox/outbox/internal/pipeline"
)

// Permissions is what Kafka lets our own principal do. The brokers work it out, so it needs no right to read ACLs.
type Permissions struct {
	Err     error
	Brokers int
	// Enforced is false for a cluster that has no authorizer. The rest is then empty.
	Enforced bool
	// Topics holds each topic that the file names, whether it exists or not.
	Topics map[string]TopicPermissions
	// HiddenGroups lists the file's consumer groups that we may not describe, sorted.
	HiddenGroups []string
}

// TopicPermissions is what we may do with one topic.
type TopicPermissions struct {
	// Foreign says that the file only reads the topic.
	Foreign bool
	// Missing says that the topic does not exist, or is hidden from us.
	Missing bool
	Allowed []kmsg.ACLOperation
}

// ReadPermissions changes nothing, and takes a fixed number of round trips.
func ReadPermissions(ctx context.Context, p *pipeline.Pipeline) Permissions {
	ours, foreign := topicNames(p.Spec)
	described, err := describeTopics(ctx, p, slices.Concat(ours, foreign))
	if err != nil {
		return Permissions{Err: err}
	}
	perms := Permissions{Brokers: len(described.Brokers)}
	if perms.Enforced, err = hasAuthorizer(ctx, p); err == nil && perms.Enforced {
		perms.Topics, perms.HiddenGroups = topicPermissions(described, foreign), hiddenGroups(ctx, p)
		err = perms.tryCreating(ctx, p)
	}
	if err != nil {
		return Permissions{Err: fmt.Errorf("read our permissions in Kafka: %w", err)}
	}
	return perms
}

func hasAuthorizer(ctx context.Context, p *pipeline.Pipeline) (bool, error) {
	request := kmsg.NewPtrDescribeACLsRequest()
	request.ResourceType, request.ResourcePatternType = kmsg.ACLResourceTypeCluster, kmsg.ACLResourcePatternTypeAny
	request.Operation, request.PermissionType = kmsg.ACLOperationAny, kmsg.ACLPermissionTypeAny
	// Some services that speak Kafka's protocol have no ACLs, and do not know the request.
	versions, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, p.Kafka)
	if err != nil || !slices.ContainsFunc(versions.ApiKeys, func(k kmsg.ApiVersionsResponseApiKey) bool { return k.ApiKey == request.Key() }) {
		return false, err
	}
	response, err := request.RequestWith(ctx, p.Kafka)
	return err == nil && response.ErrorCode != kerr.SecurityDisabled.Code, err
}

func topicPermissions(described *kmsg.MetadataResponse, foreign []string) map[string]TopicPermissions {
	topics := map[string]TopicPermissions{}
	for _, topic := range described.Topics {
		topics[*topic.Topic] = TopicPermissions{
			Foreign: slices.Contains(foreign, *topic.Topic),
			Missing: topic.ErrorCode == kerr.UnknownTopicOrPartition.Code || topic.ErrorCode == kerr.TopicAuthorizationFailed.Code,
			Allowed: kadm.DecodeACLOperations(topic.AuthorizedOperations),
		}
	}
	return topics
}

// tryCreating asks for a dry run, because the right to create may be on the cluster, where a topic does not show it.
func (perms *Permissions) tryCreating(ctx context.Context, p *pipeline.Pipeline) error {
	missing := slices.DeleteFunc(slices.Collect(maps.Keys(perms.Topics)), func(name string) bool {
		return !perms.Topics[name].Missing || perms.Topics[name].Foreign
	})
	tried, err := p.Admin.ValidateCreateTopics(ctx, 1, -1, nil, missing...)
	for name, result := range tried {
		if topic := perms.Topics[name]; !errors.Is(result.Err, kerr.TopicAuthorizationFailed) {
			topic.Allowed = append(topic.Allowed, kmsg.ACLOperationCreate)
			perms.Topics[name] = topic
		}
	}
	return err
}

// hiddenGroups asks for coordinators, which need the same right as a description but exist before a group's first member.
func hiddenGroups(ctx context.Context, p *pipeline.Pipeline) (hidden []string) {
	for _, found := range p.Admin.FindGroupCoordinators(ctx, slices.Collect(maps.Keys(p.Spec.Consumers))...).Sorted() {
		if errors.Is(found.Err, kerr.GroupAuthorizationFailed) {
			hidden = append(hidden, found.Name)
		}
	}
	return hidden
}
