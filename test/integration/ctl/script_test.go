package ctl_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rogpeppe/go-internal/testscript"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outbox/outbox/internal/devstack"
	"github.com/outbox/outbox/internal/stacktest"
)

// Each script has a database and a file of its own, and these variables:
// $NAME of the pipeline, $DB and $DBNAME, $HOST and $PORT of PostgreSQL, $BROKERS, $CONNECT, $FILE,
// $PASSWORD of $DB, and $GONE, an address at which nothing listens.
func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			t := env.T().(testing.TB)
			p := stacktest.NewPipeline(t)
			address, err := url.Parse(p.DatabaseURL)
			if err != nil {
				return err
			}
			password, _ := address.User.Password()
			unused, err := devstack.ReservePort(0)
			if err != nil {
				return err
			}
			env.Defer(unused.Release)
			for name, value := range map[string]string{
				"GONE": unused.Addr(),
				"NAME": p.Name, "FILE": p.File, "BROKERS": strings.Join(stacktest.Brokers(t), ","), "CONNECT": stacktest.ConnectURL(t),
				"DB": p.DatabaseURL, "DBNAME": address.Path[1:], "HOST": address.Hostname(), "PORT": address.Port(), "PASSWORD": password,
			} {
				env.Setenv(name, value)
			}
			env.Values[world{}] = world{t: t, Pipeline: p, kafka: stacktest.Kafka(t)}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"ctl": command(world.ctl), "edit": command(world.edit), "sql": command(world.sql), "until": command(world.until),
			"insert": command(world.insert), "arrives": command(world.arrives), "topic": command(world.topic),
			"rest": command(world.rest), "matches": command(world.matches),
		},
	})
}

// world is what a script's commands work on.
type world struct {
	*stacktest.Pipeline
	t     testing.TB
	kafka *kgo.Client
	ts    *testscript.TestScript
}

// command prints the error of a command that is expected to fail on its standard error.
func command(do func(world, []string) error) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		w := ts.Value(world{}).(world)
		w.ts = ts
		switch err := do(w, args); {
		case !negated:
			ts.Check(err)
		case err == nil:
			ts.Fatalf("unexpected success")
		default:
			fmt.Fprintln(ts.Stderr(), err)
		}
	}
}

// ctl [=STATUS] ARGS runs outbox-ctl on $FILE, or on what -f names. No run may print the database's password.
func (w world) ctl(args []string) (err error) {
	want, got := 0, 0
	if status, given := strings.CutPrefix(args[0], "="); given {
		if want, err = strconv.Atoi(status); err != nil {
			return err
		}
		args = args[1:]
	}
	if !slices.Contains(args, "-f") {
		args = append(args, "-f", w.File)
	}
	if exit, failed := errors.AsType[*exec.ExitError](w.ts.Exec(stacktest.Binary(w.t, "cmd/outbox-ctl"), args...)); failed {
		got = exit.ExitCode()
	}
	switch {
	case got != want:
		return fmt.Errorf("exit status %d, not %d", got, want)
	case strings.Contains(w.ts.ReadFile("stdout")+w.ts.ReadFile("stderr"), w.ts.Getenv("PASSWORD")):
		return errors.New("the password was printed")
	}
	return nil
}

// text joins the arguments and fills in the variables, which quotes would keep testscript from doing.
func (w world) text(args []string) string {
	var pairs []string
	for _, name := range []string{"NAME", "DBNAME", "DB", "HOST", "PORT", "BROKERS", "CONNECT", "WORK", "GONE"} {
		pairs = append(pairs, "$"+name, w.ts.Getenv(name))
	}
	return strings.NewReplacer(pairs...).Replace(strings.Join(args, " "))
}

// body is text, or the contents of the file that follows -file.
func (w world) body(args []string) string {
	if len(args) > 0 && args[0] == "-file" {
		return w.ts.ReadFile(args[1])
	}
	return w.text(args)
}

// edit YAML merges into $FILE.
func (w world) edit(args []string) error {
	w.Edit(w.text(args))
	return nil
}

// matches TEXT looks for plain text, with variables, in the last standard output.
func (w world) matches(args []string) error {
	if !strings.Contains(w.ts.ReadFile("stdout"), w.text(args)) {
		return fmt.Errorf("stdout does not contain %q", w.text(args))
	}
	return nil
}

// sql [-as ROLE] (STATEMENTS | -file FILE) prints rows as psql -At does. A role's password is "pw".
func (w world) sql(args []string) error {
	rows, err := w.query(args)
	fmt.Fprint(w.ts.Stdout(), rows)
	return err
}

func (w world) query(args []string) (string, error) {
	config, err := pgconn.ParseConfig(w.DatabaseURL)
	if err != nil {
		return "", err
	}
	if args[0] == "-as" {
		config.User, config.Password, args = args[1], "pw", args[2:]
	}
	conn, err := pgconn.ConnectConfig(w.t.Context(), config)
	if err != nil {
		return "", err
	}
	defer conn.Close(w.t.Context())
	results, err := conn.Exec(w.t.Context(), w.body(args)).ReadAll()
	var out strings.Builder
	for _, result := range results {
		for _, row := range result.Rows {
			cells := make([]string, len(row))
			for i, cell := range row {
				cells[i] = string(cell)
			}
			fmt.Fprintln(&out, strings.Join(cells, "|"))
		}
	}
	return out.String(), err
}

