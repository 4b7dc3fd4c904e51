package idempotency_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/idempotency"
	"github.com/outbox/outbox/internal/stacktest"
)

func TestFinishedDuplicateIsReplayed(t *testing.T) {
	t.Parallel()
	// All but the first mode are for poolers that keep no prepared statements.
	for _, mode := range []string{"cache_statement", "cache_describe", "exec", "simple_protocol"} {
		t.Run(mode, func(t *testing.T) {
			b := newBank(t)
			const body = "\x00\xff not text"
			handle := func(w http.ResponseWriter, r *http.Request, tx idempotency.Tx) {
				write(r.Context(), tx, "")
				w.Header()["Link"] = []string{"<b>", "", "<a> \xe9", "NULL"}
				w.Header().Set("Content-Type", "application/octet-stream")
				http.SetCookie(w, &http.Cookie{Name: "session", Value: "cookie-value"})
				w.WriteHeader(http.StatusEarlyHints)
				w.WriteHeader(http.StatusAccepted)
				w.Header().Set("Too-Late", "1")
				_, _ = io.WriteString(w, body)
			}
			first := b.instance(idempotency.Config{}, handle, "default_query_exec_mode="+mode).post("k")
			again := b.instance(idempotency.Config{}, handle, "default_query_exec_mode="+mode).post(`"k"`)

			for _, w := range []*httptest.ResponseRecorder{first, again} {
				assert.Equal(t, http.StatusAccepted, w.Code)
				assert.Equal(t, body, w.Body.String())
			}
			links, kind := []string{"<b>", "", "<a> \xe9", "NULL"}, []string{"application/octet-stream"}
			assert.Equal(t, http.Header{"Link": links, "Content-Type": kind, "Set-Cookie": {"session=cookie-value"}}, first.Header())
			assert.Equal(t, http.Header{"Link": links, "Content-Type": kind, "Idempotent-Replayed": {"true"}}, again.Header())
			assert.Zero(t, b.count("idempotency.keys, unnest(headers) h where position('cookie-value' in h) > 0"))
			assert.EqualValues(t, 1, b.runs.Load())
			b.assertRows(1, 1)
		})
	}
}

func TestOuterMiddlewareKeepsItsOwnHeaders(t *testing.T) {
	t.Parallel()
	in := newBank(t).instance(idempotency.Config{}, func(w http.ResponseWriter, _ *http.Request, _ idempotency.Tx) {
		w.Header().Del("Unwanted")
		w.Header().Add("Vary", "Accept")
	})
	for _, id := range []string{"first", "second"} {
		w := serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Request-Id", id)
			w.Header().Set("Unwanted", "1")
			w.Header().Set("Vary", "Origin")
			in.ServeHTTP(w, r)
		}), newRequest("k", ""))

		assert.Equal(t, http.StatusOK, w.Code)
		assert.Equal(t, id == "second", replayed(w))
		assert.Equal(t, id, w.Header().Get("Request-Id"))
		assert.Empty(t, w.Header().Values("Unwanted"))
		assert.Equal(t, []string{"Origin", "Accept"}, w.Header().Values("Vary"))
	}
}

func TestSameKeyWithAnotherRequestIsRefused(t *testing.T) {
	t.Parallel()
	b := newBank(t)
	in := b.instance(idempotency.Config{}, charge)
	mux := http.NewServeMux()
	mux.Handle("/", in)
	mux.Handle("/v2/", http.StripPrefix("/v2", in))
	require.Equal(t, http.StatusCreated, in.post("k").Code)

	for _, other := range [][3]string{
		{"POST", "/charges", "ten euros "}, {"PUT", "/charges", "ten euros"}, {"POST", "/refunds", "ten euros"},
		{"POST", "/charges?capture=false", "ten euros"}, {"POST", "/v2/charges", "ten euros"},
	} {
		r := httptest.NewRequest(other[0], other[1], strings.NewReader(other[2]))
		r.Header = newRequest("k", "").Header
		assertProblem(t, serve(mux, r), http.StatusUnprocessableEntity, "key_reused")
	}
	assert.True(t, replayed(in.post("k")))
	b.assertRows(1, 1)
}

func TestFormThatWasParsedEarlierIsStillCompared(t *testing.T) {
	t.Parallel()
	in := newBank(t).instance(idempotency.Config{}, charge)
	post := func(form string) *httptest.ResponseRecorder {
		r := newRequest("k", form)
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		require.NoError(t, r.ParseForm())
		return serve(in, r)
	}
	require.Equal(t, http.StatusCreated, post("cents=1").Code)
	assert.True(t, replayed(post("cents=1")))
	assertProblem(t, post("cents=2"), http.StatusUnprocessableEntity, "key_reused")
}

func TestFilesOfAParsedFormCount(t *testing.T) {
	t.Parallel()
	in := newBank(t).instance(idempotency.Config{}, charge)
	upload := func(content string) *httptest.ResponseRecorder {
		r := newRequest("k", "--b\r\nContent-Disposition: form-data; name=f; filename=a\r\n\r\n"+content+"\r\n--b--\r\n")
		r.Header.Set("Content-Type", "multipart/form-data; boundary=b")
		require.NoError(t, r.ParseMultipartForm(1<<10))
		return serve(in, r)
	}
	require.Equal(t, http.StatusCreated, upload("1").Code)
	assert.True(t, replayed(upload("1")))
	assertProblem(t, upload("2"), http.StatusUnprocessableEntity, "key_reused")
}

