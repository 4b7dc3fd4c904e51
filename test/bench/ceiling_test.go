package bench

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

// statementsAlone bounds every consumer that sends a claim for each batch and an UPDATE for each event.
const statementsAlone = "the statements alone, with no Kafka and no JSON"

// bypass sends a Queue consumer's statements straight from memory, and returns the events per second.
func (s *sink) bypass(b *testing.B, w workload) float64 {
	deposits := w.generate()
	s.reset(b, w)
	var lanes [4][]deposit
	for _, d := range deposits {
		lane := &lanes[int(d.account)%len(lanes)]
		*lane = append(*lane, d)
	}
	s.db.run(b, "checkpoint")

	defer meter(b, "client", os.Getpid())(w.events)
	started := time.Now()
	var running errgroup.Group
	for _, lane := range lanes {
		running.Go(func() error {
			for batch := range slices.Chunk(lane, 1000) {
				if err := s.db.SendBatch(b.Context(), statementsFor(batch)).Close(); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(b, running.Wait())
	return float64(w.events) / s.await(b, deposits).Sub(started).Seconds()
}

// statementsFor returns a batch, which is one transaction.
func statementsFor(deposits []deposit) *pgx.Batch {
	ids := make([][16]byte, len(deposits))
	var statements pgx.Batch
	statements.Queue("insert into dedupe.claims (group_id, id) select 0, unnest($1::uuid[])", ids)
	for i, d := range deposits {
		ids[i] = d.id
		statements.Queue("update accounts set balance = balance + $1, deposits = deposits + 1 where id = $2", d.amount, d.account)
	}
	return &statements
}
