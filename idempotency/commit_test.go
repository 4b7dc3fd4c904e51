package idempotency_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/idempotency"
	"github.com/outbox/outbox/internal/stacktest"
)

func answer(status int) idempotency.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request, _ idempotency.Tx) { w.WriteHeader(status) }
}

// afterSQL ignores the statement's error, as a careless handler would.
func afterSQL(sql string, status int) idempotency.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request, tx idempotency.Tx) {
		_, _ = tx.Exec(r.Context(), sql)
		w.WriteHeader(status)
	}
}

func afterWriting(next idempotency.HandlerFunc) idempotency.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request, tx idempotency.Tx) {
		write(r.Context(), tx, "")
		next(w, r, tx)
	}
}

func TestFailureStoresNothingAndFreesTheKey(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		handle    idempotency.HandlerFunc
		status    int
		code, log string // of the guard's own problem
	}{
		"500": {handle: answer(500), status: 500},
		"502": {handle: answer(502), status: 502},
		"408": {handle: answer(408), status: 408},
		"425": {handle: answer(425), status: 425},
		"429": {handle: answer(429), status: 429},
		"panic after a success was written": {func(w http.ResponseWriter, _ *http.Request, _ idempotency.Tx) {
			w.Header().Set("Location", "/charges/1")
			w.WriteHeader(http.StatusCreated)
			panic("inner detail")
		}, 500, "handler_failed", "inner detail"},
		"impossible status":    {answer(42), 500, "handler_failed", "invalid WriteHeader code"},
		"swallowed SQL error":  {afterSQL("select 1/0", 201), 500, "handler_failed", "statements failed"},
		"handler rolls back":   {afterSQL("rollback", 201), 500, "handler_failed", "ended the transaction"},
		"connection lost":      {afterSQL("select pg_terminate_backend(pg_backend_pid())", 201), 503, "unavailable", "store the response"},
		"constraint at commit": {afterSQL("insert into late values (1), (1)", 201), 503, "unavailable", "late_n_key"},
		"rollback through pgx.Tx": {func(_ http.ResponseWriter, r *http.Request, tx idempotency.Tx) {
			_ = tx.(pgx.Tx).Commit(r.Context())
			_ = tx.(pgx.Tx).Rollback(r.Context())
		}, 500, "handler_failed", "the guard ends this transaction"},
		"rows left open": {func(_ http.ResponseWriter, r *http.Request, tx idempotency.Tx) {
			_, _ = tx.Query(r.Context(), "select generate_series(1, 10)") //nolint:sqlclosecheck // The mistake under test.
		}, 503, "unavailable", "conn busy"},
		"response too large": {func(w http.ResponseWriter, _ *http.Request, _ idempotency.Tx) {
			_, _ = w.Write(make([]byte, 1<<20))
			_, _ = w.Write([]byte{0})
		}, 500, "handler_failed", "MaxResponseBytes"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBank(t)
			b.exec("create table late (n int unique deferrable initially deferred)")
			in := b.instance(idempotency.Config{MaxInFlight: 1}, func(w http.ResponseWriter, r *http.Request, tx idempotency.Tx) {
				if b.runs.Load() == 1 {
					afterWriting(tc.handle)(w, r, tx)
				} else {
					charge(w, r, tx)
				}
			})

			w := in.post("k")
			assert.Equal(t, tc.status, w.Code)
			if tc.code != "" {
				assertProblem(t, w, tc.status, tc.code)
				assert.Contains(t, in.log.String(), tc.log)
				assert.NotContains(t, w.Body.String(), tc.log)
				assert.Empty(t, w.Header().Get("Location"))
			}
			b.assertRows(0, 0)

			assert.Equal(t, http.StatusCreated, in.postUntilFree(t, "k").Code)
			b.assertRows(1, 1)
		})
	}
}

// postUntilFree retries as a client would: the server needs a moment to notice a closed connection.
func (in *instance) postUntilFree(t *testing.T, key string) (w *httptest.ResponseRecorder) {
	t.Helper()
	stacktest.Eventually(t, "the key is free", func() bool {
		w = in.post(key)
		return w.Code != http.StatusConflict && w.Code != http.StatusServiceUnavailable
	})
	return w
}

func TestHandlerThatNeverReturnsNormallyFreesTheKey(t *testing.T) {
	t.Parallel()
	b := newBank(t)
	in := b.instance(idempotency.Config{MaxInFlight: 1}, afterWriting(func(http.ResponseWriter, *http.Request, idempotency.Tx) {
		switch b.runs.Load() {
		case 1:
			panic(http.ErrAbortHandler)
		case 2:
			runtime.Goexit()
		}
	}))
	assert.PanicsWithValue(t, http.ErrAbortHandler, func() { in.post("k") })
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		in.post("k")
	}()
	<-exited

	assert.Equal(t, http.StatusOK, in.post("k").Code)
	b.assertRows(1, 1)
}

func TestRefusalIsStored(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		handle  idempotency.HandlerFunc
		charges int
	}{
		"with its writes":          {answer(402), 1},
		"after a failed statement": {afterSQL("select 1/0", 402), 0},
		"after Undo": {func(w http.ResponseWriter, r *http.Request, tx idempotency.Tx) {
			assert.NoError(t, tx.Undo(r.Context()))
			var locks int
			assert.NoError(t, tx.QueryRow(r.Context(), "select count(*) from pg_locks where pid = pg_backend_pid() and locktype = 'advisory'").Scan(&locks))
			assert.Equal(t, 1, locks, "the key is still held")
			w.WriteHeader(http.StatusPaymentRequired)
		}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBank(t)
			in := b.instance(idempotency.Config{}, afterWriting(tc.handle))
			assert.Equal(t, http.StatusPaymentRequired, in.post("k").Code)
			again := in.post("k")
			assert.Equal(t, http.StatusPaymentRequired, again.Code)
			assert.True(t, replayed(again))
			b.assertRows(tc.charges, 1)
		})
	}
}

