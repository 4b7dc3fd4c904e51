package devstack

import (
	"encoding/xml"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/outbox/outbox/connect"
	"github.com/outbox/outbox/internal/spec"
)

type composeService struct {
	Image       string
	Build       yaml.Node
	Command     yaml.Node
	Environment map[string]string
	Ports       []string
	Healthcheck struct{ Test []string }
}

func repositoryFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile("../../" + path)
	require.NoError(t, err)
	return string(text)
}

func composeServices(t *testing.T) map[string]composeService {
	t.Helper()
	var file struct{ Services map[string]composeService }
	require.NoError(t, yaml.Unmarshal([]byte(repositoryFile(t, "compose/compose.yaml")), &file))
	return file.Services
}

func TestComposeRunsThePinnedVersionsAndWorkerSettings(t *testing.T) {
	var pom struct {
		Kafka    string `xml:"properties>kafka.version"`
		Profiles []struct {
			ID     string `xml:"id"`
			Folder string `xml:"properties>jars.folder"`
		} `xml:"profiles>profile"`
	}
	require.NoError(t, xml.Unmarshal([]byte(connect.POM), &pom))
	services := composeServices(t)
	assert.Equal(t, "apache/kafka:"+pom.Kafka, services["kafka"].Image)

	// The worker's image takes its jars and settings from the files that we embed.
	assert.Equal(t, "../connect", services["connect"].Build.Value)
	assert.NotContains(t, services["connect"].Environment, "WORKER_PROPERTIES")
	dockerfile := repositoryFile(t, "connect/Dockerfile")
	require.Len(t, pom.Profiles, 2)
	for _, profile := range pom.Profiles {
		folder, _, _ := strings.Cut(profile.Folder, "/")
		assert.Contains(t, dockerfile, "-P "+profile.ID+" package")
		assert.Contains(t, dockerfile, "/build/target/"+folder+" "+folder)
	}
	assert.Contains(t, dockerfile, "COPY worker.properties log4j2.properties start-worker ./")
}

func TestComposeHasTheLocalStacksServerSettings(t *testing.T) {
	services := composeServices(t)
	command := strings.Fields(services["postgres"].Command.Value)
	assert.Subset(t, command, capacity)
	assert.Contains(t, command, walCap)

	ownAddresses := regexp.MustCompile(`listeners|listener\.security|voters|log\.dirs`)
	one := &Kafka{Cluster: Cluster{Nodes: make([]*Server, 1)}}
	for name, value := range one.properties(0, nil) {
		variable := "KAFKA_" + strings.ToUpper(strings.ReplaceAll(name, ".", "_"))
		require.Contains(t, services["kafka"].Environment, variable)
		if !ownAddresses.MatchString(name) {
			assert.Equal(t, value, services["kafka"].Environment[variable], name)
		}
	}

	for _, name := range []string{"postgres", "kafka", "connect"} {
		assert.NotEmpty(t, services[name].Healthcheck.Test, name)
	}
	for name, service := range services {
		for _, port := range service.Ports {
			assert.True(t, strings.HasPrefix(port, loopback+":"), "%s publishes %s", name, port)
		}
	}
}

func TestComposesPipelineFileFitsItsServices(t *testing.T) {
	for _, variable := range regexp.MustCompile(`export (\w+)='(.*)'`).FindAllStringSubmatch(repositoryFile(t, "compose/env.sh"), -1) {
		t.Setenv(variable[1], variable[2])
	}
	pipelines, err := spec.Load("../../compose/outbox.yaml")
	require.NoError(t, err)
	file, services := pipelines[0], composeServices(t)

	published := func(name string) string {
		mapping := services[name].Ports[0]
		return mapping[:strings.LastIndex(mapping, ":")]
	}
	password := services["postgres"].Environment["POSTGRES_PASSWORD"]
	assert.Contains(t, os.Getenv("OUTBOX_DATABASE_URL"), ":"+password+"@"+published("postgres")+"/")
	assert.Equal(t, "http://"+published("connect"), os.Getenv("OUTBOX_CONNECT_URL"))
	assert.EqualValues(t, []string{published("kafka")}, file.Kafka.Brokers)
	assert.Contains(t, services["kafka"].Environment["KAFKA_ADVERTISED_LISTENERS"], "HOST://"+published("kafka"))

	assert.Equal(t, "postgres", file.Connect.Database.Host)
	assert.Contains(t, repositoryFile(t, "compose/outbox.yaml"), "${env:"+envDatabasePassword+"}")
	assert.Equal(t, password, services["connect"].Environment[envDatabasePassword])
}
