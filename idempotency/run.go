package idempotency

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime/debug"
)

// The states of a transaction, as PostgreSQL reports them after each statement.
const (
	txEnded   = 'I'
	txAborted = 'E'
)

// run calls the handler, and commits if its response settles the request.
func (g *Guard) run(c *claim, req *request, handle HandlerFunc) (*response, error) {
	r := req.WithContext(c.ctx)
	r.Body = io.NopCloser(bytes.NewReader(req.body))
	w := newRecorder(req.outerHeader, g.config.MaxResponseBytes)
	tx := &handlerTx{Tx: c.tx, id: req.id}

	panicked := call(handle, w, r, tx)
	if err := errors.Join(panicked, w.err, tx.undoErr); err != nil {
		return nil, fmt.Errorf("%w: %w", errHandler, err)
	}
	answer := &w.response
	if !answer.final() {
		return answer, nil
	}
	if c.ctx.Err() != nil {
		// A handler that gives up without a word has answered 200, which must not commit half of its work.
		return nil, fmt.Errorf("%w: the handler ran for longer than Timeout, which is %s", errTimeout, g.config.Timeout)
	}

	switch state := c.tx.Conn().PgConn().TxStatus(); {
	case state == txEnded:
		return nil, fmt.Errorf("%w: the handler ended the transaction, which only the guard may do", errHandler)
	case state == txAborted && answer.status < http.StatusBadRequest:
		return nil, fmt.Errorf("%w: the handler answered %d although one of its statements failed", errHandler, answer.status)
	case state == txAborted:
		// The handler has turned a failed statement, such as a unique violation, into a refusal.
		if err := tx.Undo(c.ctx); err != nil {
			return nil, err
		}
	}
	return answer, c.commit(req, answer, g.config.TTL)
}

// call turns the handler's panic into an error.
func call(handle HandlerFunc, w *recorder, r *http.Request, tx Tx) (err error) {
	defer func() {
		switch value := recover(); value {
		case nil:
		case http.ErrAbortHandler: // Asks net/http to cut the connection.
			panic(value)
		default:
			err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
		}
	}()
	handle(w, r, tx)
	w.WriteHeader(http.StatusOK)
	return nil
}
