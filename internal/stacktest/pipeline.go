package stacktest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

// A Pipeline is an outbox.yaml for one test. It is driven through the binary, so that any package's tests can use it.
type Pipeline struct {
	// Name is the pipeline's, and comes from Name: whatever contains it is removed when the test ends.
	Name string
	File string
	// Topic is that of the route "order".
	Topic       string
	DatabaseURL string
	DB          *pgxpool.Pool

	t        testing.TB
	document mapping
}

type mapping = map[string]any

// Apply returns a new pipeline that outbox-ctl has applied.
func Apply(t testing.TB, edits ...string) *Pipeline {
	t.Helper()
	p := NewPipeline(t, edits...)
	p.Must("apply", "--yes")
	return p
}

// NewPipeline writes a file with the route "order", on 3 partitions, and makes the edits as Edit does.
// It uses a new database and the shared Kafka and Connect, unless the edits name others.
func NewPipeline(t testing.TB, edits ...string) *Pipeline {
	t.Helper()
	p := &Pipeline{Name: Name(t), File: filepath.Join(t.TempDir(), "outbox.yaml"), t: t, document: mapping{}}
	p.Topic = p.Name + ".order"
	p.merge("{name: $NAME, database: {}, kafka: {}, routes: {order: {topic: $NAME.order, partitions: 3}}}")
	if strings.Contains(strings.Join(edits, ""), "$DATABASE") {
		p.DatabaseURL = Database(t)
	}
	p.merge(edits...)

	if kafka := p.document["kafka"].(mapping); kafka["brokers"] == nil {
		kafka["brokers"] = Brokers(t)
	}
	if database, has := p.document["database"].(mapping); has {
		if database["url"] == nil && p.DatabaseURL == "" {
			p.DatabaseURL = Database(t)
		}
		if url, given := database["url"].(string); given {
			p.DatabaseURL = url
		}
		database["url"] = p.DatabaseURL
	}
	if p.DatabaseURL != "" {
		p.DB = Pool(t, p.DatabaseURL)
	}
	p.Edit()
	return p
}

// Edit merges YAML into the file: mappings key by key, while null removes a key. $NAME stands for the pipeline's name,
// and $DATABASE for its database's URL.
func (p *Pipeline) Edit(edits ...string) {
	p.t.Helper()
	p.merge(edits...)
	connect, _ := p.document["connect"].(mapping)
	if p.document["database"] != nil && p.document["relay"] != "polling" && connect["url"] == nil && connect["external"] == nil {
		p.merge("connect: {url: '" + ConnectURL(p.t) + "'}")
	}
	text, err := yaml.Marshal(p.document)
	require.NoError(p.t, err)
	require.NoError(p.t, os.WriteFile(p.File, text, 0o600))
}

func (p *Pipeline) merge(edits ...string) {
	p.t.Helper()
	for _, edit := range edits {
		var changes mapping
		require.NoError(p.t, yaml.Unmarshal([]byte(strings.NewReplacer("$NAME", p.Name, "$DATABASE", p.DatabaseURL).Replace(edit)), &changes))
		mergeInto(p.document, changes)
	}
}

func mergeInto(document, changes mapping) {
	for key, value := range changes {
		inner, isMapping := value.(mapping)
		switch existing, wasMapping := document[key].(mapping); {
		case value == nil:
			delete(document, key)
		case isMapping && wasMapping:
			mergeInto(existing, inner)
		default:
			document[key] = value
		}
	}
}

// Ctl runs outbox-ctl on the file.
func (p *Pipeline) Ctl(args ...string) Result {
	p.t.Helper()
	return Ctl(p.t, append([]string{"-f", p.File}, args...)...)
}

// Must is Ctl for a command that has to succeed.
func (p *Pipeline) Must(args ...string) Result {
	p.t.Helper()
	result := p.Ctl(args...)
	require.Zero(p.t, result.Status, "outbox-ctl %s: %s", strings.Join(args, " "), result)
	return result
}

// Insert commits an OrderCreated event on the route "order" of outbox.events, and returns its id.
func (p *Pipeline) Insert(aggregateID, payload string) (id string) {
	p.t.Helper()
	require.NoError(p.t, p.DB.QueryRow(p.t.Context(), `insert into outbox.events (aggregate_type, aggregate_id, event_type, payload)
		values ('order', $1, 'OrderCreated', $2) returning id::text`, aggregateID, payload).Scan(&id))
	return id
}
