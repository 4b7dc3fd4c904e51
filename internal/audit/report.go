package audit

import (
	"time"

	"github.com/outbox/outbox/internal/cursor"
	"github.com/outbox/outbox/internal/topics"
)

// namedIDs is how many ids a finding names.
const namedIDs = 20

// Report is what an audit found. Every committed row that it does not count was read back from Kafka.
type Report struct {
	// CheckedAt is by the database's clock.
	CheckedAt time.Time `json:"checked_at"`
	// Read counts the records that this run read from Kafka.
	Read int64 `json:"read"`
	// Missing rows are not in Kafka, and no relay is going to send them.
	Missing Finding `json:"missing"`
	// Pending rows are on their way.
	Pending Finding `json:"pending"`
	// Expired rows are not in Kafka, but its retention removed records of their time before an audit had read them.
	Expired Finding `json:"expired"`

	// Absent names the topics of missing and pending rows that do not exist.
	Absent []string `json:"-"`
	// Verified holds the rows that were read back, and seqs that no row has. It is good for Table only.
	Verified cursor.Set   `json:"-"`
	Table    cursor.Table `json:"-"`

	// straysFrom has where each partition's records without a row begin.
	straysFrom map[topics.Partition]int64
}

// Finding sums up the rows of one kind.
type Finding struct {
	Count int64 `json:"count"`
	// PastRetention counts those that prune would have deleted by now, had they been read back.
	PastRetention int64 `json:"past_retention"`
	// Oldest is the earliest insert time, where the table records one.
	Oldest time.Time `json:"oldest,omitzero"`
	// Topics counts the rows by topic.
	Topics map[string]int64 `json:"topics,omitempty"`
	// IDs names the first rows.
	IDs []string `json:"ids,omitempty"`

	Seqs cursor.Set `json:"-"`
}

// tally builds a Finding from rows in seq order.
type tally struct {
	Finding
	seqs cursor.Builder
}

func (t *tally) add(r row, pruneBefore time.Time) {
	t.Count++
	t.seqs.Add(r.seq)
	if t.Topics == nil {
		t.Topics = map[string]int64{}
	}
	t.Topics[r.topic]++
	if len(t.IDs) < namedIDs {
		t.IDs = append(t.IDs, r.id)
	}
	if r.createdAt.IsZero() {
		return
	}
	if r.createdAt.Before(pruneBefore) {
		t.PastRetention++
	}
	if t.Oldest.IsZero() || r.createdAt.Before(t.Oldest) {
		t.Oldest = r.createdAt.UTC()
	}
}

func (t *tally) finding() Finding {
	t.Seqs = t.seqs.Set()
	return t.Finding
}
