package audit

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/topics"
)

// topicMark is how far audits have read a topic.
type topicMark struct {
	ID string `json:"id"`
	// Retention is remembered for the day on which the topic is gone.
	Retention time.Duration `json:"retention"`
	// Blind is the time before which rows may have had a record that Kafka removed unread.
	Blind      time.Time       `json:"blind,omitzero"`
	Partitions map[int32]*mark `json:"partitions"`
}

// mark is how far audits have read a partition.
type mark struct {
	Next int64 `json:"next"`
	// Epoch is the leader epoch of the record before Next, by which a broker can tell that its log was cut and has grown again.
	Epoch int32 `json:"epoch"`
	// Witness is a record that was read and is well within retention. If it goes, it was not retention that took it.
	Witness sighting `json:"witness,omitzero"`
	// FirstStray and LastStray enclose the recent records that matched no row.
	FirstStray sighting `json:"first_stray,omitzero"`
	LastStray  sighting `json:"last_stray,omitzero"`
	// StraysFrom is an offset before which every record has matched a row. It is nil while all have.
	StraysFrom *int64 `json:"strays_from,omitempty"`
}

// sighting is where and when a record was written.
type sighting struct {
	Offset int64     `json:"offset"`
	At     time.Time `json:"at"`
}

func sight(r *kgo.Record) sighting { return sighting{r.Offset, r.Timestamp.UTC()} }

const unknownEpoch = -1

// void reports whether the topic has lost records that were read, other than to its retention.
func (m *topicMark) void(t topic, now time.Time) bool {
	if m.ID != t.id {
		return true
	}
	for partition, read := range m.Partitions {
		has := t.partitions[partition]
		tooEarly := !t.sizeBound && !t.compacted && read.Witness.At.After(now.Add(-t.retention))
		if has.End < read.Next || has.Start > read.Witness.Offset && tooEarly {
			return true
		}
	}
	return false
}

// unread returns what is left to read of a partition, and takes note if some of that is gone.
func (m *topicMark) unread(t topic, partition int32, now time.Time) topics.Range {
	has := t.partitions[partition]
	read := m.Partitions[partition]
	if read == nil {
		if has.End == 0 {
			return has
		}
		read = &mark{Epoch: unknownEpoch}
		m.Partitions[partition] = read
	}
	if has.Start <= read.Next {
		return topics.Range{Start: read.Next, End: has.End}
	}
	m.blindBefore(now.Add(-t.retention))
	read.Epoch = unknownEpoch
	if has.Start == has.End {
		read.Next = has.End
		if t.sizeBound || t.compacted {
			m.blindBefore(now)
		}
	}
	return has
}

// advance moves a partition's mark past the next records.
func (m *topicMark) advance(t topic, records []*kgo.Record, now time.Time) {
	first, last := records[0], records[len(records)-1]
	read := m.Partitions[first.Partition]
	switch {
	case t.compacted && last.Offset-read.Next >= int64(len(records)):
		m.blindBefore(now)
	case t.sizeBound && first.Offset > read.Next:
		m.blindBefore(first.Timestamp)
	}
	if young := now.Add(-t.retention / 2); read.Witness.At.Before(young) {
		read.Witness = sight(last)
		if first.Timestamp.After(young) {
			read.Witness = sight(first)
		}
	}
	read.Next, read.Epoch = last.Offset+1, last.LeaderEpoch
}

func (m *topicMark) blindBefore(t time.Time) {
	if t.After(m.Blind) {
		m.Blind = t.UTC()
	}
}

// noteStrays records that some of the records matched no row. Those from before since may have had their rows pruned.
func (m *mark) noteStrays(records []*kgo.Record, since time.Time) {
	if m.StraysFrom == nil {
		m.StraysFrom = new(records[0].Offset)
	}
	last := records[len(records)-1]
	if last.Timestamp.Before(since) {
		return
	}
	if m.LastStray.At.Before(since) {
		m.FirstStray = sight(records[0])
	}
	m.LastStray = sight(last)
}
