package bench

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/outbox/outbox/internal/record"
)

// workload describes a turn's events. The zero values are 230 bytes over 10,000 keys, with an account for each key.
type workload struct {
	events       int
	keys         int
	accounts     int // fewer than keys makes different keys update the same rows
	payloadBytes int
	inTurn       bool // keys follow one another instead of being drawn
	randomIDs    bool // version 4 instead of version 7
	duplicates   float64
	failing      float64
}

// deposit is an event. One with a negative amount breaks a constraint.
type deposit struct {
	id              uuid.UUID
	key             string
	account, amount int64
	payload         []byte
	duplicate       bool
}

func (w workload) keyCount() int     { return cmp.Or(w.keys, 10_000) }
func (w workload) accountCount() int { return cmp.Or(w.accounts, w.keyCount()) }

// generate makes the same events each time, under new ids.
func (w workload) generate() []deposit {
	random := rand.New(rand.NewPCG(1, 2))
	deposits := make([]deposit, w.events)
	for i := range deposits {
		if i > 0 && random.Float64() < w.duplicates {
			deposits[i] = deposits[max(0, i-1-random.IntN(5000))]
			deposits[i].duplicate = true
			continue
		}
		key := random.IntN(w.keyCount())
		if w.inTurn {
			key = i % w.keyCount()
		}
		d := deposit{key: strconv.Itoa(key), account: int64(key % w.accountCount()), amount: 1 + random.Int64N(1000)}
		if random.Float64() < w.failing {
			// Under a key of its own, so that it holds no other event back.
			d.key, d.amount = uuid.NewString(), -1<<40
		}
		if w.randomIDs {
			d.id = uuid.New()
		} else {
			d.id = uuid.Must(uuid.NewV7())
		}
		d.payload = payloadOf(d, cmp.Or(w.payloadBytes, 230), random)
		deposits[i] = d
	}
	return deposits
}

func payloadOf(d deposit, size int, random *rand.Rand) []byte {
	payload := fmt.Appendf(make([]byte, 0, size), `{"account": %d, "amount": %d, "currency": "EUR", `, d.account, d.amount)
	if size >= 200 {
		payload = fmt.Appendf(payload, `"payer": {"id": %d, "country": "NL"}, "channel": "transfer", "instant": true, `, random.IntN(1e6))
	}
	payload = append(payload, `"reference": "`...)
	for bits := uint64(0); len(payload) < size-2; bits /= 26 {
		if bits < 26 {
			bits = random.Uint64()
		}
		payload = append(payload, byte('a'+bits%26))
	}
	return append(payload, `"}`...)
}

func (d deposit) row(topic string) record.Row {
	return record.Row{
		ID: d.id.String(), AggregateType: "account", AggregateID: d.key, EventType: "Deposited",
		Payload: d.payload, Version: 1, OccurredAt: time.Now(), Topic: topic,
	}
}
