package devstack

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/errgroup"
)

// A Cluster is a set of servers that are driven together. Its methods do to every
// node, at once, what the Server method of the same name does.
type Cluster struct {
	Nodes []*Server
}

// Start starts every node that is not running, and waits until all answer.
func (c *Cluster) Start(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, node := range c.Nodes {
		group.Go(func() error { return node.Start(ctx) })
	}
	return group.Wait()
}

// Stop shuts every node down cleanly.
func (c *Cluster) Stop() error { return c.each((*Server).Stop) }

// Kill crashes every node.
func (c *Cluster) Kill() error { return c.each((*Server).Kill) }

// Pause freezes every node.
func (c *Cluster) Pause() error { return c.each((*Server).Pause) }

// Resume undoes Pause.
func (c *Cluster) Resume() {
	for _, node := range c.Nodes {
		node.Resume()
	}
}

// Close ends every node and gives up its ports.
func (c *Cluster) Close() {
	for _, node := range c.Nodes {
		node.Close()
	}
}

func (c *Cluster) each(do func(*Server) error) error {
	errs := make([]error, len(c.Nodes))
	var wg sync.WaitGroup
	for i, node := range c.Nodes {
		wg.Go(func() { errs[i] = do(node) })
	}
	wg.Wait()
	return errors.Join(errs...)
}
