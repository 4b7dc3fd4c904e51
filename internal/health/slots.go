package health

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/outbox/outbox/internal/observe"
)

// ListedSlot is any slot of a server, whoever made it.
type ListedSlot struct {
	Slot
	// Database and Plugin are empty for a physical slot.
	Database string `json:"database"`
	Plugin   string `json:"plugin"`
	// Inactive is for how long, which PostgreSQL tells from version 17.
	Inactive *Seconds `json:"inactive_seconds"`
	// Orphan marks a slot that nothing reads, so that it holds WAL for nobody.
	Orphan bool `json:"orphan"`
}

// Slots lists every replication slot on the server.
func Slots(ctx context.Context, db *pgxpool.Pool) ([]ListedSlot, error) {
	slots, err := observe.Slots(ctx, db)
	listed := make([]ListedSlot, len(slots))
	for i, slot := range slots {
		// A standby's copy of a failover slot has no reader until a promotion.
		listed[i] = ListedSlot{Slot: slotReport(slot), Database: slot.Database, Plugin: slot.Plugin, Orphan: !slot.Active() && !slot.Synced}
		if slot.InactiveSince != nil && !slot.Active() {
			listed[i].Inactive = new(seconds(time.Since(*slot.InactiveSince)))
		}
	}
	return listed, err
}
