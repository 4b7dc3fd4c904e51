package idempotency

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
)

// response is what a handler answered.
type response struct {
	status int
	// header holds only what the handler changed. What outer middleware sets, such as a request id or the allowed
	// origin, belongs to each request and is not replayed.
	header http.Header
	body   []byte
}

func (r *response) send(w http.ResponseWriter) {
	maps.Copy(w.Header(), r.header.Clone())
	w.WriteHeader(r.status)
	_, _ = w.Write(r.body) // A client that has gone gets the response when it retries.
}

// final reports whether the response settles its request. The others ask for a retry, which a replay would defeat.
func (r *response) final() bool {
	switch r.status {
	case http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests:
		return false
	}
	return r.status < http.StatusInternalServerError
}

// unstoredHeaders are credentials, or belong to one connection or moment.
var unstoredHeaders = []string{"Set-Cookie", "Set-Cookie2", "Connection", "Keep-Alive", "Transfer-Encoding", "Trailer", "Date"}

// encodeHeader lists names and values in turn, as bytes since a value need not be UTF-8.
func encodeHeader(header http.Header) [][]byte {
	pairs := [][]byte{}
	for name, values := range header {
		if slices.Contains(unstoredHeaders, http.CanonicalHeaderKey(name)) {
			continue
		}
		if len(values) == 0 {
			pairs = append(pairs, []byte(name), nil)
		}
		for _, value := range values {
			pairs = append(pairs, []byte(name), []byte(value))
		}
	}
	return pairs
}

func decodeHeader(pairs [][]byte) http.Header {
	header := http.Header{}
	for pair := range slices.Chunk(pairs, 2) {
		if name, value := string(pair[0]), pair[1]; value == nil {
			header[name] = nil
		} else {
			header[name] = append(header[name], string(value))
		}
	}
	return header
}

// recorder is the handler's http.ResponseWriter. It holds the response back until the commit.
type recorder struct {
	response
	outer, current http.Header
	limit          int
	err            error
}

func newRecorder(outer http.Header, limit int) *recorder {
	return &recorder{outer: outer, current: outer.Clone(), limit: limit, response: response{body: []byte{}}}
}

func (r *recorder) Header() http.Header { return r.current }

func (r *recorder) WriteHeader(status int) {
	if status < 100 || status > 999 {
		// net/http would panic too, but only after the commit, and again at every replay.
		panic(fmt.Sprintf("invalid WriteHeader code %d", status))
	}
	if r.status != 0 || status < http.StatusOK {
		return
	}
	r.status, r.header = status, r.current.Clone()
	for name, outer := range r.outer {
		if values, kept := r.header[name]; !kept {
			r.header[name] = nil
		} else if slices.Equal(values, outer) {
			delete(r.header, name)
		}
	}
}

func (r *recorder) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	if len(r.body)+len(p) > r.limit {
		r.err = fmt.Errorf("the response is larger than MaxResponseBytes, which is %d", r.limit)
	}
	if r.err != nil {
		return 0, r.err
	}
	r.body = append(r.body, p...)
	return len(p), nil
}
