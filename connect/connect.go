// Package connect carries what defines the Kafka Connect worker, so that the
// local stack and the container image are built from the same files.
package connect

import _ "embed"

// POM is the Maven project that pins the Kafka and Debezium jars.
//
//go:embed pom.xml
var POM string

// WorkerProperties holds the worker's settings, apart from its addresses.
//
//go:embed worker.properties
var WorkerProperties string

// Log4jProperties sends the broker's and the worker's logs to standard output.
//
//go:embed log4j2.properties
var Log4jProperties string
