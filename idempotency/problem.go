package idempotency

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
)

// problem is an error that the client is told, as RFC 9457 problem details.
type problem struct {
	status int
	code   string
	detail string
}

func (p *problem) Error() string { return p.code }

var (
	errNoCaller = &problem{http.StatusForbidden, "caller_unknown",
		"The request does not say who is calling. Authenticate, then send it again."}
	errNoKey = &problem{http.StatusBadRequest, "key_missing",
		"This operation needs an Idempotency-Key header. Send a new UUID for each operation, and the same one with each retry."}
	errBadKey = &problem{http.StatusBadRequest, "key_invalid",
		fmt.Sprintf("Send one Idempotency-Key header, with 1 to %d printable ASCII characters, bare or in double quotes.", maxKeyLength)}
	errUnreadable = &problem{http.StatusBadRequest, "body_unreadable",
		"The request's body did not arrive whole. Send it again with the same Idempotency-Key."}
	errInFlight = &problem{http.StatusConflict, "key_in_flight",
		"A request with this Idempotency-Key is still being processed. Retry with the same key to get its response."}
	errReused = &problem{http.StatusUnprocessableEntity, "key_reused",
		"This Idempotency-Key was used with another method, URL or body. Repeat that request exactly, or send a new key."}
	errHandler = &problem{http.StatusInternalServerError, "handler_failed",
		"The request failed. Retry with the same Idempotency-Key."}
	errBusy = &problem{http.StatusServiceUnavailable, "busy",
		"Too many requests are being processed. Retry with the same Idempotency-Key."}
	errTimeout = &problem{http.StatusServiceUnavailable, "timeout",
		"The request took too long. Retry with the same Idempotency-Key."}
	errDatabase = &problem{http.StatusServiceUnavailable, "unavailable",
		"The request may or may not have taken effect. Retry with the same Idempotency-Key, which is safe either way."}
)

func errTooLarge(limit int64) *problem {
	return &problem{http.StatusRequestEntityTooLarge, "body_too_large", fmt.Sprintf("The request's body may have at most %d bytes.", limit)}
}

// explain gives the client the problem that err wraps, and only the log its cause.
func (g *Guard) explain(r *http.Request, err error) *response {
	p, ok := errors.AsType[*problem](err)
	if !ok {
		p = errDatabase
	}
	if p.status >= http.StatusInternalServerError {
		g.config.Logger.ErrorContext(r.Context(), "idempotency: request failed", "method", r.Method, "path", r.URL.Path, "error", err)
	}

	header := http.Header{"Content-Type": {"application/problem+json"}, "Cache-Control": {"no-store"}}
	if p.status == http.StatusConflict || p.status == http.StatusServiceUnavailable {
		header.Set("Retry-After", "1")
	}
	body, _ := json.Marshal(struct { //nolint:errchkjson // Strings and a number always encode.
		Type   string `json:"type"`
		Title  string `json:"title"`
		Status int    `json:"status"`
		Code   string `json:"code"`
		Detail string `json:"detail"`
	}{"about:blank", http.StatusText(p.status), p.status, p.code, p.detail})
	return &response{status: p.status, header: header, body: body}
}
