package devstack

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
)

const oldestPostgres = 15

// EnvPostgresBin names the directory of PostgreSQL's binaries, where no flag does.
const EnvPostgresBin = "OUTBOX_PG_BIN"

// An installation is a directory of PostgreSQL server binaries.
type installation struct {
	bin   string
	major int
}

// findPostgres returns the installation in bin, or else in OUTBOX_PG_BIN, or else
// the newest. Data that exists needs the major version that wrote it; 0 means any.
func findPostgres(ctx context.Context, owner *account, bin string, dataMajor int) (installation, error) {
	if bin == "" {
		bin = os.Getenv(EnvPostgresBin)
	}
	var found []installation
	if bin != "" {
		chosen, err := inspect(ctx, owner, bin)
		if err != nil {
			return installation{}, err
		}
		return choosePostgres([]installation{chosen}, dataMajor)
	}
	var unusable error
	for _, dir := range postgresDirs() {
		if candidate, err := inspect(ctx, owner, dir); err == nil {
			found = append(found, candidate)
		} else {
			unusable = err
		}
	}
	if len(found) == 0 && unusable != nil {
		return installation{}, unusable
	}
	return choosePostgres(found, dataMajor)
}

func choosePostgres(found []installation, dataMajor int) (installation, error) {
	var best installation
	for _, candidate := range found {
		if candidate.major > best.major && (dataMajor == 0 || candidate.major == dataMajor) {
			best = candidate
		}
	}
	fix := installHint("postgresql", "postgresql@18") + ", or pass --pg-bin DIR"
	switch {
	case best.major >= oldestPostgres:
		return best, nil
	case dataMajor != 0:
		return best, fmt.Errorf("the stack's data needs PostgreSQL %d: pass that version's --pg-bin DIR, or clear the data with --reset", dataMajor)
	case best.major != 0:
		return best, fmt.Errorf("%s holds PostgreSQL %d, and %d or later is needed: %s", best.bin, best.major, oldestPostgres, fix)
	default:
		return best, fmt.Errorf("found no PostgreSQL server binaries: %s", fix)
	}
}

// postgresDirs lists the directories on PATH or in a packager's place that hold a server.
func postgresDirs() []string {
	var dirs []string
	if server, err := exec.LookPath("postgres"); err == nil {
		if server, err = filepath.EvalSymlinks(server); err == nil {
			dirs = append(dirs, filepath.Dir(server))
		}
	}
	for _, server := range glob(
		"/usr/lib/postgresql/*/bin/postgres", // Debian, Ubuntu
		"/usr/pgsql-*/bin/postgres",          // Red Hat
		"/usr/local/pgsql/bin/postgres",      // built from source
		"/opt/homebrew/opt/postgresql*/bin/postgres",
		"/usr/local/opt/postgresql*/bin/postgres",
		"/home/linuxbrew/.linuxbrew/opt/postgresql*/bin/postgres",
		"/Applications/Postgres.app/Contents/Versions/*/bin/postgres",
	) {
		dirs = append(dirs, filepath.Dir(server))
	}
	return dirs
}

func glob(patterns ...string) (paths []string) {
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(pattern) // fails only on a bad pattern
		paths = append(paths, matches...)
	}
	return paths
}

var postgresVersion = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

func inspect(ctx context.Context, owner *account, bin string) (installation, error) {
	bin, err := filepath.Abs(bin)
	if err != nil {
		return installation{}, err
	}
	server := filepath.Join(bin, "postgres")
	if !exists(server) || !exists(filepath.Join(bin, "initdb")) {
		return installation{}, fmt.Errorf("%s does not hold postgres and initdb: name the bin directory of a PostgreSQL server", bin)
	}
	if !owner.reaches(ctx, server) {
		return installation{}, fmt.Errorf("PostgreSQL refuses to run as root, and user %s cannot reach %s: install it where every user can, such as under /opt", owner.name, server)
	}
	banner, err := owner.adopt(exec.CommandContext(ctx, server, "--version")).CombinedOutput()
	match := postgresVersion.FindSubmatch(banner)
	if err != nil || match == nil {
		return installation{}, fmt.Errorf("%s --version gave no version:\n%s", server, lastLines(string(banner)))
	}
	major, err := strconv.Atoi(string(match[1]))
	return installation{bin: bin, major: major}, err
}
