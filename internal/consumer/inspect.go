package consumer

import "github.com/jackc/pgx/v5/pgxpool"

// Config is the engine's, with its defaults. With Pool, it lets outboxtest watch a consumer.
func (e *Engine) Config() Config { return e.config }

// Pool reaches the consumer's database.
func (e *Engine) Pool() *pgxpool.Pool { return e.pool }
