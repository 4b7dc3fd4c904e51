package plan

import (
	"fmt"
	"slices"

	"github.com/outbox/outbox/internal/observe"
	"github.com/outbox/outbox/internal/spec"
)

// Removal is the data that destroy deletes along with a pipeline. Its zero value deletes none.
type Removal struct {
	Topics []string
	// Table stands for our outbox table with the small ones beside it.
	Table bool
}

// Removals gives each named topic and table to the pipelines that provision it, and refuses one that none does.
func Removals(pipelines []*spec.Pipeline, topics, tables []string) (map[*spec.Pipeline]Removal, error) {
	removals := map[*spec.Pipeline]Removal{}
	var ownTopics, ownTables []string
	for _, s := range pipelines {
		var removal Removal
		nothing := &observe.Observation{Database: &observe.Database{}}
		for _, wanted := range (planner{facts: facts{Observation: nothing}, s: s}).wantedTopics() {
			if slices.Contains(topics, wanted.name) {
				removal.Topics = append(removal.Topics, wanted.name)
			}
		}
		if s.OwnsTable() {
			removal.Table = slices.Contains(tables, table(s))
			ownTables = append(ownTables, table(s))
		}
		removals[s], ownTopics = removal, append(ownTopics, removal.Topics...)
	}
	for _, name := range topics {
		if !slices.Contains(ownTopics, name) {
			return nil, fmt.Errorf("--topic %s: the file provisions no such topic", name)
		}
	}
	for _, name := range tables {
		if !slices.Contains(ownTables, name) {
			return nil, fmt.Errorf("--table %s: give the file's own table as schema.events; a mapped table is never dropped", name)
		}
	}
	return removals, nil
}
