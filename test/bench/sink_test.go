package bench

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/dedupe"
	"github.com/outbox/outbox/internal/stacktest"
)

// setEffect is the set-based form of the effect. It takes each account once, with its sum and its count. The placeholders are
// filled in for each driver.
const setEffect = `update accounts a set balance = balance + d.amount, deposits = a.deposits + d.deposits
	from unnest(%s::bigint[], %s::bigint[], %s::bigint[]) d (id, amount, deposits) where a.id = d.id`

// handler says how a consumer applies events.
type handler struct {
	style       style
	work        time.Duration // spent on each event before its effect
	connections int           // of the pool; zero leaves the driver's default
	delay       time.Duration // added to each round trip to the database
	refuses     bool          // negative amounts, by a constraint
}

type style string

const (
	plainExec     style = "dedupe, Exec"
	queryRow      style = "dedupe, QueryRow"
	queued        style = "dedupe, Queue"
	setBased      style = "dedupe, HandleBatch"
	usualSpring   style = "usual Spring"
	batchedSpring style = "batched Spring"
	setSpring     style = "batched Spring, set-based SQL"
)

// sink is a running consumer with its topic and its database of accounts.
type sink struct {
	topic   topic
	db      database
	process *stacktest.Process
}

func newSink(b *testing.B, h handler, partitions int32) *sink {
	s := &sink{topic: newTopic(b, partitions), db: newDatabase(b)}
	s.db.run(b, "create table accounts (id bigint primary key, balance bigint not null, deposits bigint not null) with (fillfactor = 70)")
	if h.refuses {
		s.db.run(b, "alter table accounts add check (balance >= 0)")
	}
	if strings.Contains(string(h.style), "Spring") {
		s.db.run(b, "create table processed (id uuid primary key, processed_at timestamptz not null default now())")
		s.process = stacktest.Start(b, s.springCommand(b, h))
	} else {
		require.NoError(b, dedupe.Migrate(b.Context(), s.db.Pool))
		s.process = stacktest.Start(b, s.dedupeCommand(b, h))
	}
	b.Cleanup(func() {
		s.process.Signal(syscall.SIGCONT)
		s.process.Signal(syscall.SIGTERM)
		s.process.Wait()
	})

	// Once these are applied, the consumer has started and has every partition.
	first := workload{events: 20 * int(partitions)}
	s.reset(b, first)
	deposits := first.generate()
	s.topic.produce(b, deposits)
	s.await(b, deposits)
	return s
}

func (s *sink) dedupeCommand(b *testing.B, h handler) *exec.Cmd {
	address := *s.db.url
	if h.delay > 0 {
		address.Host = delayed(b, address.Host, h.delay)
	}
	url := address.String()
	if h.connections > 0 {
		url = withPoolSize(&address, h.connections)
	}
	args := []string{
		"-brokers", strings.Join(stack.Kafka.Brokers(), ","), "-topic", s.topic.name, "-database", url,
		"-work", h.work.String(), "-queue=" + strconv.FormatBool(h.style == queued), "-query-row=" + strconv.FormatBool(h.style == queryRow),
	}
	if h.style == setBased {
		args = append(args, "-set-effect", fmt.Sprintf(setEffect, "$1", "$2", "$3"))
	}
	if *profiles != "" {
		args = append(args, "-cpuprofile", filepath.Join(*profiles, s.topic.name+".prof"))
	}
	return exec.Command(stacktest.Binary(b, "github.com/outbox/outbox/test/bench/consumer"), args...)
}

var buildSpring = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("mvn", "--quiet", "--batch-mode", "--file", "spring/pom.xml", "package").CombinedOutput()
})