func TestKeysBelongToTheirCaller(t *testing.T) {
	t.Parallel()
	b := newBank(t)
	in := b.instance(idempotency.Config{}, charge)
	post := func(tenant, key string) *httptest.ResponseRecorder {
		r := newRequest(key, "")
		r.Header.Set("Tenant", tenant)
		return serve(in, r)
	}
	callers := [][2]string{{"a", "bc"}, {"ab", "c"}, {"b", "bc"}, {"c", "ab"}, {"bc", "a"}, {"a\x00\xff", "bc"}}
	bodies := map[[2]string]string{}
	for _, c := range callers {
		w := post(c[0], c[1])
		require.False(t, replayed(w), c)
		bodies[c] = w.Body.String()
	}
	for _, c := range callers {
		assert.Equal(t, bodies[c], post(c[0], c[1]).Body.String())
	}
	assertProblem(t, post("", "bc"), http.StatusForbidden, "caller_unknown")
	b.assertRows(len(callers), len(callers))
}

func TestBadRequestsTakeNoConnection(t *testing.T) {
	t.Parallel()
	b := newBank(t)
	in := b.instance(idempotency.Config{MaxRequestBytes: 10}, charge)
	before := in.pool.Stat().AcquireCount()

	for _, key := range []string{"", `""`, strings.Repeat("k", 256), `"` + strings.Repeat("k", 256) + `"`, `"open`, `"a"b"`, `"\n"`, "é", "a\tb"} {
		assertProblem(t, in.post(key), http.StatusBadRequest, "key_invalid")
	}
	twice, none, broken := newRequest("a", ""), newRequest("", ""), newRequest("k", "")
	twice.Header.Add("Idempotency-Key", "b")
	none.Header.Del("Idempotency-Key")
	broken.Body = io.NopCloser(iotest.ErrReader(errors.New("cut")))
	assertProblem(t, serve(in, twice), http.StatusBadRequest, "key_invalid")
	assertProblem(t, serve(in, none), http.StatusBadRequest, "key_missing")
	assertProblem(t, serve(in, broken), http.StatusBadRequest, "body_unreadable")
	assertProblem(t, serve(in, newRequest("k", "eleven byte")), http.StatusRequestEntityTooLarge, "body_too_large")
	assert.Equal(t, before, in.pool.Stat().AcquireCount())

	assert.Equal(t, http.StatusCreated, serve(in, newRequest(strings.Repeat(`\`, 255), "ten  bytes")).Code)
	assert.True(t, replayed(serve(in, newRequest(`"`+strings.Repeat(`\\`, 255)+`"`, "ten  bytes"))))
}

func TestExpiredKeyCountsAsNew(t *testing.T) {
	t.Parallel()
	b := newBank(t)
	in := b.instance(idempotency.Config{}, charge)
	in.post("k")
	assert.Equal(t, 1, b.count("idempotency.keys where expires_at - now() between '23 hours' and '24 hours'"))

	b.exec("update idempotency.keys set expires_at = now()")
	assert.Equal(t, "charge 2", serve(in, newRequest("k", "another")).Body.String())
	assert.True(t, replayed(serve(in, newRequest("k", "another"))))
	b.assertRows(2, 1)
}

func TestExpiredKeysArePruned(t *testing.T) {
	t.Parallel()
	b := newBank(t)
	b.instance(idempotency.Config{}, charge).post("kept")
	b.exec(`insert into idempotency.keys select sha256(n::text::bytea), now(), 200, '', '{}', '' from generate_series(1, 2500) n`)
	b.instance(idempotency.Config{TTL: time.Second}, charge)
	in := b.instance(idempotency.Config{TTL: time.Second}, charge)
	in.post("brief")

	stacktest.Eventually(t, "one key is left", func() bool { return b.count("idempotency.keys") == 1 })
	assert.True(t, replayed(in.post("kept")))
	assert.Empty(t, in.log.String())
}

func TestNewRefusesBadSettings(t *testing.T) {
	t.Parallel()
	pool := stacktest.Pool(t, stacktest.Database(t))
	_, err := idempotency.New(nil, tenant, idempotency.Config{})
	require.ErrorContains(t, err, "pool is nil")
	_, err = idempotency.New(pool, nil, idempotency.Config{})
	require.ErrorContains(t, err, "scope is nil")
	_, err = idempotency.New(pool, tenant, idempotency.Config{TTL: 3600, Timeout: 30, MaxInFlight: 1e6, MaxRequestBytes: -1, MaxResponseBytes: -1})
	for _, setting := range []string{"TTL", "Timeout", "MaxInFlight", "MaxRequestBytes", "MaxResponseBytes"} {
		assert.ErrorContains(t, err, setting+" is ")
	}
}

// TestExample runs the package's example, which cannot have an Output comment since it needs a database.
func TestExample(t *testing.T) {
	b := newBank(t)
	t.Setenv("DATABASE_URL", b.url)
	Example()
	b.assertRows(1, 1)
	assert.Equal(t, 1, b.count("idempotency.keys where status = 201 and body = 'charge 1'"))
}
