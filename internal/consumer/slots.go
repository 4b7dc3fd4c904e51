package consumer

import (
	"sync"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"
)

// poolSlots are the connections that lanes may hold. Consumers that share a pool share them, or together they could take
// every connection and wait for ever on a handler that needs one more.
type poolSlots struct {
	*semaphore.Weighted
	pool      *pgxpool.Pool
	consumers int
}

var (
	slotsMu     sync.Mutex
	slotsByPool = map[*pgxpool.Pool]*poolSlots{}
)

func joinPool(pool *pgxpool.Pool) *poolSlots {
	slotsMu.Lock()
	defer slotsMu.Unlock()
	slots := slotsByPool[pool]
	if slots == nil {
		slots = &poolSlots{Weighted: semaphore.NewWeighted(int64(laneConnections(int(pool.Config().MaxConns)))), pool: pool}
		slotsByPool[pool] = slots
	}
	slots.consumers++
	return slots
}

func (s *poolSlots) leave() {
	slotsMu.Lock()
	defer slotsMu.Unlock()
	if s.consumers--; s.consumers == 0 {
		delete(slotsByPool, s.pool)
	}
}
