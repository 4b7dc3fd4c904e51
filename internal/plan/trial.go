package plan

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/outbox/outbox/internal/connectors"
	"github.com/outbox/outbox/internal/pipeline"
	"github.com/outbox/outbox/internal/spec"
)

// trial is what a worker found when it tried a config.
type trial struct {
	// errors holds one line for each setting that the worker rejects.
	errors []string
	// elsewhere is set when the worker logged in, but not to the file's database.
	elsewhere bool
}

// try has the worker validate a config that is to replace stored, which is nil for a new connector.
func try(ctx context.Context, p *pipeline.Pipeline, config connectors.Config, stored *connectors.Connector) (t trial, err error) {
	if t.errors, err = validate(ctx, p, config); err != nil || len(t.errors) > 0 {
		return t, err
	}
	if stored != nil && address(stored.Config) == address(config) || sharesOurView(p) {
		return t, nil
	}
	// This process may be too slow to see one login. And any signal cuts the server's delay short, as DDL elsewhere on it
	// does, so only a login that lasted counts as missed.
	const enough, patience = 3, 30 * time.Second
	for missed, deadline := 0, time.Now().Add(patience); !t.elsewhere && time.Now().Before(deadline); {
		began := time.Now()
		if unseen, err := logsInUnseen(ctx, p, config); err != nil || !unseen {
			return t, err
		}
		if time.Since(began) >= loginDelay {
			missed++
		}
		t.elsewhere = missed == enough
	}
	return t, nil
}

const loginDelay = time.Second

func validate(ctx context.Context, p *pipeline.Pipeline, config connectors.Config) (problems []string, err error) {
	validation, err := p.Connect.Validate(ctx, config)
	if refusal, ok := errors.AsType[*connectors.Refusal](err); ok && refusal.Status == http.StatusBadRequest {
		return []string{"config: " + refusal.Message}, nil
	}
	for _, key := range slices.Sorted(maps.Keys(validation.Errors)) {
		problems = append(problems, key+": "+strings.Join(validation.Errors[key], "; "))
	}
	return problems, err
}

// sharesOurView reports whether the worker is on this machine, and is given the address that we use.
func sharesOurView(p *pipeline.Pipeline) bool {
	ours, theirs := p.DB.Config().ConnConfig, p.Spec.Connect.Database
	worker, err := url.Parse(p.Connect.URL())
	return err == nil && spec.IsLoopback(worker.Hostname()) && theirs.Host == ours.Host && theirs.Port == ours.Port && theirs.Name == ours.Database
}

// A login holds this lock on its database until it is complete.
const loggingIn = `
select array(select pid from pg_locks where locktype = 'object' and classid = 'pg_database'::regclass and mode = 'RowExclusiveLock'
             and objid = (select oid from pg_database where datname = current_database()))`

// logsInUnseen watches for the worker's login. Addresses cannot tell whether it means our database: it may know the
// same server by another name, or another by the same. A validation runs no SQL of ours, and is too brief to be seen,
// so it is asked to draw its login out.
func logsInUnseen(ctx context.Context, p *pipeline.Pipeline, config connectors.Config) (bool, error) {
	config = maps.Clone(config)
	options := "-c post_auth_delay=" + strconv.Itoa(int(loginDelay.Seconds()))
	config["database.options"], config["driver.options"] = options, options
	var problems []string
	validated := make(chan error, 1)
	go func() {
		var err error
		problems, err = validate(ctx, p, config)
		validated <- err
	}()

	var before []int32
	for {
		var now []int32
		if err := p.DB.QueryRow(ctx, loggingIn).Scan(&now); err != nil {
			return false, err
		}
		if slices.ContainsFunc(now, func(pid int32) bool { return slices.Contains(before, pid) }) {
			return false, <-validated
		}
		select {
		case err := <-validated:
			// Where a proxy refuses the option, nothing has been learnt.
			return err == nil && len(problems) == 0, err
		case <-time.After(loginDelay / 5):
			before = now
		}
	}
}
