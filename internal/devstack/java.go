package devstack

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unicode/utf16"

	"github.com/outbox/outbox/connect"
)

const (
	oldestJava = 17
	// A Java server's files, relative to its directory.
	propertiesFile = "server.properties"
	log4jFile      = "log4j2.properties"
)

// ThriftyJVM returns JVM flags that trade peak speed for a quick start and little CPU.
func ThriftyJVM() []string { return []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"} }

// Java is a JVM together with the jars of Kafka and Debezium.
type Java struct {
	binary string
	jars   string
}

// FindJava finds a JVM that is new enough, and fetches the jars into the user's cache
// if they are not there yet. It tells progress, which may be nil, about that.
func FindJava(ctx context.Context, progress func(string)) (*Java, error) {
	binary, err := chooseJVM(ctx, installedJVMs())
	if err != nil {
		return nil, err
	}
	if progress == nil {
		progress = func(string) {}
	}
	jars, err := cachedJars(ctx, progress)
	if err != nil {
		return nil, err
	}
	return &Java{binary: binary, jars: jars}, nil
}

// Binary returns the java command.
func (j *Java) Binary() string { return j.binary }

// installedJVMs lists JAVA_HOME's java, or else the one on PATH and those that packagers keep off it.
func installedJVMs() []string {
	if home := os.Getenv("JAVA_HOME"); home != "" {
		return []string{filepath.Join(home, "bin", "java")}
	}
	return append([]string{"java"}, glob("/usr/lib/jvm/*/bin/java", "/opt/homebrew/opt/openjdk*/bin/java", "/usr/local/opt/openjdk*/bin/java")...)
}

func chooseJVM(ctx context.Context, candidates []string) (string, error) {
	for _, binary := range candidates {
		banner, err := exec.CommandContext(ctx, binary, "-version").CombinedOutput()
		if err == nil && javaMajor(string(banner)) >= oldestJava {
			return exec.LookPath(binary)
		}
	}
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	return "", fmt.Errorf("found no Java %d or later (tried %s): %s, or point JAVA_HOME at one",
		oldestJava, strings.Join(candidates, ", "), installHint("default-jdk-headless", "openjdk"))
}

var javaVersion = regexp.MustCompile(`version "(\d+)`)

// javaMajor reads the output of java -version. Java 8 calls itself 1.
func javaMajor(banner string) int {
	match := javaVersion.FindStringSubmatch(banner)
	if match == nil {
		return 0
	}
	major, _ := strconv.Atoi(match[1]) // digits, by the pattern
	return major
}

func (j *Java) command(dir string, flags []string, mainAndArgs ...string) *exec.Cmd {
	cmd := exec.Command(j.binary, slices.Concat(
		[]string{
			"-Xms64m", "-Xmx1g", "-XX:+ExitOnOutOfMemoryError", "-XX:-UsePerfData", "-Djava.awt.headless=true",
			"-Dlog4j2.configurationFile=" + log4jFile, "-cp", filepath.Join(j.jars, "kafka", "*"),
		},
		flags, // of two flags that disagree, the later wins
		mainAndArgs,
	)...)
	cmd.Dir = dir
	return cmd
}

// newJavaServer prepares the directory of one broker or worker.
func newJavaServer(name, dir string) (*Server, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(dir, log4jFile), []byte(connect.Log4jProperties), 0o600); err != nil {
		return nil, err
	}
	return &Server{name: name, logPath: filepath.Join(dir, "server.log"), stop: syscall.SIGTERM, abort: syscall.SIGKILL}, nil
}

// writeProperties writes base and then each layer. Of a repeated key, Java takes the last.
func writeProperties(dir, base string, layers ...map[string]string) error {
	var text strings.Builder
	text.WriteString(base)
	for _, layer := range layers {
		for _, key := range slices.Sorted(maps.Keys(layer)) {
			fmt.Fprintf(&text, "%s=%s\n", key, escapeProperty(layer[key]))
		}
	}
	return os.WriteFile(filepath.Join(dir, propertiesFile), []byte(text.String()), 0o600)
}

// escapeProperty keeps a value intact in a file that Kafka reads as Latin-1.
func escapeProperty(value string) string {
	var escaped strings.Builder
	for _, unit := range utf16.Encode([]rune(value)) {
		if unit < ' ' || unit > '~' || unit == '\\' {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		} else {
			escaped.WriteRune(rune(unit))
		}
	}
	return escaped.String()
}

// nodeName numbers a server only when it has siblings.
func nodeName(kind string, id, count int) string {
	if count == 1 {
		return kind
	}
	return fmt.Sprintf("%s %d", kind, id)
}
