package spec

import (
	"errors"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// No error here quotes its input: a password cannot be found reliably in a malformed URL.

var (
	// postgresStart matches a URL or the key=value form. pgx reads other text, such as a JDBC URL, as settings for localhost.
	postgresStart = regexp.MustCompile(`^(postgres(ql)?://|\s*\w+\s*=)`)
	// splitPassword matches a URL whose password holds a bare /, ? or #. Parsers take part of that password for the host or path.
	splitPassword = regexp.MustCompile(`^\w+://[^/?#:]*:[^/?#]*[/?#][^=]*@`)
)

func parsePostgres(address Secret) (*pgconn.Config, error) {
	if text := string(address); postgresStart.MatchString(text) && !splitPassword.MatchString(text) {
		if config, err := pgconn.ParseConfig(text); err == nil {
			return config, nil
		}
	}
	return nil, errors.New("is not a usable PostgreSQL URL: write postgres://user:password@host:5432/database, " +
		"percent-encode special characters, and check its options and the files that they name")
}

// CheckDatabaseURL says what is wrong with a PostgreSQL URL, in words that follow its name.
func CheckDatabaseURL(address Secret) error {
	_, err := parsePostgres(address)
	return err
}

func parseHTTP(address Secret) (*url.URL, error) {
	u, err := url.Parse(string(address))
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" || splitPassword.MatchString(string(address)) {
		return nil, errors.New("is not a usable URL: write http://host:8083 or https://host:8083, and put a login under connect.auth")
	}
	return u, nil
}

func isBroker(address string) bool {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host, port = address, "9092"
	}
	number, err := strconv.ParseUint(port, 10, 16)
	return err == nil && number > 0 && (hostName.MatchString(host) || net.ParseIP(strings.Trim(host, "[]")) != nil)
}

// IsLoopback reports whether a host's name says that it is this machine.
func IsLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}
