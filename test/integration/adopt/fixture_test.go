// Package adopt_test takes over outboxes that were set up without outbox-ctl.
package adopt_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/connectors"
	"github.com/outbox/outbox/internal/stacktest"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

// stockTable is the outbox of Debezium's own documentation.
const stockTable = `create table outbox (id uuid primary key default gen_random_uuid(),
	aggregatetype varchar(255) not null, aggregateid varchar(255) not null, type varchar(255) not null, payload jsonb)`

// shop is somebody's database with an outbox, and their shell.
type shop struct {
	t      *testing.T
	name   string
	db     *pgxpool.Pool
	worker *connectors.Client
	folder string
	env    []string
}

func newShop(t *testing.T) *shop {
	url := stacktest.Database(t)
	worker, err := connectors.NewClient(connectors.Endpoint{URL: stacktest.ConnectURL(t)})
	require.NoError(t, err)
	t.Cleanup(worker.Close)
	s := &shop{t: t, name: stacktest.Name(t), db: stacktest.Pool(t, url), worker: worker, folder: t.TempDir(), env: []string{
		"OUTBOX_DATABASE_URL=" + url, "OUTBOX_KAFKA_BROKERS=" + strings.Join(stacktest.Brokers(t), ","), "OUTBOX_CONNECT_URL=" + worker.URL(),
	}}
	s.exec(stockTable)
	return s
}

func (s *shop) password() string { return s.db.Config().ConnConfig.Password }

// config is a connector as people write one: Debezium's defaults, expanded JSON and a literal password.
func (s *shop) config() connectors.Config {
	db := s.db.Config().ConnConfig
	return connectors.Config{
		"connector.class": connectors.ConnectorClass, "plugin.name": "pgoutput",
		"database.hostname": db.Host, "database.port": strconv.Itoa(int(db.Port)), "database.dbname": db.Database,
		"database.user": db.User, "database.password": db.Password,
		"topic.prefix": s.name + "-server", "slot.name": s.name + "_slot", "table.include.list": "public.outbox",
		"value.converter": "org.apache.kafka.connect.json.JsonConverter", "value.converter.schemas.enable": "false",

		"transforms": "route", "transforms.route.type": connectors.RouterClass, "transforms.route.table.expand.json.payload": "true",
		"transforms.route.route.topic.regex": "(?<kind>.*)", "transforms.route.route.topic.replacement": s.name + ".${kind}",
	}
}

func (s *shop) exec(sql string, args ...any) {
	s.t.Helper()
	_, err := s.db.Exec(s.t.Context(), sql, args...)
	require.NoError(s.t, err)
}

// emit inserts an Order row and deletes it at once, as Debezium's examples do, so that only the slot has it.
func (s *shop) emit(n int) {
	s.exec(`insert into outbox values (default, 'Order', '42', 'Happened', jsonb_build_object('n', $1::int))`, n)
	s.exec(`delete from outbox where aggregatetype = 'Order'`)
}

func (s *shop) values(aggregateType string, n int) []string {
	var values []string
	for _, record := range stacktest.Records(s.t, s.name+"."+aggregateType, n) {
		values = append(values, string(record.Value))
	}
	return values
}

func (s *shop) write(name, text string) {
	require.NoError(s.t, os.WriteFile(filepath.Join(s.folder, name), []byte(text), 0o600))
}

func (s *shop) writeJSON(name string, value any) {
	text, err := json.Marshal(value)
	require.NoError(s.t, err)
	s.write(name, string(text))
}

func (s *shop) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), stacktest.Binary(s.t, "cmd/outbox-ctl"), args...)
	cmd.Dir, cmd.Env = s.folder, s.env
	return cmd
}

// ctl runs outbox-ctl, requires its exit status, and requires that it shows no password.
func (s *shop) ctl(status int, args ...string) stacktest.Result {
	s.t.Helper()
	result := stacktest.Run(s.t, s.command(args...))
	require.Equal(s.t, status, result.Status, "%s: %s", args, result)
	require.NotContains(s.t, result.Stdout+result.Stderr, s.password())
	return result
}
