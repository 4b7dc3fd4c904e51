package idempotency

import (
	"context"
	"errors"
	"net/http"
	"sync"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/outbox/outbox/internal/schema"
)

// Migrate creates or upgrades the table idempotency.keys. It is safe to repeat and to run from several instances.
func Migrate(ctx context.Context, pool *pgxpool.Pool) error {
	return schema.Idempotency("idempotency").Migrate(ctx, pool)
}

// Scope names the caller of a request that has been authenticated: an account or a tenant. Whoever has the same
// scope and key gets the same response, so it must never come from something that a caller can forge.
// An empty scope is refused with 403.
type Scope func(*http.Request) string

// HandlerFunc handles a request inside the transaction that holds its key.
//
// The request's context ends after [Config.Timeout], but not when the client goes away: the work finishes, and the
// client's retry gets its response. w is a buffer, so it cannot be flushed or hijacked.
type HandlerFunc func(w http.ResponseWriter, r *http.Request, tx Tx)

// Guard lets each caller's key take effect once, across every instance that shares the database.
type Guard struct {
	pool   *pgxpool.Pool
	scope  Scope
	config Config

	flights flights
	// slots holds one token for each running handler.
	slots chan struct{}

	stopPruning context.CancelFunc
	pruner      sync.WaitGroup
}

// New returns a guard that keeps its keys in pool's database, and deletes expired ones until it is closed.
// One guard serves any number of routes.
func New(pool *pgxpool.Pool, scope Scope, config Config) (*Guard, error) {
	if pool == nil {
		return nil, errors.New("idempotency: the pool is nil")
	}
	if scope == nil {
		return nil, errors.New("idempotency: the scope is nil: give a function that names the authenticated caller, " +
			"so that one caller cannot get another's response")
	}
	config, err := config.resolve(int(pool.Config().MaxConns))
	if err != nil {
		return nil, err
	}

	ctx, cancel := context.WithCancel(context.Background())
	g := &Guard{pool: pool, scope: scope, config: config, slots: make(chan struct{}, config.MaxInFlight), stopPruning: cancel}
	g.pruner.Go(func() { g.keepPruning(ctx) })
	return g, nil
}

// Close stops the deletion of expired keys. It leaves the pool open, and requests in flight alone.
func (g *Guard) Close() {
	g.stopPruning()
	g.pruner.Wait()
}

// Handler puts handle behind the guard. Every request to it needs a key, whatever its method.
func (g *Guard) Handler(handle HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer, err := g.answer(w, r, handle)
		if err != nil {
			answer = g.explain(r, err)
		}
		answer.send(w)
	})
}

// answer returns once the key and the connection are free again, so a client that reads slowly holds neither.
func (g *Guard) answer(w http.ResponseWriter, r *http.Request, handle HandlerFunc) (*response, error) {
	req, err := g.read(w, r)
	if err != nil {
		return nil, err
	}
	flight, first := g.flights.join(req.id)
	if !first {
		return flight.await(r.Context()).answerTo(req)
	}
	defer g.flights.leave(req.id)
	return g.lead(flight, req, handle)
}

// lead serves the one request of its key that this instance takes to the database.
func (g *Guard) lead(flight *flight, req *request, handle HandlerFunc) (*response, error) {
	// The key is looked up before any wait for a slot, so that duplicates are answered however busy the handlers are.
	claim, found := g.claim(req)
	flight.decide(found)
	if claim == nil {
		return found.answerTo(req)
	}

	select {
	case g.slots <- struct{}{}:
	default:
		claim.release()
		claim = nil
		if err := g.awaitSlot(req.Context()); err != nil {
			return nil, err
		}
	}
	defer func() { <-g.slots }()

	if claim == nil {
		if claim, found = g.claim(req); claim == nil {
			return found.answerTo(req)
		}
	}
	defer claim.release()
	return g.run(claim, req, handle)
}

func (g *Guard) awaitSlot(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, g.config.Timeout)
	defer cancel()
	select {
	case g.slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return errBusy
	}
}
