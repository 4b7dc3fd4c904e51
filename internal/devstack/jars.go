package devstack

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"

	"github.com/outbox/outbox/connect"
)

const lockRetry = 200 * time.Millisecond

// cachedJars returns the directory that holds what connect/pom.xml pins. It is named
// after the pom and appears by a rename, so it is never stale or half filled.
func cachedJars(ctx context.Context, progress func(string)) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("find a place for the Kafka jars: %w", err)
	}
	digest := sha256.Sum256([]byte(connect.POM))
	jars := filepath.Join(cache, "outbox", fmt.Sprintf("jars-%x", digest[:6]))
	if exists(jars) {
		return jars, nil
	}
	if err := os.MkdirAll(filepath.Dir(jars), 0o750); err != nil {
		return "", err
	}

	progress("fetching Kafka and Debezium with Maven, once, into " + jars)
	lock := flock.New(jars + ".lock")
	if _, err := lock.TryLockContext(ctx, lockRetry); err != nil {
		return "", fmt.Errorf("wait for another download of the jars: %w", err)
	}
	defer lock.Close()
	if exists(jars) {
		return jars, nil
	}
	return jars, fetchJars(ctx, jars, progress)
}

func fetchJars(ctx context.Context, jars string, progress func(string)) error {
	maven, err := exec.LookPath("mvn")
	if err != nil {
		return fmt.Errorf("the Kafka jars are fetched with Maven, and mvn is not on PATH: %s", installHint("maven", "maven"))
	}
	project := jars + ".partial"
	if err := os.RemoveAll(project); err != nil {
		return err
	}
	if err := os.Mkdir(project, 0o750); err != nil {
		return err
	}
	defer os.RemoveAll(project)
	if err := os.WriteFile(filepath.Join(project, "pom.xml"), []byte(connect.POM), 0o600); err != nil {
		return err
	}
	downloads := &downloadCounter{progress: progress}
	for _, profile := range []string{"kafka", "debezium"} {
		cmd := exec.Command(maven, "--batch-mode", "--strict-checksums", "-P", profile, "package")
		cmd.Dir = project
		if err := run(ctx, "mvn", cmd, downloads); err != nil {
			return fmt.Errorf("fetch the %s jars: %w", profile, err)
		}
	}
	return os.Rename(filepath.Join(project, "target"), jars)
}

// downloadCounter turns Maven's output into an occasional line of progress.
type downloadCounter struct {
	progress func(string)
	files    int
}

func (d *downloadCounter) Write(output []byte) (int, error) {
	const reportEvery = 50
	for range bytes.Count(output, []byte("Downloaded from")) {
		if d.files++; d.files%reportEvery == 0 {
			d.progress(fmt.Sprintf("fetched %d files", d.files))
		}
	}
	return len(output), nil
}

func installHint(aptPackage, brewFormula string) string {
	if runtime.GOOS == "darwin" {
		return "run `brew install " + brewFormula + "`"
	}
	return "run `apt-get install " + aptPackage + "` or your system's equivalent"
}
