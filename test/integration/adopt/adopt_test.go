package adopt_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/outbox/outbox/internal/adopt"
	"github.com/outbox/outbox/internal/connectors"
	"github.com/outbox/outbox/internal/stacktest"
)

func TestImportChangesNothingAndKeepsThePosition(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), newShop(t)
	name := s.name + " Outbox.Connector"
	admin := kadm.NewClient(stacktest.Kafka(t))
	stacktest.CreateTopic(t, admin, s.name+".Order", 2, map[string]*string{"retention.ms": new("-1")})
	stacktest.CreateTopic(t, admin, s.name+".Payment", 1, map[string]*string{"retention.ms": new("90061001")})

	// Debezium makes the slot and a publication of all tables. Only the table shows Payment, and only Connect shows Order.
	s.exec(`insert into outbox values (default, 'Payment', '1', 'Paid', '{"n": 0}')`)
	require.NoError(t, s.worker.Create(ctx, name, s.config()))
	require.NoError(t, s.worker.Resume(ctx, name))
	s.values("Payment", 1)
	s.emit(1)
	s.values("Order", 1)
	stacktest.Eventually(t, "Connect to track the topic", func() bool {
		topics, err := s.worker.Topics(ctx, name)
		return err == nil && slices.Contains(topics, s.name+".Order")
	})
	before, err := s.worker.Config(ctx, name)
	require.NoError(t, err)

	result := s.ctl(0, "import", name)
	assert.Contains(t, result.Stdout, "  Order:\n    topic: "+s.name+".Order\n    partitions: 2\n    retention: forever\n")
	assert.Contains(t, result.Stdout, "retention: 1d1h1m1s1ms\n")
	assert.Contains(t, result.Stderr, "danger: transforms.route.table.expand.json.payload=true drops nulls")
	assert.Contains(t, result.Stderr, "set OUTBOX_DATABASE_PASSWORD to the connector's database.password")
	var imported adopt.Imported
	require.NoError(t, json.Unmarshal([]byte(s.ctl(0, "import", name, "-o", "json").Stdout), &imported))
	assert.Equal(t, result.Stdout, imported.File)

	s.write("outbox.yaml", result.Stdout)
	s.ctl(2, "plan")
	s.env = append(s.env, imported.Variables["database.password"]+"="+s.password())
	assert.Contains(t, s.ctl(0, "plan").Stdout, "No changes.")
	s.ctl(0, "apply", "--yes")
	after, err := s.worker.Config(ctx, name)
	require.NoError(t, err)
	assert.Equal(t, before, after)

	// A change to the file restarts the task. An event from before it, which only the slot holds, must follow the first one.
	s.ctl(0, "pause")
	s.emit(2)
	s.write("outbox.yaml", strings.Replace(result.Stdout, "  config:\n", "  config:\n    poll.interval.ms: 50\n", 1))
	s.ctl(0, "apply", "--yes")
	s.emit(3)
	assert.Equal(t, []string{`{"n":1}`, `{"n":2}`, `{"n":3}`}, s.values("Order", 3))
	ends, err := admin.ListEndOffsets(ctx, s.name+".Payment")
	require.NoError(t, err)
	assert.EqualValues(t, 1, ends[s.name+".Payment"][0].Offset, "a connector that lost its position would send the table again")

	assert.Contains(t, s.ctl(1, "import", s.name).Stderr, "not found")
}

func TestAConnectorsJSONIsAppliedAsWritten(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	config := s.config()
	s.writeJSON("connector.json", map[string]any{"name": s.name, "config": config})
	apply := []string{"apply", "--yes", "-f", "connector.json", "--aggregate-type", "Order"}

	refused := s.ctl(3, "plan", "-f", "connector.json").Stdout
	assert.Contains(t, refused, "connector.json: heartbeat.interval.ms is 0 by default")
	assert.Contains(t, refused, "--accept transforms.route.table.expand.json.payload")
	s.ctl(1, apply...)
	_, err := s.worker.Config(t.Context(), s.name)
	require.ErrorIs(t, err, connectors.ErrNotFound)

	maps.Copy(config, connectors.Config{
		"name": s.name, "snapshot.mode": "no_data", "event.converting.failure.handling.mode": "fail", "message.prefix.exclude.list": ".*",
		"heartbeat.interval.ms": "1000", "heartbeat.action.query": "select pg_logical_emit_message(true, 'beat', '')",
	})
	s.writeJSON("connector.json", map[string]any{"name": s.name, "config": config})
	accept := []string{"--accept", "transforms.route.table.expand.json.payload"}
	s.ctl(0, append(apply, accept...)...)
	s.emit(1)
	assert.Equal(t, []string{`{"n":1}`}, s.values("Order", 1))
	stored, err := s.worker.Config(t.Context(), s.name)
	require.NoError(t, err)
	assert.Equal(t, config, stored)

	// The flat form is the same connector, and flags stand in for the variables.
	s.writeJSON("flat.json", config)
	plan := append([]string{"plan", "-f", "flat.json"}, accept...)
	variables := s.env
	s.env = []string{}
	assert.Contains(t, s.ctl(2, plan...).Stderr, "--database-url or set OUTBOX_DATABASE_URL")
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		plan = append(plan, "--"+adopt.Flag(name), value)
	}
	assert.Contains(t, s.ctl(0, plan...).Stdout, "No changes.")
}

func TestJSONThatDoesNotFitTheDatabase(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.exec(`create table beats (at timestamptz); create table outbox2 (like outbox)`)
	for include, want := range map[string]string{
		"public.elsewhere":           "has no table that the connector captures",
		"public.outbox.*":            `several outbox tables ("public"."outbox", "public"."outbox2")`,
		"public.outbox,public.beats": `create publication "dbz_publication" for table "public"."outbox", "public"."beats"`,
	} {
		config := s.config()
		config["name"], config["table.include.list"] = s.name, include
		s.writeJSON("connector.json", config)
		status := 1
		if strings.Contains(want, "several") {
			status = 2
		}
		assert.Contains(t, s.ctl(status, "plan", "-f", "connector.json").Stderr, want)
	}
}

func TestAMappedTableIsNeitherAlteredNorBackfilled(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.exec(`insert into outbox values (default, 'Order', '42', 'Old', '{"n": 0}')`)
	definition := func() (text string) {
		require.NoError(t, s.db.QueryRow(t.Context(), `select (select array_agg(relname order by 1)::text from pg_class where oid >= 16384) ||
			(select (relnatts, relacl, relreplident, relhastriggers)::text from pg_class where oid = 'outbox'::regclass)`).Scan(&text))
		return text
	}
	before := definition()
	s.write("outbox.yaml", "name: "+s.name+`
database: {url: ${OUTBOX_DATABASE_URL}, table: {name: outbox}}
kafka: {brokers: ${OUTBOX_KAFKA_BROKERS}}
connect: {url: ${OUTBOX_CONNECT_URL}}
routes: {Order: {partitions: 1, topic: `+s.name+".Order}}")
	s.ctl(0, "apply", "--yes")
	assert.Contains(t, s.ctl(0, "plan").Stdout, "No changes.")
	s.emit(1)
	assert.Equal(t, []string{`{"n": 1}`}, s.values("Order", 1))
	assert.Equal(t, before, definition())
}
