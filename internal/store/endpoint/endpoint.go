// Package endpoint reads the database addresses that kine accepts, for SQLite, PostgreSQL and MySQL.
// Neither its errors nor any printed form of an Endpoint holds a password.
package endpoint

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"pawl.dev/pawl/internal/store/backend"
	"pawl.dev/pawl/internal/store/mysql"
	"pawl.dev/pawl/internal/store/postgres"
	"pawl.dev/pawl/internal/store/sqlite"
)

// Kind is a kind of database.
type Kind string

// The kinds that are served.
const (
	SQLite     Kind = "sqlite"
	PostgreSQL Kind = "postgres"
	MySQL      Kind = "mysql"
)

// Forms shows each kind of endpoint.
const Forms = "sqlite://PATH, postgres://USER:PASSWORD@HOST:PORT/DATABASE or mysql://USER:PASSWORD@tcp(HOST:PORT)/DATABASE"

const forms = "use " + Forms

// Endpoint is where a database is.
type Endpoint struct {
	kind     Kind
	path     string
	redacted string
	// These are indirect so that printing a struct that holds an Endpoint cannot show them.
	url   *string
	mysql func() mysqlSettings
}

// Trim drops the byte order mark and the space that an editor may have left in the file that text came from.
func Trim(text string) string { return strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF")) }

// Parse reads an endpoint, without touching the network or the disk. Empty text
// means SQLite at DefaultSQLitePath. files do not apply to SQLite.
func Parse(text string, files TLS) (Endpoint, error) {
	if text = Trim(text); text == "" {
		return parseSQLite("")
	}
	scheme, address, found := strings.Cut(text, "://")
	if !found {
		return Endpoint{}, errors.New("the endpoint has no scheme; " + forms)
	}
	// The scheme is quoted only when it is a known one: other text may be part of a password.
	switch scheme = strings.ToLower(scheme); scheme {
	case "sqlite":
		return parseSQLite(address)
	case "postgres", "postgresql":
		return parsePostgres(address, files)
	case "mysql":
		return parseMySQL(address, files)
	case "nats", "jetstream", "t4", "memory", "litestream":
		return Endpoint{}, fmt.Errorf("pawl-store does not support kine's %s:// endpoints; %s", scheme, forms)
	case "http", "https", "unix", "unixs":
		return Endpoint{}, fmt.Errorf("%s:// is the address of an etcd server, not of a database; %s", scheme, forms)
	}
	return Endpoint{}, errors.New("the endpoint has an unknown scheme; " + forms)
}

// Kind returns the kind of database.
func (e Endpoint) Kind() Kind { return e.kind }

// SQLitePath returns the file, which may be relative. It is empty for other kinds.
func (e Endpoint) SQLitePath() string { return e.path }

// PostgresURL returns the URL to connect with, password and TLS files included. It is empty for other kinds.
func (e Endpoint) PostgresURL() string {
	if e.url == nil {
		return ""
	}
	return *e.url
}

// String returns the endpoint in a form that is safe to log.
func (e Endpoint) String() string { return e.redacted }

// Options say how to open a database. Each zero value selects the backend's default.
type Options struct {
	// ReadOnly opens SQLite without locking or creating it, so beside a running store too.
	// It accepts a MySQL replica, and any settings.
	ReadOnly bool
	// The rest are for a server's connections.
	MaxConnections           int
	MaxLifetime, MaxIdleTime time.Duration
}

// Open returns the database, which the caller closes. A server is not contacted until it is used.
func (e Endpoint) Open(ctx context.Context, options Options) (db backend.Backend, err error) {
	switch e.kind {
	case SQLite:
		db, err = sqlite.Open(ctx, sqlite.Config{Path: e.path, ReadOnly: options.ReadOnly})
	case PostgreSQL:
		db, err = postgres.Open(ctx, postgres.Config{
			URL:            e.PostgresURL(),
			MaxConnections: options.MaxConnections, MaxLifetime: options.MaxLifetime, MaxIdleTime: options.MaxIdleTime,
		})
	case MySQL:
		config := mysql.Config{
			ReadOnly:       options.ReadOnly,
			MaxConnections: options.MaxConnections, MaxLifetime: options.MaxLifetime, MaxIdleTime: options.MaxIdleTime,
		}
		if config.Driver, err = e.MySQLConfig(); err == nil {
			db, err = mysql.Open(config)
		}
	}
	if err != nil {
		return nil, e.RedactError(err)
	}
	return db, nil
}

// RedactError rewrites pgx's complaint about PostgresURL, which quotes it. Other errors pass unchanged.
func (e Endpoint) RedactError(err error) error {
	invalid, ok := errors.AsType[*pgconn.ParseConfigError](err)
	if !ok {
		return err
	}
	safe := *invalid
	safe.ConnString = e.redacted
	return fmt.Errorf("correct the PostgreSQL endpoint or its TLS files: %w", &safe)
}
