package spec

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

const orders = `name: order-service
database:
  url: ${DB}
kafka:
  brokers: ${BROKERS}
connect:
  url: http://localhost:8083
routes:
  order: {topic: order-events, partitions: 6, retention: 7d}
  payment:
consumers:
  inventory:
    topics: [order-events]
`

// base is the least that a pipeline needs, on four lines.
const base = `name: orders
database: {url: "${DB}"}
kafka: {brokers: k:9092}
connect: {url: "http://localhost:8083"}
`

func variables(pairs ...string) Variables {
	values := map[string]string{"DB": "postgres://app:hunter2@db:5433/shop?sslmode=require", "BROKERS": "a:9092, b:9092"}
	for i := 0; i < len(pairs); i += 2 {
		values[pairs[i]] = pairs[i+1]
	}
	return func(name string) (string, bool) { value, set := values[name]; return value, set }
}

func parse(t require.TestingT, text string, pairs ...string) *Pipeline {
	pipelines, err := ParseAll(variables(pairs...), File{Name: "f", Text: []byte(text)})
	require.NoError(t, err)
	require.Len(t, pipelines, 1)
	pipelines[0].source = nil
	return pipelines[0]
}

func write(t *testing.T, folder, name, text string) string {
	t.Helper()
	path := filepath.Join(folder, name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestDefaults(t *testing.T) {
	assert.Equal(t, &Pipeline{
		Name:     "order-service",
		Database: &Database{URL: "postgres://app:hunter2@db:5433/shop?sslmode=require", Schema: "outbox", Payload: JSON, Retention: 3 * day},
		Kafka:    Kafka{Brokers: List{"a:9092", "b:9092"}},
		Relay:    Debezium,
		Connect: Connect{URL: "http://localhost:8083", Database: ConnectDatabase{
			Host: "db", Port: 5433, Name: "shop", User: "app", Password: "hunter2", SSLMode: "require",
		}},
		MaxEventSize: 1_000_000,
		Routes: map[string]Route{
			"order":   {Topic: "order-events", Partitions: 6, Retention: 7 * day},
			"payment": {Topic: "outbox.event.payment", Partitions: 12, Retention: 7 * day},
			PingRoute: {Topic: "outbox.ping.order-service", Partitions: 1, Retention: 7 * day},
		},
		Consumers: map[string]Consumer{"inventory": {Topics: []string{"order-events"}, Retention: 14 * day}},
	}, parse(t, orders))
}

func TestNamesFollowTheConnectorsConfig(t *testing.T) {
	names := func(p *Pipeline) []string {
		return []string{p.Connector(), p.Slot(), p.Publication(), p.TopicPrefix(), p.HeartbeatTopic()}
	}
	with := func(connect string) *Pipeline {
		return parse(t, "name: a-b\ndatabase: {url: ${DB}, table: {name: t}}\nkafka: {brokers: k}\nconnect: {external: true, "+connect+"}")
	}
	assert.Equal(t, []string{"a-b", "a_b", "a_b", "a-b", "__debezium-heartbeat.a-b"}, names(with("")))
	assert.Equal(t, []string{"Old One", "s", "p", "x", "beat.x"},
		names(with("config: {name: Old One, slot.name: s, publication.name: p, topic.prefix: x, topic.heartbeat.prefix: beat}")))
	assert.Equal(t, []string{"a-b", "debezium", "dbz_publication", "x", ""}, names(with("as_written: true, config: {topic.prefix: x}")))
}

func TestMappedTable(t *testing.T) {
	p := parse(t, strings.Replace(base, `"${DB}"`, `"${DB}", table: {name: Outbox, columns: {event_type: none, seq: n}}`, 1))
	assert.Equal(t, "public", p.Database.Schema)
	assert.Equal(t, Table{"Outbox", Columns{
		ID: "id", AggregateType: "aggregatetype", AggregateID: "aggregateid", Payload: "payload", Seq: "n",
	}}, p.Database.Outbox())
	assert.Empty(t, p.Routes, "a canary cannot be written to somebody else's table")
}

func TestConnectorsLoginComesFromTheURL(t *testing.T) {
	for _, mode := range SSLMode("").choices() {
		assert.EqualValues(t, mode, parse(t, base, "DB", "postgres://u@db/d?sslmode="+mode).Connect.Database.SSLMode)
	}
	assert.Equal(t, ConnectDatabase{Host: "db", Port: 5432, Name: "a b", User: "u", Password: "p'q", SSLMode: "prefer"},
		parse(t, base, "DB", `host=db dbname='a b' user=u password='p\'q'`).Connect.Database)

	password := func(connect string) Secret {
		return parse(t, strings.Replace(base, `url: "http://localhost:8083"`, connect, 1)).Connect.Database.Password
	}
	assert.Empty(t, password(`url: "http://c", database: {user: cdc}`), "the owner's password is not another role's")
	assert.Empty(t, password(`url: "http://c", config: {database.user: cdc}`))
	assert.EqualValues(t, externalPassword, password("external: true"))
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(orders)
	require.NoError(t, err)
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(orders) }
	want := parse(t, orders)
	for name, text := range map[string]string{
		"byte order mark":  "\ufeff" + orders,
		"UTF-16":           utf16,
		"CRLF":             replace("\n", "\r\n"),
		"CR":               replace("\n", "\r"),
		"no last newline":  strings.TrimSpace(orders),
		"document markers": "---\n" + orders + "...\n---\n# nothing more\n",
		"quoted number":    replace("6", `"6"`),
		"hours":            replace("7d", "168h"),
		"weeks":            replace("7d", "1w"),
		"list of brokers":  replace("${BROKERS}", "[a:9092, b:9092]"),
		"one topic":        replace("[order-events]", "order-events"),
		"braces":           replace("\n  url: ${DB}", " {url: ${DB}}"),
		"empty route":      replace("payment:", "payment: {}"),
		"defaults written": orders + "relay: Debezium\nmax_event_size: 1 MB\n",
		"fallback":         replace("partitions: 6", "partitions: ${UNSET:-6}"),
		"anchors": "x-wide: &wide {partitions: 6, retention: 1d}\nx-topic: &topic order-events\n" +
			replace("topic: order-events, partitions: 6", "<<: *wide, topic: *topic", "[order-events]", "[*topic]"),
	} {
		t.Run(name, func(t *testing.T) {
			file, err := read(write(t, t.TempDir(), "outbox.yaml", text))
			require.NoError(t, err)
			assert.Equal(t, want, parse(t, string(file.Text)))
		})
	}
}

func TestValuesKeepTheirText(t *testing.T) {
	p := parse(t, base+"routes:\n  007: {config: {a: 1.0, b: no, c: 0x10, d: 2027-01-02, e: ''}}")
	assert.Equal(t, map[string]string{"a": "1.0", "b": "no", "c": "0x10", "d": "2027-01-02", "e": ""}, p.Routes["007"].Config)
}

const withSetting = "name: a\ndatabase: {url: ${DB}}\nkafka: {brokers: k}\nconnect:\n  external: true\n  config:\n    x: "

func TestExpansion(t *testing.T) {
	for written, want := range map[string]string{
		"a${V}b${V}":          "a${W}b${W}",
		"${FROM_FILE}":        "secret",
		"${EMPTY:-else}":      "else",
		"a${UNSET:-}":         "a",
		"$${V}":               "${V}",
		"pa$$word$V":          "pa$$word$V",
		"${env:V}":            "${env:V}",
		"${file:/a/b:key}":    "${file:/a/b:key}",
		"t.${routedByValue}":  "t.${routedByValue}",
		"t.${group}":          "t.${group}",
		"${file:${DIR}/b:pw}": "${file:/run/b:pw}",
		"a # ${UNSET}":        "a",
	} {
		p := parse(t, withSetting+written, "V", "${W}", "W", "no", "EMPTY", "", "FROM_FILE", "secret\r\n", "DIR", "/run")
		assert.Equal(t, want, p.Connect.Config["x"], written)
	}
}

func TestAVariableCannotChangeTheStructure(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"\nrelay: polling", "}", "{", ": ", " #", `"`, "'", "*a", "&a", ",", "\n---\n", "${DB}", "null", `\`, "é"})
	rapid.Check(t, func(t *rapid.T) {
		value := strings.Join(rapid.SliceOf(pieces).Draw(t, "value"), "") + "."
		want := parse(t, withSetting+"x")
		want.Connect.Config["x"] = value
		require.Equal(t, want, parse(t, withSetting+rapid.SampledFrom([]string{"${V}", `"${V}"`, "'${V}'"}).Draw(t, "form"), "V", value))
	})
}

func TestLiteralUndoesExpansion(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"$", "{", "}", "${", "V", "v", ":-", "env:", "${V}"})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(pieces).Draw(t, "text"), "")
		back, err := expand(Literal(text), variables("V", "expanded"), true)
		require.NoError(t, err)
		require.Equal(t, text, back)
	})
}

func TestFolders(t *testing.T) {
	folder := t.TempDir()
	team := func(name string) string {
		return "name: " + name + "\nkafka: {brokers: k, tls: {ca_file: ca.pem}}\nconsumers: {" + name + ": {topics: t}}\n"
	}
	first := write(t, folder, "a.yaml", team("a")+"---\n"+team("b"))
	write(t, folder, "c.YML", team("c"))
	write(t, folder, ".#a.yaml", "an editor's lock")
	write(t, folder, "outbox.schema.json", "{}")

	pipelines, err := Load(folder, first)
	require.NoError(t, err)
	var names []string
	for _, p := range pipelines {
		names = append(names, p.Name)
		assert.Equal(t, filepath.Join(folder, "ca.pem"), p.Kafka.TLS.CAFile)
	}
	assert.Equal(t, []string{"a", "b", "c"}, names)

	for path, want := range map[string]string{
		t.TempDir():                                                     "holds no .yaml or .yml file",
		filepath.Join(folder, "gone.yaml"):                              "does not exist",
		write(t, folder, "latin1", "name: caf\xe9"):                     "save it as UTF-8",
		write(t, folder, "large", "#"+strings.Repeat("x", maxFileSize)): "larger than the limit of 1.0 MiB",
	} {
		_, err := Load(path)
		require.ErrorIs(t, err, ErrInvalid)
		assert.ErrorContains(t, err, want)
	}
}

func TestAFileAtTheLimitIsRead(t *testing.T) {
	var text strings.Builder
	text.WriteString(base + "routes:\n")
	n := 0
	for ; text.Len() < maxFileSize-100; n++ {
		fmt.Fprintf(&text, "  type%05d: {topic: events-%05[1]d, partitions: 6, retention: 7d}\n", n)
	}
	assert.Len(t, parse(t, text.String()).Routes, n+1)
	assert.Greater(t, n, 15_000)
}

func TestSecretsPrintMasked(t *testing.T) {
	p := parse(t, orders)
	encoded, err := json.Marshal(p)
	require.NoError(t, err)
	assert.NotContains(t, string(encoded)+fmt.Sprintf("%v %+[1]v %#[1]v %q", *p.Database, p.Connect.Database.Password), "hunter2")
}

func TestDurationsSurviveBeingWritten(t *testing.T) {
	assert.Equal(t, "7d 10d12h 1m30s forever", fmt.Sprint(7*day, 10*day+day/2, FromMillis(90_000), FromMillis(-1)))
	assert.EqualValues(t, -1, Forever.Millis())
	rapid.Check(t, func(t *rapid.T) {
		ms := rapid.Int64Range(1, 3e12).Draw(t, "ms")
		var back Duration
		require.NoError(t, back.UnmarshalText([]byte(FromMillis(ms).String())))
		require.Equal(t, ms, back.Millis())
	})
}

func TestTablesLoadWithoutTheServersVariables(t *testing.T) {
	const text = `name: orders
database: {url: "${UNSET_DB}", writers: [app]}
kafka: {brokers: "${UNSET_BROKERS}"}
connect: {url: "${UNSET_CONNECT}"}
consumers: {inventory: {topics: [order-events], database: "${UNSET_DB}"}}
routes: {order: {topic: %s}}
`
	folder := t.TempDir()
	pipelines, err := LoadTables(write(t, folder, "sound.yaml", fmt.Sprintf(text, "order-events")))
	require.NoError(t, err)
	assert.Equal(t, "order-events", pipelines[0].Routes["order"].Topic)
	assert.ElementsMatch(t, []string{"app"}, pipelines[0].Database.Writers)

	_, err = LoadTables(write(t, folder, "faulty.yaml", fmt.Sprintf(text, "${UNSET_TOPIC}")))
	require.ErrorContains(t, err, "routes.order.topic needs the variable UNSET_TOPIC")
	assert.NotContains(t, err.Error(), "UNSET_DB")
}
