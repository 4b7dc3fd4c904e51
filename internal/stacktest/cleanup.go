package stacktest

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

var given = struct {
	sync.Mutex
	names map[testing.TB][]string
}{names: map[testing.TB][]string{}}

// Name returns a short, unique name of lower-case letters, digits and underscores.
// When the test ends, the connectors, slots, databases, roles, topics and groups on
// the shared servers whose names contain it are removed.
func Name(t testing.TB) string {
	t.Helper()
	name := "t_" + strings.ToLower(rand.Text()[:10])
	given.Lock()
	defer given.Unlock()
	if given.names[t] == nil {
		// One sweep for all of a test's names: a connector must go before its database.
		t.Cleanup(func() { sweep(t) })
	}
	given.names[t] = append(given.names[t], name)
	return name
}

func sweep(t testing.TB) {
	t.Helper()
	given.Lock()
	ours := regexp.MustCompile(strings.Join(given.names[t], "|"))
	delete(given.names, t)
	given.Unlock()

	for _, step := range []struct {
		server *sharedServer
		sweep  func(ctx context.Context, address string, ours *regexp.Regexp) error
	}{{sharedConnect, sweepConnect}, {sharedPostgres, sweepPostgres}, {sharedKafka, sweepKafka}} {
		if !step.server.used.Load() {
			continue
		}
		ctx, cancel := context.WithTimeout(context.Background(), Patience)
		if err := retry(ctx, Patience, func() error { return step.sweep(ctx, step.server.address, ours) }); err != nil {
			t.Errorf("clean up the server in %s: %v", step.server.variable, err)
		}
		cancel()
	}
}

func retry(ctx context.Context, limit time.Duration, do func() error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, do() },
		backoff.WithBackOff(backoff.NewConstantBackOff(200*time.Millisecond)), backoff.WithMaxElapsedTime(limit))
	return err
}

func sweepConnect(ctx context.Context, worker string, ours *regexp.Regexp) error {
	list, err := call(ctx, http.MethodGet, worker+"/connectors")
	if err != nil {
		return err
	}
	var names []string
	if err := json.Unmarshal(list, &names); err != nil {
		return err
	}
	for _, name := range matching(ours, names) {
		connector := worker + "/connectors/" + url.PathEscape(name)
		if _, err := call(ctx, http.MethodPut, connector+"/stop"); err != nil {
			return err
		}
		// Connect refuses this while a stuck task lingers. Offsets under a unique name harm nobody.
		_ = retry(ctx, 5*time.Second, func() error {
			_, err := call(ctx, http.MethodDelete, connector+"/offsets")
			return err
		})
		if _, err := call(ctx, http.MethodDelete, connector); err != nil {
			return err
		}
	}
	return nil
}

func call(ctx context.Context, method, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, http.NoBody)
	if err != nil {
		return nil, err
	}
	request.Close = true // an idle connection would look like a leaked goroutine
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, fmt.Errorf("%s %s: %s", method, url, body)
	}
	return body, err
}

func sweepPostgres(ctx context.Context, server string, ours *regexp.Regexp) error {
	return withConn(ctx, server, func(conn *pgx.Conn) error {
		// Each query returns the statements to run and the database to run them in.
		for _, query := range []string{
			`select format('select pg_terminate_backend(%s, 1000)', active_pid), current_database()
			 from pg_replication_slots where active and (slot_name ~ $1 or database ~ $1)`,
			`select format('select pg_drop_replication_slot(%L)', slot_name), current_database()
			 from pg_replication_slots where slot_name ~ $1 or database ~ $1`,
			`select format('drop database %I with (force)', datname), current_database() from pg_database where datname ~ $1`,
			`select distinct format('drop owned by %I cascade', rolname), coalesce(datname, current_database())
			 from pg_roles r join pg_shdepend on refobjid = r.oid left join pg_database d on d.oid = dbid where rolname ~ $1`,
			`select format('drop role %I', rolname), current_database() from pg_roles where rolname ~ $1`,
		} {
			rows, _ := conn.Query(ctx, query, ours.String()) // CollectRows returns the error
			statements, err := pgx.CollectRows(rows, pgx.RowToStructByPos[struct{ SQL, Database string }])
			if err != nil {
				return err
			}
			for _, statement := range statements {
				execute := func(conn *pgx.Conn) error {
					_, err := conn.Exec(ctx, statement.SQL)
					return err
				}
				if statement.Database == conn.Config().Database {
					err = execute(conn)
				} else {
					err = withConn(ctx, withDatabase(server, statement.Database), execute)
				}
				if err != nil {
					return fmt.Errorf("%s: %w", statement.SQL, err)
				}
			}
		}
		return nil
	})
}

func sweepKafka(ctx context.Context, brokers string, ours *regexp.Regexp) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(brokers, ",")...))
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	groups, groupsErr := admin.ListGroups(ctx)
	topics, topicsErr := admin.ListTopics(ctx)
	if err := errors.Join(groupsErr, topicsErr); err != nil {
		return err
	}
	// A group whose member was killed is refused until the session expires. Kafka
	// then removes it by itself, as it has no topic left.
	if _, err := admin.DeleteGroups(ctx, matching(ours, groups.Groups())...); err != nil {
		return err
	}
	_, err = admin.DeleteTopics(ctx, matching(ours, topics.Names())...)
	return err
}

func matching(pattern *regexp.Regexp, names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return !pattern.MatchString(name) })
}
