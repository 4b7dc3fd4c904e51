package dedupe_test

import (
	"context"
	"errors"
	"log"
	"os"
	"os/exec"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/outbox/outbox/dedupe"
)

// childDatabase makes the test binary a consumer process.
const childDatabase = "DEDUPE_TEST_CHILD_DATABASE"

// runChild consumes until it is killed, or meets the key "bad". Its arguments are a broker, a group and a topic.
func runChild() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv(childDatabase))
	if err != nil {
		log.Fatal(err)
	}
	c, err := dedupe.New(pool, dedupe.Config{
		Brokers: os.Args[1:2], Group: os.Args[2], Topics: os.Args[3:],
		Kafka: []kgo.Opt{kgo.SessionTimeout(time.Second), kgo.HeartbeatInterval(100 * time.Millisecond)},
	})
	if err != nil {
		log.Fatal(err)
	}
	dedupe.Handle(c, "Step", func(ctx context.Context, tx dedupe.Tx, e stepEvent) error {
		if e.AggregateID == "bad" {
			go panic("nothing can recover from this")
			select {}
		}
		return apply(ctx, tx, e)
	})
	log.Fatal(c.Run(ctx))
}

type child struct {
	*os.Process
	exited chan struct{}
}

func (r *rig) startChild() *child {
	cmd := exec.CommandContext(r.Context(), os.Args[0], r.brokers[0], r.group, r.topic)
	cmd.Env = append(os.Environ(), childDatabase+"="+r.url)
	require.NoError(r, cmd.Start())
	c := &child{Process: cmd.Process, exited: make(chan struct{})}
	go func() {
		defer close(c.exited)
		_ = cmd.Wait() // it never ends well
	}()
	r.Cleanup(func() { <-c.exited })
	return c
}

func TestKilledBetweenTheCommitAndTheOffset(t *testing.T) {
	r := newRig(t)
	var killed atomic.Bool
	r.fake.ControlKey(int16(kmsg.OffsetCommit), func(kmsg.Request) (kmsg.Response, error, bool) {
		r.fake.KeepControl()
		return nil, errors.New("dropped"), !killed.Load()
	})
	// The position stays behind as well, so that every event comes again.
	r.exec(`create function stay() returns trigger language plpgsql as $$ begin return null; end $$;
		create trigger stay before update on dedupe.positions for each row when (new.next_offset > 0) execute function stay()`)
	r.send(r.events(10, 5)...)
	c := r.startChild()
	r.awaitCount(50, `effects`)
	require.NoError(t, c.Kill())
	<-c.exited
	assert.Zero(t, r.committed())
	r.exec(`drop trigger stay on dedupe.positions`)
	killed.Store(true)

	r.send(r.events(10, 1)...)
	r.start(apply)
	r.requireOnceInOrder()
}

func TestEventThatKillsTheProcessEndsAsADeadLetter(t *testing.T) {
	r := newRig(t)
	r.sendAround()
	c, deaths := r.startChild(), 0
	r.await("the dead letter", func() bool {
		select {
		case <-c.exited:
			c = r.startChild()
			deaths++
		default:
		}
		return r.count(`dedupe.parked`) == 2
	})
	r.requireOnceInOrder("bad")
	assert.Equal(t, []string{"bad dead crashed 4", "bad held 0"}, r.parked())
	assert.LessOrEqual(t, deaths, 5)

	require.NoError(t, c.Kill())
	r.replay()
	r.start(apply)
	r.requireOnceInOrder()
}
