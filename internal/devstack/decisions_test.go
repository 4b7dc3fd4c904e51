package devstack

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestChoosePostgres(t *testing.T) {
	v14, v15, v18 := installation{"/14", 14}, installation{"/15", 15}, installation{"/18", 18}
	for name, c := range map[string]struct {
		found     []installation
		dataMajor int
		want      installation
		wantErr   string
	}{
		"the newest":              {found: []installation{v15, v18, v14}, want: v18},
		"the first of two equals": {found: []installation{v18, {"/other", 18}}, want: v18},
		"the one that fits":       {found: []installation{v18, v15}, dataMajor: 15, want: v15},
		"none that fits":          {found: []installation{v18}, dataMajor: 16, wantErr: "needs PostgreSQL 16"},
		"too old":                 {found: []installation{v14}, wantErr: "/14 holds PostgreSQL 14"},
		"none":                    {wantErr: "found no PostgreSQL server binaries: run `"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := choosePostgres(c.found, c.dataMajor)
			if c.wantErr != "" {
				require.ErrorContains(t, err, c.wantErr)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, c.want, got)
		})
	}
}

func TestJavaMajor(t *testing.T) {
	for banner, want := range map[string]int{
		`openjdk version "17.0.15" 2025-04-15`:                        17,
		"Picked up JAVA_TOOL_OPTIONS: -Xss1m\nopenjdk version \"25\"": 25,
		`openjdk version "26-ea"`:                                     26,
		`java version "1.8.0_402"`:                                    1,
		"Unable to locate a Java Runtime.":                            0,
	} {
		assert.Equal(t, want, javaMajor(banner), banner)
	}
}

func TestPropertiesStayIntactInLatin1(t *testing.T) {
	assert.Equal(t, `/home/zo\u00eb/a\u005cb\u000a\ud83d\ude42 x=y`, escapeProperty("/home/zoë/a\\b\n🙂 x=y"))
}

func TestALogsTailShowsTheCauseOfTheLatestRun(t *testing.T) {
	earlier := "an earlier run\n"
	frames := strings.Repeat("\tat kafka.Kafka.main(Kafka.scala:1)\n", 100)
	path := filepath.Join(t.TempDir(), "log")
	require.NoError(t, os.WriteFile(path, []byte(earlier+"ERROR exiting\n"+frames+"Caused by: disk full\n"+frames+"\t... 9 more\n"), 0o600))
	assert.Equal(t, "  ERROR exiting\n  Caused by: disk full", tailOfFile(path, int64(len(earlier))))

	assert.Len(t, strings.Split(lastLines(strings.Repeat("line\n", 500)), "\n"), tailLines)
}

func TestAPortIsKeptOnlyIfNobodyHasIt(t *testing.T) {
	first, err := ReservePort(0)
	require.NoError(t, err)
	defer first.Release()
	listener, err := net.Listen("tcp", loopback+":0")
	require.NoError(t, err)
	defer listener.Close()

	for _, taken := range []int{first.number, listener.Addr().(*net.TCPAddr).Port} {
		port, err := ReservePort(taken)
		require.NoError(t, err)
		assert.NotEqual(t, taken, port.number)
		port.Release()
	}
}

func TestDownloadsAreReportedNowAndThen(t *testing.T) {
	var reports []string
	counter := &downloadCounter{progress: func(line string) { reports = append(reports, line) }}
	for range 120 {
		fmt.Fprint(counter, "[INFO] Downloading from central: a.jar\n[INFO] Downloaded from central: a.jar\n")
	}
	assert.Equal(t, []string{"fetched 50 files", "fetched 100 files"}, reports)
}

func TestMissingToolsAreNamed(t *testing.T) {
	empty := t.TempDir()
	for _, variable := range []string{"PATH", "HOME", "XDG_CACHE_HOME", "JAVA_HOME"} {
		t.Setenv(variable, empty)
	}
	_, err := FindJava(t.Context(), nil)
	assert.ErrorContains(t, err, "found no Java 17 or later")
	_, err = cachedJars(t.Context(), func(string) {})
	assert.ErrorContains(t, err, "install maven")
}

func TestAFailedDownloadLeavesNoJarsBehind(t *testing.T) {
	home := t.TempDir()
	maven := "#!/bin/sh\nmkdir -p target/kafka; echo '[ERROR] no route to the repository'; exit 1\n"
	require.NoError(t, os.WriteFile(filepath.Join(home, "mvn"), []byte(maven), 0o700))
	t.Setenv("PATH", home+":"+os.Getenv("PATH"))
	t.Setenv("HOME", home)
	t.Setenv("XDG_CACHE_HOME", home)

	jars, err := cachedJars(t.Context(), func(string) {})
	assert.ErrorContains(t, err, "no route to the repository")
	assert.NoDirExists(t, jars)
	assert.NoDirExists(t, jars+".partial")
}
