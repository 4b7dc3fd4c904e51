package connectors

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/stacktest"
)

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestAClusterThatLosesItsLeader(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	s, _ := awkwardOutbox(t)
	name, config := s.Connector(), Desired(s)
	cluster := stacktest.PrivateConnect(t, 2)
	client := func(node int) *Client {
		c, err := NewClient(Endpoint{URL: cluster.WorkerURL(node)})
		require.NoError(t, err)
		t.Cleanup(c.Close)
		return c
	}

	// Told not to forward a write, the leader says that there is no such connector, and a follower gives the 409 that passes.
	var follower int
	stacktest.Eventually(t, "a leader and a follower", func() bool {
		var errs [2]error
		for node := range errs {
			impatient := client(node)
			impatient.patience.busy = 0
			errs[node] = impatient.call(ctx, http.MethodDelete, connectorPath(name, "?forward=false"), nil, nil)
		}
		for node, err := range errs {
			if refusal, ok := errors.AsType[*Refusal](err); ok && refusal.Status == http.StatusConflict && errors.Is(errs[1-node], ErrNotFound) {
				follower = node
				return assert.True(t, isBusy(err), err)
			}
		}
		return false
	})

	// The follower forwards to the dead leader until it is elected. Then the answer to the write that lands is lost.
	c, lost := client(follower), false
	network := c.http.Transport
	c.http.Transport = transportFunc(func(r *http.Request) (*http.Response, error) {
		resp, err := network.RoundTrip(r)
		if err == nil && r.Method == http.MethodPost {
			t.Log("POST:", resp.Status)
			if resp.StatusCode == http.StatusCreated {
				lost = true
				return nil, errors.Join(errors.New("connection reset"), resp.Body.Close())
			}
		}
		return resp, err
	})
	require.NoError(t, cluster.Nodes[1-follower].Kill())
	require.NoError(t, c.Create(ctx, name, config))
	assert.True(t, lost)
	status, err := c.Status(ctx, name)
	require.NoError(t, err)
	assert.Equal(t, Stopped, status.State())

	_, err = client(1 - follower).Worker(ctx)
	require.ErrorIs(t, err, ErrUnreachable)
	assert.Regexp(t, `^cannot reach Connect at .*refused$`, err.Error())

	require.NoError(t, cluster.Nodes[follower].Pause())
	frozen := client(follower)
	frozen.patience.probe = time.Second
	require.ErrorContains(t, frozen.Resume(ctx, name), "no answer in 2s")
	require.NoError(t, cluster.Nodes[follower].Kill())
}