// until QUERY waits for the query to return true.
func (w world) until(args []string) (err error) {
	stacktest.Eventually(w.t, w.text(args), func() bool {
		var rows string
		rows, err = w.query(args)
		return err != nil || rows == "t\n"
	})
	return err
}

// insert KEY PAYLOAD... adds events on the route "order". A payload of the form 100B is random text of that length.
func (w world) insert(args []string) error {
	for _, payload := range args[1:] {
		if size, err := strconv.Atoi(strings.TrimSuffix(payload, "B")); err == nil && strings.HasSuffix(payload, "B") {
			var random strings.Builder
			for random.Len() < size {
				random.WriteString(rand.Text())
			}
			payload = strconv.Quote(random.String()[:size-2])
		}
		_, err := w.DB.Exec(w.t.Context(), `insert into outbox.events (aggregate_type, aggregate_id, event_type, payload)
			values ('order', $1, 'OrderCreated', $2)`, args[0], payload)
		if err != nil {
			return err
		}
	}
	return nil
}

// arrives TOPIC KEY PAYLOAD... waits for that many distinct events of the key, which must be these, in this order.
func (w world) arrives(args []string) error {
	clients, want := open(w.t, w.Pipeline), args[2:]
	var got []string
	stacktest.Eventually(w.t, "events on "+args[0], func() bool {
		got = firstArrivals(w.t, clients, args[0])[args[1]]
		return len(got) >= len(want)
	})
	for i, payload := range got {
		if len(payload) > 100 {
			got[i] = strconv.Itoa(len(payload)) + "B"
		}
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("got %q", got)
	}
	return nil
}

// topic (show | delete | create PARTITIONS | set KEY VALUE | read-by GROUP) TOPIC does that behind outbox-ctl's back.
func (w world) topic(args []string) error {
	// Metadata with the authorised operations is never taken from the cache.
	ctx, admin, name := kadm.WithAuthorizedOps(w.t.Context()), kadm.NewClient(w.kafka), args[len(args)-1]
	var err error
	switch args[0] {
	case "delete":
		stacktest.DeleteTopic(w.t, admin, name)
	case "create":
		partitions, _ := strconv.Atoi(args[1])
		stacktest.CreateTopic(w.t, admin, name, int32(partitions), nil)
	case "set":
		_, err = admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: args[1], Value: &args[2]}}, name)
		stacktest.Eventually(w.t, "the setting", func() bool { return w.settings(admin, name)[args[1]] == args[2] })
	case "read-by":
		ends, listErr := admin.ListEndOffsets(ctx, name)
		err = errors.Join(listErr, admin.CommitAllOffsets(ctx, args[1], ends.Offsets()))
	default:
		all, err := admin.ListTopics(ctx, name)
		found := all[name]
		if err := errors.Join(err, found.Err); err != nil {
			return err
		}
		fmt.Fprintf(w.ts.Stdout(), "partitions=%d\n", len(found.Partitions))
		settings := w.settings(admin, name)
		for _, key := range slices.Sorted(maps.Keys(settings)) {
			fmt.Fprintf(w.ts.Stdout(), "%s=%s\n", key, settings[key])
		}
	}
	return err
}

func (w world) settings(admin *kadm.Client, topic string) map[string]string {
	described, err := admin.DescribeTopicConfigs(w.t.Context(), topic)
	w.ts.Check(err)
	settings := map[string]string{}
	for _, setting := range described[0].Configs {
		if setting.Source.String() == "DYNAMIC_TOPIC_CONFIG" {
			settings[setting.Key] = setting.MaybeValue()
		}
	}
	return settings
}

// rebalancing matches the answers of a worker that another test's connector has sent into a rebalance.
var rebalancing = regexp.MustCompile(`(?i)rebalance|stale configuration|conflicting operation`)

// rest [-until TEXT] METHOD PATH [BODY] calls Connect under /connectors/, and prints the answer.
func (w world) rest(args []string) (err error) {
	var awaited, answer string
	if args[0] == "-until" {
		awaited, args = args[1], args[2:]
	}
	body := w.body(args[2:])
	stacktest.Eventually(w.t, awaited+" from Connect", func() bool {
		answer, err = w.call(args[0], args[1], body)
		return (err == nil || !rebalancing.MatchString(answer)) && strings.Contains(answer, awaited)
	})
	fmt.Fprintln(w.ts.Stdout(), answer)
	return err
}

func (w world) call(method, path, body string) (string, error) {
	request, err := http.NewRequestWithContext(w.t.Context(), method, w.ts.Getenv("CONNECT")+"/connectors/"+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		err = errors.New(response.Status)
	}
	return string(answer), err
}
