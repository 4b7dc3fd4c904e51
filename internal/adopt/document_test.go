package adopt

import (
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/outbox/outbox/internal/connectors"
	"github.com/outbox/outbox/internal/spec"
)

func variables(name string) (string, bool) {
	value, set := map[string]string{
		DatabaseURL: "postgres://db/shop", KafkaBrokers: "k:9092", ConnectURL: "http://localhost:8083", "OUTBOX_KAFKA_TLS": "true", "HOME": "expanded",
	}[name]
	return value, set
}

func routedBy(settings connectors.Config) connectors.Config {
	config := connectors.Config{"name": "My Connector", "topic.prefix": "p", "transforms": "r", "transforms.r.type": connectors.RouterClass}
	maps.Copy(config, settings)
	return config
}

func TestAConfigSurvivesTheFileAsWritten(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"${HOME}", "${env:A}", "${routedByValue}", "${", "$", "}", "null", "007", "~", " ", "\n", "\t", "#", ": ", `"`, "'", `\`, "*", "<<", "é", "\x1b"})
	text := rapid.Custom(func(t *rapid.T) string { return strings.Join(rapid.SliceOfN(pieces, 0, 6).Draw(t, "pieces"), "") })
	rapid.Check(t, func(t *rapid.T) {
		config := routedBy(connectors.Config{"key" + text.Draw(t, "key"): text.Draw(t, "value"), "query": "\tselect\n\t1\n"})
		router, _ := config.Router()
		router.Columns.EventType = spec.NoColumn
		d := description{config: config, table: table{Schema: "${HOME}", Name: "null", columns: router.Columns}}
		file, err := d.file("f", variables)
		require.NoError(t, err)
		parsed, err := spec.ParseAll(variables, file)
		require.NoError(t, err, "%s", file.Text)

		s := parsed[0]
		require.Equal(t, config, connectors.Desired(s))
		require.Equal(t, []string{"my-connector", "${HOME}", "null"}, []string{s.Name, s.Database.Schema, s.Database.Table.Name})
		require.NotNil(t, s.Kafka.TLS)
		require.EqualValues(t, producersLimit, s.MaxEventSize)
	})
}

func TestRoutesComeFromRowsAndWrittenTopics(t *testing.T) {
	for name, c := range map[string]struct {
		settings        connectors.Config
		values, written []string
		want            map[string]string
		notes           int
	}{
		"default": {
			values: []string{"order", "no topic"}, written: []string{"outbox.event.order", "outbox.event.gone", "__debezium-heartbeat.p", "p.message", "stray"},
			want: map[string]string{"order": "outbox.event.order", "gone": "outbox.event.gone"}, notes: 2,
		},
		"one topic": {
			settings: connectors.Config{"transforms.r.route.topic.replacement": "events"},
			values:   []string{"order", "payment"}, want: map[string]string{"events": "events"},
		},
		"renamed later": {
			settings: connectors.Config{
				"transforms": "r, s", "transforms.s.type": "org.apache.kafka.connect.transforms.RegexRouter",
				"transforms.s.regex": `outbox\.event\.(.*)`, "transforms.s.replacement": "$1_events",
			},
			values: []string{"order"}, written: []string{"gone_events"}, want: map[string]string{"order": "order_events", "gone": "gone_events"},
		},
		"chosen by code": {
			settings: connectors.Config{"transforms": "r,s", "transforms.s.type": "io.debezium.transforms.ContentBasedRouter"},
			values:   []string{"order"}, want: map[string]string{}, notes: 1,
		},
	} {
		d := description{config: routedBy(c.settings)}
		router, _ := d.config.Router()
		d.chooseRoutes(router, c.values, c.written)
		topics := map[string]string{}
		for value, r := range d.routes {
			topics[value] = r.Topic
		}
		assert.Equal(t, c.want, topics, name)
		assert.Len(t, d.notes, c.notes, name)
	}
}