func (s *sink) springCommand(b *testing.B, h handler) *exec.Cmd {
	output, err := buildSpring()
	require.NoError(b, err, "%s", output)

	profile := "batched"
	if h.style == usualSpring {
		profile = "usual"
	}
	args := append(slices.Clone(jvmFlags), "-jar", "spring/target/peers.jar",
		"--spring.profiles.active="+profile,
		"--spring.kafka.bootstrap-servers="+strings.Join(stack.Kafka.Brokers(), ","),
		"--spring.datasource.url=jdbc:postgresql://"+s.db.url.Host+s.db.url.Path,
		"--spring.datasource.username="+s.db.url.User.Username(),
		"--spring.datasource.password="+s.db.password(),
		"--spring.datasource.hikari.maximum-pool-size="+strconv.Itoa(cmp.Or(h.connections, 10)),
		"--topic="+s.topic.name,
		"--work-millis="+strconv.FormatInt(h.work.Milliseconds(), 10))
	if h.style == setSpring {
		args = append(args, "--set-effect="+fmt.Sprintf(setEffect, "?", "?", "?"))
	}
	return exec.Command(java(), args...)
}

// java is the JVM that the stack runs on.
func java() string {
	if home := os.Getenv("JAVA_HOME"); home != "" {
		return filepath.Join(home, "bin", "java")
	}
	return "java"
}

// reset gives the turn empty accounts.
func (s *sink) reset(b *testing.B, w workload) {
	s.db.run(b, fmt.Sprintf("truncate accounts; insert into accounts select id, 0, 0 from generate_series(0, %d) id", w.accountCount()-1))
	s.db.run(b, "vacuum analyze accounts")
}

type account struct{ Balance, Deposits int64 }

// await waits for the effects of deposits, checks that each happened once, and returns when the last was committed.
func (s *sink) await(b *testing.B, deposits []deposit) (finished time.Time) {
	want, total := map[int64]account{}, int64(0)
	for _, d := range deposits {
		if !d.duplicate && d.amount > 0 {
			want[d.account] = account{want[d.account].Balance + d.amount, want[d.account].Deposits + 1}
			total++
		}
	}

	deadline := time.Now().Add(stacktest.Patience)
	for applied := int64(0); applied < total; {
		asked := time.Now()
		require.NoError(b, s.db.QueryRow(b.Context(), "select sum(deposits) from accounts").Scan(&applied))
		require.True(b, asked.Before(deadline) && !s.process.Ended(), "%d of %d events took effect", applied, total)
		// Looking must not take the contender's CPU.
		time.Sleep(min(max(200*time.Millisecond, 30*time.Since(asked)), 3*time.Second))
	}

	got := map[int64]account{}
	var id int64
	var row account
	var committed time.Time
	rows, _ := s.db.Query(b.Context(), "select id, balance, deposits, pg_xact_commit_timestamp(xmin) from accounts where deposits > 0")
	_, err := pgx.ForEachRow(rows, []any{&id, &row.Balance, &row.Deposits, &committed}, func() error {
		got[id] = row
		if committed.After(finished) {
			finished = committed
		}
		return nil
	})
	require.NoError(b, err)
	require.True(b, maps.Equal(want, got), "an effect was lost or doubled")
	return finished
}

// awaitDeadLetters waits until the failing ones of deposits are dead letters, and returns when the last became one.
func (s *sink) awaitDeadLetters(b *testing.B, deposits []deposit) (finished time.Time) {
	failing := len(slices.DeleteFunc(slices.Clone(deposits), func(d deposit) bool { return d.amount > 0 || d.duplicate }))
	if failing == 0 {
		return finished
	}
	require.Eventually(b, func() bool {
		var dead int
		err := s.db.QueryRow(b.Context(), "select count(*), coalesce(max(parked_at), now()) from dedupe.parked where parked_at >= $1",
			time.Unix(deposits[0].id.Time().UnixTime())).Scan(&dead, &finished)
		return err == nil && dead == failing
	}, stacktest.Patience, 200*time.Millisecond)
	return finished
}

// drain holds the consumer still while its topic is filled, and returns the events per second at which it catches up.
func (s *sink) drain(b *testing.B, w workload) float64 {
	deposits := w.generate()
	s.reset(b, w)
	s.process.Signal(syscall.SIGSTOP)
	s.topic.produce(b, deposits)
	s.db.run(b, "checkpoint")

	defer meter(b, "consumer", s.process.PID())(w.events)
	started := time.Now()
	s.process.Signal(syscall.SIGCONT)
	took := max(s.await(b, deposits).Sub(started), s.awaitDeadLetters(b, deposits).Sub(started))
	return float64(w.events) / took.Seconds()
}
