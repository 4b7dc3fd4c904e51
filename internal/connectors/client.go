// Package connectors is the Kafka Connect side of a pipeline: a client for the REST API,
// the Debezium config that a file stands for, and the lint of configs that people wrote.
package connectors

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/outbox/outbox/internal/spec"
	"github.com/outbox/outbox/internal/wait"
)

// maxAnswer is far above the listing of a worker with thousands of connectors.
const maxAnswer = 64 << 20

// Endpoint says where a Connect cluster is and how to log in to it.
type Endpoint struct {
	URL string      // may carry a path prefix, and a user and password
	TLS *tls.Config // nil trusts the system's roots

	User, Password string // basic authentication
	Token          string // bearer authentication

	// SendSecrets lets a config with a literal password go to a worker that is not on loopback.
	SendSecrets bool
}

// patience holds the client's time limits.
type patience struct {
	connect   time.Duration // for TCP, and again for TLS
	down      time.Duration // how long a refused or broken connection is tried again
	busy      time.Duration // how long a rebalance is waited out
	request   time.Duration // for one request
	silence   time.Duration // how long an answer may take before we ask whether the worker lives
	probe     time.Duration // for the answer to that question
	state     time.Duration // for a connector to reach a state
	staleness time.Duration // how long a status may still show the time before a change
	settle    time.Duration // how long a task that has just started is watched
	poll      time.Duration
}

// An unreachable worker is reported within 10 s: down+connect and silence+probe stay below that.
var defaultPatience = patience{
	connect:   7 * time.Second,
	down:      time.Second,
	busy:      2 * time.Minute,
	request:   100 * time.Second, // the worker gives up by itself after 90 s, and says why
	silence:   time.Second,
	probe:     8 * time.Second,
	state:     3 * time.Minute,
	staleness: 10 * time.Second,
	settle:    2 * time.Second,
	poll:      100 * time.Millisecond,
}

// Client calls one Connect cluster. It is safe for concurrent use.
// Every method that changes something may be repeated after a failure.
type Client struct {
	endpoint Endpoint // its URL holds no credentials
	http     *http.Client
	patience patience
}

// NewClient returns a client for the endpoint, without calling it.
func NewClient(e Endpoint) (*Client, error) {
	u, err := url.Parse(e.URL)
	if err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		// The URL is not shown: it may hold a password.
		return nil, errors.New("the URL of Connect must look like http://host:8083 or https://host:8083")
	}
	if u.User != nil && e.User == "" {
		e.User = u.User.Username()
		e.Password, _ = u.User.Password()
	}
	e.SendSecrets = e.SendSecrets || spec.IsLoopback(u.Hostname())
	u.User, u.RawQuery, u.Fragment = nil, "", ""
	e.URL = strings.TrimRight(u.String(), "/")

	return &Client{endpoint: e, patience: defaultPatience, http: &http.Client{
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: defaultPatience.connect}).DialContext,
			TLSClientConfig:     e.TLS,
			TLSHandshakeTimeout: defaultPatience.connect,
			IdleConnTimeout:     20 * time.Second, // below Jetty's 30 s
			MaxIdleConnsPerHost: 8,
		},
		// A redirect would carry a config, with its secrets, to a host that nobody named.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// URL returns the endpoint's address without credentials.
func (c *Client) URL() string { return c.endpoint.URL }

// Close closes idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

func (c *Client) get(ctx context.Context, path string, answer any) error {
	return c.call(ctx, http.MethodGet, path, nil, answer)
}

// submit is call for a body that holds a config. Every config leaves through here.
func (c *Client) submit(ctx context.Context, method, path string, config Config, body, answer any) error {
	if secrets := config.literalSecrets(); len(secrets) > 0 && !c.endpoint.SendSecrets {
		return fmt.Errorf("%s\n%s", literalCause(secrets), literalFix)
	}
	err := c.call(ctx, method, path, body, answer)
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		refusal.Message = config.scrub(refusal.Message)
	}
	return err
}

