package stacktest

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
)

// CreateTopic returns once every partition of a new topic has a leader that answers. Kafka confirms
// a topic before the broker has heard of it, and names its leaders before their logs are open.
func CreateTopic(t testing.TB, admin *kadm.Client, name string, partitions int32, settings map[string]*string) {
	t.Helper()
	_, err := admin.CreateTopic(t.Context(), partitions, 1, settings, name)
	require.NoError(t, err)
	Eventually(t, "the leaders of topic "+name, func() bool {
		ends, err := admin.ListEndOffsets(uncached(t), name)
		return errors.Join(err, ends.Error()) == nil && len(ends[name]) == int(partitions)
	})
}

// DeleteTopic returns once the broker says that the topic is gone.
func DeleteTopic(t testing.TB, admin *kadm.Client, name string) {
	t.Helper()
	_, err := admin.DeleteTopic(t.Context(), name)
	require.NoError(t, err)
	Eventually(t, "the end of topic "+name, func() bool {
		listed, err := admin.ListTopics(uncached(t), name)
		return err == nil && !listed.Has(name)
	})
}

// uncached asks for metadata with the authorised operations, which kadm never takes from its cache.
func uncached(t testing.TB) context.Context { return kadm.WithAuthorizedOps(t.Context()) }
