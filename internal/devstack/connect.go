package devstack

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/outbox/outbox/connect"
)

// ConnectConfig describes a distributed Connect cluster with Debezium.
type ConnectConfig struct {
	// Workers is the number of nodes. Zero means one.
	Workers int
	// Port is the port that the first worker prefers. Zero means any.
	Port int
	// Properties override connect/worker.properties. The map is read at every start.
	Properties map[string]string
	// JVMFlags are added to the java command.
	JVMFlags []string
	// Env adds NAME=value pairs to our own environment, for ${env:NAME} in connector configs.
	Env []string
}

// Connect is a cluster of workers.
type Connect struct {
	Cluster
}

// NewConnect prepares workers that keep their logs in dir/connect. It does not start them.
func NewConnect(java *Java, dir string, brokers []string, config ConnectConfig) (*Connect, error) {
	c := &Connect{}
	for range max(config.Workers, 1) {
		if err := c.addWorker(java, dir, brokers, config); err != nil {
			c.Close()
			return nil, err
		}
	}
	return c, nil
}

// URL returns the first worker's REST address.
func (c *Connect) URL() string { return c.WorkerURL(0) }

// WorkerURL returns the REST address of Nodes[i].
func (c *Connect) WorkerURL(i int) string { return "http://" + c.Nodes[i].ports[0].Addr() }

func (c *Connect) addWorker(java *Java, dir string, brokers []string, config ConnectConfig) error {
	i := len(c.Nodes)
	dir = filepath.Join(dir, connectDir, strconv.Itoa(i+1))
	node, err := newJavaServer(nodeName("Kafka Connect", i+1, max(config.Workers, 1)), dir)
	if err != nil {
		return err
	}
	c.Nodes = append(c.Nodes, node)
	if _, err := node.reservePort(config.Port); err != nil { // later workers find it taken
		return err
	}
	url := c.WorkerURL(i)
	addresses := map[string]string{
		"bootstrap.servers": strings.Join(brokers, ","),
		"listeners":         url,
		"plugin.path":       filepath.Join(java.jars, "plugins"),
	}
	node.command = func() (*exec.Cmd, error) {
		cmd := java.command(dir, config.JVMFlags, "org.apache.kafka.connect.cli.ConnectDistributed", propertiesFile)
		cmd.Env = append(os.Environ(), config.Env...)
		return cmd, writeProperties(dir, connect.WorkerProperties, addresses, config.Properties)
	}
	node.ready = func(ctx context.Context) error { return workerReady(ctx, url) }
	return nil
}

func workerReady(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url+"/health", http.NoBody)
	if err != nil {
		return err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("GET /health: %s", response.Status)
	}
	return nil
}
