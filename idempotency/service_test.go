package idempotency_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox"
	"github.com/outbox/outbox/idempotency"
	"github.com/outbox/outbox/internal/schema"
	"github.com/outbox/outbox/internal/stacktest"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

// bank is a database with charges, an outbox and the keys.
type bank struct {
	t   *testing.T
	url string
	db  *pgxpool.Pool
	// runs counts the calls of every handler.
	runs atomic.Int64
}

func newBank(t *testing.T) *bank { t.Helper(); return newBankAt(t, stacktest.Database(t)) }

func newBankAt(t *testing.T, url string) *bank {
	t.Helper()
	b := &bank{t: t, url: url, db: stacktest.Pool(t, url)}
	require.NoError(t, idempotency.Migrate(t.Context(), b.db))
	require.NoError(t, schema.Outbox("outbox", "jsonb").Migrate(t.Context(), b.db))
	b.exec(`create table charges (id bigint generated always as identity primary key, note text not null);
		insert into outbox.routes values ('payment', 'payments', 1000000)`)
	return b
}

func (b *bank) exec(sql string) {
	b.t.Helper()
	_, err := b.db.Exec(b.t.Context(), sql)
	require.NoError(b.t, err)
}

func (b *bank) count(from string) (n int) {
	b.t.Helper()
	require.NoError(b.t, b.db.QueryRow(b.t.Context(), "select count(*) from "+from).Scan(&n))
	return n
}

// assertRows checks the committed charges, the events that go with them, and the stored responses.
func (b *bank) assertRows(charges, keys int) {
	b.t.Helper()
	assert.Equal(b.t, charges, b.count("charges"), "charges")
	assert.Equal(b.t, charges, b.count("outbox.events"), "events")
	assert.Equal(b.t, keys, b.count("idempotency.keys"), "stored responses")
}

// write makes a charge and its event.
func write(ctx context.Context, tx idempotency.Tx, note string) (id int) {
	err := tx.QueryRow(ctx, "insert into charges (note) values ($1) returning id", note).Scan(&id)
	if err == nil {
		err = outbox.Emit(ctx, tx, outbox.Event{AggregateType: "payment", AggregateID: fmt.Sprint(id), Type: "Charged", Payload: note})
	}
	if err != nil {
		panic(err)
	}
	return id
}

func charge(w http.ResponseWriter, r *http.Request, tx idempotency.Tx) {
	note, _ := io.ReadAll(r.Body)
	id := write(r.Context(), tx, string(note))
	w.Header().Set("Location", fmt.Sprint("/charges/", id))
	w.WriteHeader(http.StatusCreated)
	fmt.Fprintf(w, "charge %d", id)
}

// gate stops the handlers of requests whose key starts with "slow" until it is opened.
type gate struct {
	entered chan struct{}
	opened  chan struct{}
	open    func()
}

func newGate(t *testing.T) *gate {
	t.Helper()
	g := &gate{entered: make(chan struct{}, 100), opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	context.AfterFunc(t.Context(), g.open)
	return g
}

func (g *gate) before(next idempotency.HandlerFunc) idempotency.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request, tx idempotency.Tx) {
		if strings.HasPrefix(r.Header.Get("Idempotency-Key"), "slow") {
			g.entered <- struct{}{}
			<-g.opened
		}
		next(w, r, tx)
	}
}

// enter gets a request as far as the gate. On a busy machine, a short Timeout may end the first tries before that.
func (g *gate) enter(in *instance) <-chan *httptest.ResponseRecorder {
	for {
		done := in.start("slow")
		select {
		case <-g.entered:
			return done
		case <-done:
		}
	}
}

// instance is one copy of the service, with a pool of four connections.
type instance struct {
	http.Handler
	pool *pgxpool.Pool
	log  lockedBuffer
}

func tenant(r *http.Request) string { return r.Header.Get("Tenant") }

func (b *bank) instance(config idempotency.Config, handle idempotency.HandlerFunc, urlParams ...string) *instance {
	b.t.Helper()
	separator := "?"
	if strings.Contains(b.url, "?") {
		separator = "&"
	}
	in := &instance{pool: stacktest.Pool(b.t, b.url+separator+strings.Join(append(urlParams, "pool_max_conns=4"), "&"))}
	config.Logger = slog.New(slog.NewTextHandler(&in.log, nil))
	guard, err := idempotency.New(in.pool, tenant, config)
	require.NoError(b.t, err)
	b.t.Cleanup(guard.Close)
	in.Handler = guard.Handler(func(w http.ResponseWriter, r *http.Request, tx idempotency.Tx) {
		b.runs.Add(1)
		handle(w, r, tx)
	})
	return in
}

func newRequest(key, body string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/charges", strings.NewReader(body))
	r.Header.Set("Tenant", "acme")
	r.Header.Set("Idempotency-Key", key)
	return r
}

func serve(h http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func (in *instance) post(key string) *httptest.ResponseRecorder {
	return serve(in, newRequest(key, "ten euros"))
}

func (in *instance) start(key string) <-chan *httptest.ResponseRecorder {
	done := make(chan *httptest.ResponseRecorder, 1)
	go func() { done <- in.post(key) }()
	return done
}

func replayed(w *httptest.ResponseRecorder) bool {
	return w.Header().Get("Idempotent-Replayed") == "true"
}

func assertProblem(t *testing.T, w *httptest.ResponseRecorder, status int, code string) {
	t.Helper()
	var problem struct {
		Type, Title, Code, Detail string
		Status                    int
	}
	require.Equal(t, status, w.Code, w.Body)
	assert.Equal(t, "application/problem+json", w.Header().Get("Content-Type"))
	require.NoError(t, json.Unmarshal(w.Body.Bytes(), &problem))
	assert.Equal(t, code, problem.Code)
	assert.Equal(t, status, problem.Status)
	assert.Equal(t, http.StatusText(status), problem.Title)
	assert.NotEmpty(t, problem.Detail)
	if status == http.StatusConflict || status == http.StatusServiceUnavailable {
		assert.Equal(t, "1", w.Header().Get("Retry-After"))
	}
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