// call sends body, if any, as JSON and decodes the response into answer, if any.
func (c *Client) call(ctx context.Context, method, path string, body, answer any) error {
	var payload []byte
	if body != nil {
		var err error
		if payload, err = json.Marshal(body); err != nil {
			return err
		}
	}
	watched, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go c.cancelWhenSilent(watched, cancel)

	data, err := c.send(watched, method, path, payload)
	var refusal *Refusal
	switch {
	case err == nil:
	case errors.As(err, &refusal):
		return refusal
	case ctx.Err() != nil:
		return c.unreachable(context.Cause(ctx))
	case watched.Err() != nil:
		return c.unreachable(context.Cause(watched))
	default:
		return c.unreachable(err)
	}
	if answer != nil && json.Unmarshal(data, answer) != nil {
		return fmt.Errorf("%s does not answer %s %s as Kafka Connect does; check connect.url", c.URL(), method, path)
	}
	return nil
}

// send makes the request, again for as long as the failure is one that passes.
func (c *Client) send(ctx context.Context, method, path string, payload []byte) ([]byte, error) {
	req, err := retryablehttp.NewRequestWithContext(ctx, method, c.URL()+path, payload)
	if err != nil {
		return nil, err
	}
	c.setHeaders(req.Request)

	var data []byte
	var downSince time.Time
	start := time.Now()
	attempt := *c.http
	attempt.Timeout = c.patience.request
	retrying := retryablehttp.Client{
		HTTPClient:   &attempt,
		RetryWaitMin: c.patience.poll,
		RetryWaitMax: 10 * c.patience.poll,
		RetryMax:     1 << 20, // CheckRetry keeps the time
		Backoff: func(least, most time.Duration, n int, _ *http.Response) time.Duration {
			return retryablehttp.DefaultBackoff(least, most, n, nil) // a proxy's Retry-After may be hours
		},
		ErrorHandler: retryablehttp.PassthroughErrorHandler,
		CheckRetry: func(ctx context.Context, resp *http.Response, err error) (bool, error) {
			if err == nil {
				data, err = c.read(resp)
			}
			switch {
			case err == nil || ctx.Err() != nil:
				return false, err
			case isBusy(err):
				downSince = time.Time{}
				return time.Since(start) < c.patience.busy, err
			case downSince.IsZero():
				downSince = time.Now()
			}
			return mayComeBack(err) && time.Since(downSince) < c.patience.down, err
		},
	}
	resp, err := retrying.Do(req)
	if resp != nil {
		_ = resp.Body.Close()
	}
	return data, err
}

func (c *Client) setHeaders(req *http.Request) {
	req.Header.Set("Accept", "application/json")
	req.Header.Set("Content-Type", "application/json")
	switch e := c.endpoint; {
	case e.Token != "":
		req.Header.Set("Authorization", "Bearer "+e.Token)
	case e.User != "":
		req.SetBasicAuth(e.User, e.Password)
	}
}

// read returns the body of a success, or the refusal that the response stands for.
func (c *Client) read(resp *http.Response) ([]byte, error) {
	data, err := io.ReadAll(http.MaxBytesReader(nil, resp.Body, maxAnswer))
	if err != nil {
		return nil, err
	}
	if resp.StatusCode >= http.StatusMultipleChoices {
		return nil, c.refusal(resp.StatusCode, data)
	}
	return data, nil
}

// cancelWhenSilent tells a slow worker from a frozen one. A request may rightly wait 90 s for
// the worker's one herder thread, but the root resource answers without that thread.
func (c *Client) cancelWhenSilent(ctx context.Context, cancel context.CancelCauseFunc) {
	for wait.For(ctx, c.patience.silence) == nil {
		if c.isSilent(ctx) {
			cancel(fmt.Errorf("no answer in %s", c.patience.silence+c.patience.probe))
		}
	}
}

func (c *Client) isSilent(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, c.patience.probe)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.URL()+"/", nil)
	if err != nil {
		return false
	}
	c.setHeaders(req)
	resp, err := c.http.Do(req)
	if err != nil {
		return isTimeout(err)
	}
	_ = resp.Body.Close()
	return false
}
