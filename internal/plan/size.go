package plan

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/outbox/outbox/internal/connectors"
	"github.com/outbox/outbox/internal/observe"
	"github.com/outbox/outbox/internal/record"
	"github.com/outbox/outbox/internal/spec"
)

// Sized returns the file with max_event_size at the highest value that it has ever had, which is what producers and
// topics must take. Rows that the old limit let in may still be in the WAL, and can be sent again while they are kept.
func Sized(s *spec.Pipeline, o *observe.Observation) *spec.Pipeline {
	size := int(s.MaxEventSize)
	switch {
	case s.OwnsTable():
		size = max(size, admitted(o.Database))
	case s.Database != nil && !s.Connect.AsWritten && o.Connect != nil && o.Connect.Connector != nil:
		size = max(size, largestEvent(o.Connect.Connector.Config))
	}
	sized := *s
	sized.MaxEventSize = spec.Size(size)
	return &sized
}

// admitted is the size of the largest row that our table may hold.
func admitted(db *observe.Database) (size int) {
	if db.Owner != nil {
		size = db.Owner.MaxEventBytes
	}
	for _, route := range db.Routes {
		size = max(size, route.MaxEventBytes)
	}
	return size
}

// largestEvent is the max_event_size that the connector's producer stands for.
func largestEvent(c connectors.Config) int {
	limit, err := strconv.Atoi(strings.TrimSpace(c["producer.override.max.request.size"]))
	if err != nil {
		limit = 1 << 20 // Kafka's default
	}
	return limit - record.ProducerLimit(0)
}

// transportSize is the size of event that topics must take: whatever the producer lets through, or else later events
// overtake one that the topic refuses.
func transportSize(s *spec.Pipeline, o *observe.Observation) int {
	s = Sized(s, o)
	if !s.UsesDebezium() {
		return int(s.MaxEventSize)
	}
	return max(int(s.MaxEventSize), largestEvent(connectors.Desired(s)))
}

// raisesLimit reports whether the guard is to admit rows that the running connector would refuse.
func (p planner) raisesLimit() bool {
	db := p.Database
	if !p.s.OwnsTable() || db.Relay() != spec.Debezium || int(p.s.MaxEventSize) <= db.Owner.MaxEventBytes {
		return false
	}
	if p.s.UsesDebezium() && p.Connect == nil {
		p.refuse(Refusal{
			Name: "larger_events", Allow: LargerEvents,
			Reason: fmt.Sprintf("max_event_size rises from %d to %d, and a larger event would fail a connector that has the old limit",
				db.Owner.MaxEventBytes, p.s.MaxEventSize),
			Way: "deploy what outbox-ctl connector prints, and then apply with --allow " + string(LargerEvents),
		})
	}
	return true
}
