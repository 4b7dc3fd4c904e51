package plan

// Risk names something that a plan refuses unless the operator allows it.
type Risk string

// The risks of apply.
const (
	// MorePartitions has the relay stopped and every group drained, and then adds the partitions.
	MorePartitions Risk = "more-partitions"
	// Reorder accepts that an aggregate's next events may take effect before its last ones.
	Reorder Risk = "reorder"
	// Compaction accepts that Kafka keeps only the last event of each aggregate.
	Compaction Risk = "compaction"
	// ShorterRetention accepts that Kafka deletes records that a group may not have read.
	ShorterRetention Risk = "shorter-retention"
	// Gap accepts that a mapped table's connector starts afresh, without the rows that it had not yet sent.
	Gap Risk = "gap"
	// SharedTable accepts that another connector publishes the same rows.
	SharedTable Risk = "shared-table"
	// OtherDatabase accepts a connector whose database cannot be shown to be the file's.
	OtherDatabase Risk = "other-database"
	// LargerEvents says that an external connector already has the raised size limit.
	LargerEvents Risk = "larger-events"
)

// The risks of destroy.
const (
	// Unpublished accepts that events are left in the table that Kafka does not have.
	Unpublished Risk = "unpublished"
	// Forwarded accepts that only of a mapped table's events that commit once destroy has begun, and waits for the others.
	Forwarded Risk = "forwarded"
	// Unread accepts that a topic is deleted with records that a group has not read.
	Unread Risk = "unread"
)

// ApplyRisks lists what apply can be allowed.
var ApplyRisks = []Risk{MorePartitions, Reorder, Compaction, ShorterRetention, Gap, SharedTable, OtherDatabase, LargerEvents}

// DestroyRisks lists what destroy can be allowed.
var DestroyRisks = []Risk{Unpublished, Forwarded, Unread, OtherDatabase}
