package stacktest

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
)

func TestMain(m *testing.M) { Main(m) }

func TestWhatCarriesANameIsRemoved(t *testing.T) {
	// The database outlives the inner test, so the role's grant there must be undone too.
	pool := Pool(t, Database(t))
	worker := ConnectURL(t)
	var name, database string

	t.Run("litter", func(t *testing.T) {
		name = Name(t)
		inner := Pool(t, Database(t))
		database = inner.Config().ConnConfig.Database
		_, err := pool.Exec(t.Context(), "create role r_"+name+"; grant usage on schema public to r_"+name)
		require.NoError(t, err)
		_, err = inner.Exec(t.Context(), "select pg_create_logical_replication_slot($1, 'pgoutput')", name)
		require.NoError(t, err)
		_, err = kadm.NewClient(Kafka(t)).CreateTopic(t.Context(), 1, 1, nil, "topic."+name)
		require.NoError(t, err)

		config := inner.Config().ConnConfig
		response, err := http.Post(worker+"/connectors", "application/json", strings.NewReader(fmt.Sprintf(`{
			"name": %[1]q, "initial_state": "STOPPED", "config": {
				"connector.class": "io.debezium.connector.postgresql.PostgresConnector", "topic.prefix": %[1]q,
				"database.hostname": %q, "database.port": "%d", "database.dbname": %q, "database.user": %q, "database.password": %q
			}}`, name, config.Host, config.Port, database, config.User, config.Password)))
		require.NoError(t, err)
		defer response.Body.Close()
		require.Equal(t, http.StatusCreated, response.StatusCode)
	})

	var left int
	require.NoError(t, pool.QueryRow(t.Context(), `select
		(select count(*) from pg_roles where rolname = 'r_' || $1) +
		(select count(*) from pg_replication_slots where slot_name = $1) +
		(select count(*) from pg_database where datname = $2)`, name, database).Scan(&left))
	assert.Zero(t, left)
	connectors, err := call(t.Context(), http.MethodGet, worker+"/connectors")
	require.NoError(t, err)
	assert.NotContains(t, string(connectors), name)
	Eventually(t, "the topic is gone", func() bool {
		client := Kafka(t) // a new one has no cached metadata
		topics, err := kadm.NewClient(client).ListTopics(t.Context())
		return err == nil && !topics.Has("topic."+name)
	})
}
