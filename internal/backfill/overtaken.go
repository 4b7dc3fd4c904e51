package backfill

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/outbox/outbox/internal/audit"
	"github.com/outbox/outbox/internal/cursor"
)

// namedAggregates is how many aggregates are listed one by one.
const namedAggregates = 10_000

// Overtaken is the rows that cannot be sent in order: a newer event of their aggregate has gone out, or an older one
// is missing and not chosen.
type Overtaken struct {
	Events int64 `json:"events"`
	// Aggregates names the first of their aggregates, and More says that there are others.
	Aggregates []Aggregate `json:"aggregates"`
	More       bool        `json:"more"`

	seqs cursor.Set
}

// Aggregate is one aggregate, and the number of its events that were overtaken.
type Aggregate struct {
	Type   string `json:"type"`
	ID     string `json:"id"`
	Events int64  `json:"events"`
}

// findOvertaken looks among the rows that are in unsent and meet the filter.
// Others may delete from a mapped table, so there a row past its retention counts too: the rows that would show it may be gone.
func findOvertaken(ctx context.Context, report audit.Report, unsent cursor.Set, f Filter) (Overtaken, error) {
	found := Overtaken{Aggregates: []Aggregate{}}
	if unsent.Runs() == 0 {
		return found, nil
	}
	t := report.Table
	columns := t.Spec.Database.Outbox().Columns
	pruned := t.CreatedAt() + ` < @prune_before`
	if t.Spec.OwnsTable() {
		pruned = `false`
	}
	where, args := f.condition(t)
	args["unsent"], args["verified"], args["first"] = unsent.String(), report.Verified.String(), unsent.First()
	args["missing"] = report.Missing.Seqs.String()
	args["prune_before"] = report.CheckedAt.Add(-time.Duration(t.Spec.Database.Retention))

	// A window, unlike a join, has no bad plan: it sorts the rows from the first unsent one on, and spills to disk.
	rows, _ := t.DB.Query(ctx, fmt.Sprintf(`select seq, type, left(id, 200) from (
			select %[2]s::int8 seq, coalesce(%[3]s::text, '') type, %[4]s::text id, %[5]s pruned, %[6]s chosen,
				max(%[2]s) filter (where %[2]s::int8 <@ @verified::int8multirange) over aggregate newest_out,
				min(%[2]s) filter (where not %[6]s and %[2]s::int8 <@ @missing::int8multirange) over aggregate oldest_left
			from %[1]s e where %[2]s >= @first::int8 window aggregate as (partition by %[3]s, %[4]s)
		) e where id is not null and chosen and seq <@ @unsent::int8multirange and (seq < newest_out or seq > oldest_left or pruned)
		order by seq`,
		t.Events(), t.Seq(), cursor.Column(columns.AggregateType), cursor.Column(columns.AggregateID), pruned, where), args)

	var seq int64
	var aggregate Aggregate
	var seqs cursor.Builder
	index := map[Aggregate]int{}
	_, err := pgx.ForEachRow(rows, []any{&seq, &aggregate.Type, &aggregate.ID}, func() error {
		found.Events++
		seqs.Add(seq)
		i, listed := index[aggregate]
		if !listed && len(index) == namedAggregates {
			found.More = true
			return nil
		} else if !listed {
			i, index[aggregate] = len(index), len(index)
			found.Aggregates = append(found.Aggregates, aggregate)
		}
		found.Aggregates[i].Events++
		return nil
	})
	if err != nil {
		return found, fmt.Errorf("look for overtaken events in %s: %w", t.Events(), err)
	}
	found.seqs = seqs.Set()
	return found, nil
}

// presumedDelivered returns the expired rows after which the pipeline is known to have gone on delivering.
// Nothing speaks for the later ones: they may have been waiting in a slot that was then lost.
func presumedDelivered(ctx context.Context, report audit.Report) (cursor.Set, error) {
	if report.Expired.Count == 0 {
		return cursor.Set{}, nil
	}
	t := report.Table
	var last int64
	err := t.DB.QueryRow(ctx, fmt.Sprintf(`select coalesce(max(%[2]s), $3::int8) from %[1]s e where %[2]s::int8 <@ $1::int8multirange and %[3]s <> $2`,
		t.Events(), t.Seq(), t.Route()), report.Verified.String(), t.Spec.PingTopic(), int64(math.MinInt64)).Scan(&last)
	if err != nil {
		return cursor.Set{}, fmt.Errorf("read %s: %w", t.Events(), err)
	}
	return report.Expired.Seqs.Intersect(cursor.Through(last)), nil
}