// spyWriter calls a function when the client is first told anything.
type spyWriter struct {
	http.ResponseWriter
	told func()
}

func (w spyWriter) WriteHeader(status int) {
	w.told()
	w.ResponseWriter.WriteHeader(status)
}

func TestClientHearsOnlyAfterADurableCommit(t *testing.T) {
	t.Parallel()
	for setting, want := range map[string]string{"off": "on", "local": "local", "remote_apply": "remote_apply"} {
		b := newBank(t)
		in := b.instance(idempotency.Config{}, func(w http.ResponseWriter, r *http.Request, tx idempotency.Tx) {
			var got string
			assert.NoError(t, tx.QueryRow(r.Context(), "show synchronous_commit").Scan(&got))
			assert.Equal(t, want, got)
			charge(w, r, tx)
			assert.ErrorIs(t, http.NewResponseController(w).Flush(), http.ErrNotSupported)
			b.assertRows(0, 0)
		}, "synchronous_commit="+setting)

		w := httptest.NewRecorder()
		in.ServeHTTP(spyWriter{w, func() {
			b.assertRows(1, 1)
			assert.True(t, replayed(in.post("k")), "the key is no longer in flight")
		}}, newRequest("k", "ten euros"))
		assert.Equal(t, http.StatusCreated, w.Code)
	}
}

func TestWorkFinishesWhenTheClientGoesAway(t *testing.T) {
	t.Parallel()
	b := newBank(t)
	ctx, hangUp := context.WithCancel(t.Context())
	in := b.instance(idempotency.Config{}, func(w http.ResponseWriter, r *http.Request, tx idempotency.Tx) {
		hangUp()
		charge(w, r, tx)
	})
	serve(in, newRequest("k", "ten euros").WithContext(ctx))
	assert.True(t, replayed(in.post("k")))
	b.assertRows(1, 1)
}

func TestFrozenInstanceLosesItsKey(t *testing.T) {
	t.Parallel()
	b, gate := newBank(t), newGate(t)
	frozen := b.instance(idempotency.Config{Timeout: 3 * time.Second}, afterWriting(gate.before(answer(201))))
	late := gate.enter(frozen)

	assert.Equal(t, http.StatusCreated, b.instance(idempotency.Config{}, charge).postUntilFree(t, "slow").Code)
	gate.open()
	assertProblem(t, <-late, http.StatusServiceUnavailable, "timeout")
	b.assertRows(1, 1)
}

func TestDatabaseCrash(t *testing.T) {
	t.Parallel()
	server := stacktest.Postgres(t, "synchronous_commit=off", "wal_writer_delay=10s")
	b, gate := newBankAt(t, server.URL()), newGate(t)
	in := b.instance(idempotency.Config{}, afterWriting(gate.before(answer(201))))
	interrupted := in.start("slow")
	<-gate.entered
	require.Equal(t, http.StatusCreated, in.post("heard").Code)

	require.NoError(t, server.Kill())
	gate.open()
	assertProblem(t, <-interrupted, http.StatusServiceUnavailable, "unavailable")
	assertProblem(t, in.post("heard"), http.StatusServiceUnavailable, "unavailable")

	require.NoError(t, server.Start(t.Context()))
	b.db.Reset()
	assert.True(t, replayed(in.postUntilFree(t, "heard")))
	assert.False(t, replayed(in.postUntilFree(t, "slow")))
	b.assertRows(2, 2)
}

func TestMissingTableIsExplained(t *testing.T) {
	t.Parallel()
	b := newBank(t)
	b.exec("drop schema idempotency cascade")
	in := b.instance(idempotency.Config{}, charge)
	assertProblem(t, in.post("k"), http.StatusServiceUnavailable, "unavailable")
	assert.Contains(t, in.log.String(), "call idempotency.Migrate")
	assert.Zero(t, b.runs.Load())
	assert.Zero(t, in.pool.Stat().AcquiredConns())
}

func TestProviderKey(t *testing.T) {
	t.Parallel()
	in := newBank(t).instance(idempotency.Config{}, func(w http.ResponseWriter, r *http.Request, tx idempotency.Tx) {
		w.WriteHeader(http.StatusBadGateway)
		fmt.Fprint(w, tx.ProviderKey(r.Header.Get("Purpose")))
	})
	derive := func(tenant, key, purpose, body string) string {
		r := newRequest(key, body)
		r.Header.Set("Tenant", tenant)
		r.Header.Set("Purpose", purpose)
		return serve(in, r).Body.String()
	}
	// Pinned, because a retry that reaches a newer release must not charge again.
	const want = "d5f37ee6-58c2-8621-9950-700169501917"
	assert.Equal(t, want, derive("acme", "k", "charge", "10"))
	assert.Equal(t, want, derive("acme", `"k"`, "charge", "11"))
	assert.NotContains(t, []string{derive("other", "k", "charge", "10"), derive("acme", "l", "charge", "10"), derive("acme", "k", "refund", "10")}, want)
}
