package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/stacktest"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

func TestAnOrderAndItsEventAreStoredTogetherOrNotAtAll(t *testing.T) {
	db := stacktest.Apply(t, "relay: polling").DB
	_, err := db.Exec(t.Context(), schema)
	require.NoError(t, err)
	call := func(method, path, body string) *httptest.ResponseRecorder {
		response := httptest.NewRecorder()
		api{db}.routes().ServeHTTP(response, httptest.NewRequest(method, path, strings.NewReader(body)))
		return response
	}
	const item = `{"sku": "A-1", "quantity": 3}`

	created := call(http.MethodPost, "/orders", item)
	require.Equal(t, http.StatusCreated, created.Code)
	assert.Contains(t, created.Body.String(), `"sku":"A-1","quantity":3,"status":"PENDING"`)
	assert.Equal(t, created.Body.String(), call(http.MethodGet, created.Header().Get("Location"), "").Body.String())

	for _, bad := range []string{``, `{"sku": "A-1"}`, `{"quantity": 1}`, `{"sku": "\u0000", "quantity": 1}`, `{"sku": "A-1", "quantity": 9999999999}`} {
		assert.Equal(t, http.StatusBadRequest, call(http.MethodPost, "/orders", bad).Code, bad)
	}
	for _, unknown := range []string{"nonsense", "00000000-0000-0000-0000-000000000000"} {
		assert.Equal(t, http.StatusNotFound, call(http.MethodGet, "/orders/"+unknown, "").Code)
	}

	// Without its route the event is refused, and takes the order with it.
	_, err = db.Exec(t.Context(), `delete from outbox.routes`)
	require.NoError(t, err)
	assert.Equal(t, http.StatusInternalServerError, call(http.MethodPost, "/orders", item).Code)

	var orders, events int
	require.NoError(t, db.QueryRow(t.Context(), `select (select count(*) from orders), (select count(*) from outbox.events where aggregate_type = 'order')`).Scan(&orders, &events))
	assert.Equal(t, [2]int{1, 1}, [2]int{orders, events})
}
