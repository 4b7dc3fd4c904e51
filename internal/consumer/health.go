package consumer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
)

// The problems that more than one place reports or clears. Chores and partitions have their own.
const (
	problemDatabase = "database"
	problemGroup    = "group"
)

var (
	errNotRunning = errors.New("the consumer is not running")
	errJoining    = errors.New("has not joined yet")
)

// problems are what keeps events from flowing now, by the part that has them.
type problems struct {
	logger *slog.Logger

	mu     sync.Mutex
	byPart map[string]error // nil when the consumer is not running
}

// Health returns nil if events flow, and otherwise everything that is wrong. It does no I/O.
func (e *Engine) Health() error {
	p := e.problems
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byPart == nil {
		return errNotRunning
	}
	var all []error
	for _, part := range slices.Sorted(maps.Keys(p.byPart)) {
		all = append(all, fmt.Errorf("%s: %w", part, p.byPart[part]))
	}
	return errors.Join(all...)
}

func (p *problems) reset(byPart map[string]error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.byPart = byPart
}

func (p *problems) start() { p.reset(map[string]error{problemGroup: errJoining}) }
func (p *problems) stop()  { p.reset(nil) }

func (p *problems) restart(cause error) {
	p.logger.Warn("rejoining the group, to resume from the position in the database", "cause", cause)
	p.reset(map[string]error{problemGroup: fmt.Errorf("rejoining: %w", cause)})
}

// report sets or clears a part's problem, and logs when one begins and ends. What happens once ctx has ended is no news.
func (p *problems) report(ctx context.Context, part string, err error) {
	if ctx.Err() != nil {
		return
	}
	p.mu.Lock()
	was := p.byPart[part]
	if err == nil {
		delete(p.byPart, part)
	} else if p.byPart != nil {
		p.byPart[part] = err
	}
	p.mu.Unlock()

	switch began := was == nil || errors.Is(was, errJoining); {
	case err != nil && began:
		p.logger.Error("consumer is unhealthy", "part", part, "error", err)
	case err == nil && !began:
		p.logger.Info("consumer has recovered", "part", part)
	}
}

func (p *problems) forget(part string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.byPart, part)
}
