package pipeline_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/outbox/outbox/internal/stacktest"
)

// victimVariable turns the test binary into a consumer whose offset commits never leave it.
const victimVariable = "OUTBOX_TEST_VICTIM"

func TestAConsumerKilledBetweenItsTwoCommitsHasOneEffect(t *testing.T) {
	t.Parallel()
	p := sharedPipeline(t)
	group := p.groups[0]
	p.insertNumbers(1, 5)

	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.Command(self)
	cmd.Env = append(cmd.Environ(), fmt.Sprint(victimVariable, "=", p.DatabaseURL, " ", strings.Join(p.brokers, ","), " ", p.Topic, " ", group))
	victim := stacktest.Start(t, cmd)
	p.effectsThrough(group, "5")
	victim.Await("an offset commit", func(r stacktest.Result) bool { return strings.Contains(r.Stdout, "withheld") })
	victim.Signal(syscall.SIGKILL)
	victim.Wait()

	committed := func() (sum int64) {
		offsets, err := kadm.NewClient(p.kafka()).FetchOffsets(t.Context(), group)
		require.NoError(t, err)
		offsets.Each(func(o kadm.OffsetResponse) { sum += max(o.At, 0) })
		return sum
	}
	require.Zero(t, committed(), "Kafka must not know of the effects")

	p.consume(group)
	p.insertNumbers(6, 6)
	assert.Equal(t, numbersTo(6), p.effectsThrough(group, "6"))
	stacktest.Eventually(t, "the offsets to follow", func() bool { return committed() >= 6 })
}

func runVictim(arguments string) {
	var database, brokers, topic, group string
	if _, err := fmt.Sscan(arguments, &database, &brokers, &topic, &group); err != nil {
		log.Fatal(err)
	}
	db, err := pgxpool.New(context.Background(), database)
	if err != nil {
		log.Fatal(err)
	}
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return withholdingConn{conn}, err
	}
	consumer, err := newConsumer(db, brokers, topic, group, os.Stderr, kgo.Dialer(dial))
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(consumer.Run(context.Background()))
}

// withholdingConn swallows offset commits. The client writes one request at a time:
// four bytes of length, then two that say which request it is.
type withholdingConn struct{ net.Conn }

func (c withholdingConn) Write(request []byte) (int, error) {
	if kmsg.Key(binary.BigEndian.Uint16(request[4:])) == kmsg.OffsetCommit {
		fmt.Println("withheld")
		return len(request), nil
	}
	return c.Conn.Write(request)
}
