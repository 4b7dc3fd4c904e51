package topics

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// Lister is a method of kadm.Client that lists one kind of offset, such as ListEndOffsets.
type Lister func(context.Context, ...string) (kadm.ListedOffsets, error)

// FirstSince lists the first offsets whose timestamps are not before t, or the ends where there are none.
func FirstSince(admin *kadm.Client, t time.Time) Lister {
	return func(ctx context.Context, names ...string) (kadm.ListedOffsets, error) {
		// Kafka gives negative times a meaning of their own.
		return admin.ListOffsetsAfterMilli(ctx, max(t.UnixMilli(), 0), names...)
	}
}

// leaderPatience is how long a partition may be without a leader that answers.
const leaderPatience = 15 * time.Second

// List calls list, and waits out a change of leader: metadata names a new partition's leader before that broker has
// opened its log. Any other error of a single topic or partition is left in the result, as kadm does.
func List(ctx context.Context, list Lister, names ...string) (kadm.ListedOffsets, error) {
	if len(names) == 0 {
		return kadm.ListedOffsets{}, nil // kadm would list every topic
	}
	return backoff.Retry(ctx, func() (kadm.ListedOffsets, error) {
		listed, err := list(ctx, names...)
		if err != nil && !changingLeader(err) {
			return nil, backoff.Permanent(err)
		}
		listed.Each(func(o kadm.ListedOffset) {
			if changingLeader(o.Err) {
				err = fmt.Errorf("%s: %w", Partition{o.Topic, o.Partition}, o.Err)
			}
		})
		return listed, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(100*time.Millisecond)), backoff.WithMaxElapsedTime(leaderPatience))
}

func changingLeader(err error) bool {
	return errors.Is(err, kerr.NotLeaderForPartition) || errors.Is(err, kerr.LeaderNotAvailable) || errors.Is(err, kerr.OffsetNotAvailable)
}
