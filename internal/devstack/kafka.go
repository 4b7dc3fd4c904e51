package devstack

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	clientListener     = "PLAINTEXT"
	controllerListener = "CONTROLLER"
)

// KafkaConfig describes a KRaft cluster whose nodes are each broker and controller.
type KafkaConfig struct {
	// Brokers is the number of nodes. Zero means one.
	Brokers int
	// Port is the port that the first broker prefers. Zero means any.
	Port int
	// Listeners adds listeners, from name to security protocol, such as
	// "SECURE": "SASL_SSL". Their keys and logins go in Properties.
	Listeners map[string]string
	// Properties override the brokers' settings. The map is read at every start.
	Properties map[string]string
	// JVMFlags are added to the java command.
	JVMFlags []string
}

// Kafka is a cluster of brokers. Nodes[i] has the broker id i+1.
type Kafka struct {
	Cluster
	listeners map[string][]*Port // by name, then node
}

// NewKafka prepares a cluster that keeps its data in dir/kafka. It does not start it.
func NewKafka(ctx context.Context, java *Java, dir string, config KafkaConfig) (*Kafka, error) {
	k := &Kafka{listeners: map[string][]*Port{}}
	if err := k.prepare(ctx, java, dir, config); err != nil {
		k.Close()
		return nil, err
	}
	return k, nil
}

// Brokers returns the brokers' plaintext addresses.
func (k *Kafka) Brokers() []string { return k.Listener(clientListener) }

// Listener returns the brokers' addresses for one of KafkaConfig.Listeners.
func (k *Kafka) Listener(name string) []string {
	var addrs []string
	for _, port := range k.listeners[name] {
		addrs = append(addrs, port.Addr())
	}
	return addrs
}

func (k *Kafka) prepare(ctx context.Context, java *Java, dir string, config KafkaConfig) error {
	protocols := map[string]string{clientListener: "PLAINTEXT", controllerListener: "PLAINTEXT"}
	maps.Copy(protocols, config.Listeners)
	count := max(config.Brokers, 1)
	nodeDir := func(i int) string { return filepath.Join(dir, kafkaDir, strconv.Itoa(i+1)) }

	// Every node's settings name the ports of all the others.
	for i := range count {
		node, err := newJavaServer(nodeName("Kafka", i+1, count), nodeDir(i))
		if err != nil {
			return err
		}
		k.Nodes = append(k.Nodes, node)
		for name := range protocols {
			preferred := 0
			if i == 0 && name == clientListener {
				preferred = config.Port
			}
			port, err := node.reservePort(preferred)
			if err != nil {
				return err
			}
			k.listeners[name] = append(k.listeners[name], port)
		}
	}

	clusterID := uuid.New()
	for i, node := range k.Nodes {
		configure := func() error { return writeProperties(nodeDir(i), "", k.properties(i, protocols), config.Properties) }
		node.command = func() (*exec.Cmd, error) {
			return java.command(nodeDir(i), config.JVMFlags, "kafka.Kafka", propertiesFile), configure()
		}
		node.ready = func(ctx context.Context) error { return brokerReady(ctx, k.Brokers()[i]) }

		if exists(filepath.Join(nodeDir(i), "data", "meta.properties")) {
			continue
		}
		if err := configure(); err != nil {
			return err
		}
		format := java.command(nodeDir(i), ThriftyJVM(), "kafka.tools.StorageTool", "format",
			"--config", propertiesFile, "--cluster-id="+base64.RawURLEncoding.EncodeToString(clusterID[:]))
		if err := run(ctx, "formatting Kafka's storage", format); err != nil {
			return err
		}
	}
	return nil
}

func (k *Kafka) properties(node int, protocols map[string]string) map[string]string {
	var listeners, security, voters []string
	for _, name := range slices.Sorted(maps.Keys(protocols)) {
		listeners = append(listeners, name+"://"+k.listeners[name][node].Addr())
		security = append(security, name+":"+protocols[name])
	}
	for i, addr := range k.Listener(controllerListener) {
		voters = append(voters, fmt.Sprintf("%d@%s", i+1, addr))
	}
	replicas := min(len(k.Nodes), 3)
	all, majority := strconv.Itoa(replicas), strconv.Itoa(replicas/2+1)
	return map[string]string{
		"node.id":       strconv.Itoa(node + 1),
		"process.roles": "broker,controller",
		"log.dirs":      "data",

		"listeners":                      strings.Join(listeners, ","),
		"advertised.listeners":           strings.Join(listeners, ","),
		"listener.security.protocol.map": strings.Join(security, ","),
		"inter.broker.listener.name":     clientListener,
		"controller.listener.names":      controllerListener,
		// A dynamic quorum would store these addresses in its log, and the ports could never change.
		"controller.quorum.voters": strings.Join(voters, ","),

		// As in production: a topic that nobody declared is an error, not a surprise.
		"auto.create.topics.enable": "false",

		"default.replication.factor":                       all,
		"min.insync.replicas":                              majority,
		"offsets.topic.replication.factor":                 all,
		"transaction.state.log.replication.factor":         all,
		"transaction.state.log.min.isr":                    majority,
		"share.coordinator.state.topic.replication.factor": all,
		"share.coordinator.state.topic.min.isr":            majority,

		// The defaults suit a large cluster, and make a group's first join take seconds.
		"offsets.topic.num.partitions":         "3",
		"transaction.state.log.num.partitions": "3",
		"group.initial.rebalance.delay.ms":     "0",

		// A killed broker keeps its partitions, and cannot register again, until its session ends. The default is 9 s.
		"broker.session.timeout.ms":    "6000",
		"broker.heartbeat.interval.ms": "1000",
	}
}

// brokerReady succeeds once the broker lists itself, which it does only when the
// controller has let it take partitions.
func brokerReady(ctx context.Context, addr string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.RequestRetries(0))
	if err != nil {
		return err
	}
	defer client.Close()
	metadata, err := kadm.NewClient(client).BrokerMetadata(ctx)
	if err != nil {
		return err
	}
	for _, broker := range metadata.Brokers {
		if fmt.Sprintf("%s:%d", broker.Host, broker.Port) == addr {
			return nil
		}
	}
	return errors.New("the broker has not joined the cluster")
}
