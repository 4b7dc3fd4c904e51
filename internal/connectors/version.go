package connectors

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/outbox/outbox/internal/check"
	"github.com/outbox/outbox/internal/spec"
)

// Before 3.7, a restart could skip rows that share a position in the WAL, or that follow a stored commit.
var leastVersion = []int{3, 7}

// LintVersion judges the Debezium that a worker has installed.
func LintVersion(s *spec.Pipeline, plugins []Plugin) check.Result {
	const (
		name    = "debezium_version"
		install = "install debezium-connector-postgres 3.7 or later under plugin.path on every worker, and restart them"
	)
	// Of several versions, Connect runs the newest unless the config pins one.
	var version string
	for _, plugin := range plugins {
		if plugin.Class == ConnectorClass && (version == "" || slices.Compare(release(plugin.Version), release(version)) > 0) {
			version = cmp.Or(plugin.Version, "undefined")
		}
	}
	if version == "" {
		return check.Fail(name, "the worker does not have "+ConnectorClass, install)
	}
	version = Config(s.Connect.Config).value("connector.plugin.version", version)
	switch found := release(version); {
	case found == nil:
		return check.Unsure(name, fmt.Sprintf("cannot tell whether Debezium %q is 3.7 or later", version), "look at the jars under plugin.path")
	case slices.Compare(found, leastVersion) >= 0:
		return check.Pass(name, "Debezium "+version)
	case slices.Contains(s.Connect.Accept, OldDebezium):
		return check.Pass(name, "Debezium "+version+", accepted as "+OldDebezium)
	}
	return check.Fail(name, "Debezium "+version+" can lose events when it restarts, which 3.7 fixed", install+"\n"+howToAccept(OldDebezium))
}

// release returns the major and minor number of a version such as 3.7.1.Final, or nil.
func release(version string) []int {
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil {
		return nil
	}
	return []int{major, minor}
}
