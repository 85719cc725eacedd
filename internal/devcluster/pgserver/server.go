// Package pgserver runs real PostgreSQL and PgBouncer servers on loopback for
// tests and benchmarks. They end when this process does, and run as the user
// nobody if this process is root.
package pgserver

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5"

	"pawl.dev/pawl/internal/devcluster/daemon"
)

const (
	dataDir       = "data"
	adminRole     = "postgres"
	adminDatabase = "postgres"
	ownerRole     = "pawl"
	withoutTLS    = "sslmode=disable"
)

// Server is one PostgreSQL instance. Its methods may be called concurrently.
type Server struct {
	cluster
	daemon *daemon.Daemon
	// standbyName is empty unless StartStandby made this server.
	standbyName string
}

// cluster is what a server has in common with its standbys.
type cluster struct {
	programs      string
	options       Options
	adminPassword string
	ownerPassword string
}

// Start makes an empty server and waits until it accepts connections. ctx bounds
// only that wait. If PostgreSQL cannot be had, the error matches daemon.ErrUnavailable.
func Start(ctx context.Context, options Options) (*Server, error) {
	programs, err := findPostgreSQL(ctx)
	if err != nil {
		return nil, err
	}
	process, err := daemon.New("pgserver")
	if err != nil {
		return nil, err
	}
	shared := cluster{programs: programs, options: options, adminPassword: rand.Text(), ownerPassword: rand.Text()}
	s := &Server{cluster: shared, daemon: process}
	if err := s.initialize(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Server) initialize(ctx context.Context) error {
	const passwordFile = "password"
	if err := s.daemon.Write(map[string]string{passwordFile: s.adminPassword}); err != nil {
		return err
	}
	args := []string{
		"--pgdata", dataDir, "--username", adminRole, "--pwfile", passwordFile,
		"--auth", "scram-sha-256", "--encoding", "UTF8", "--locale", "C",
	}
	if !s.options.Durable {
		args = append(args, "--no-sync")
	}
	if err := s.daemon.Run(s.daemon.Command(ctx, s.Program("initdb"), args...)); err != nil {
		return err
	}
	if err := s.daemon.Write(s.options.files()); err != nil {
		return err
	}
	if err := s.Resume(ctx); err != nil {
		return err
	}
	return s.exec(ctx, fmt.Sprintf("CREATE ROLE %s LOGIN CREATEDB PASSWORD '%s'", ownerRole, s.ownerPassword))
}

// NewDatabase makes an empty database and returns its URL.
func (s *Server) NewDatabase(ctx context.Context) (string, error) {
	name, err := s.createDatabase(ctx)
	if err != nil {
		return "", err
	}
	return s.URL(name), nil
}

func (s *Server) createDatabase(ctx context.Context) (name string, err error) {
	name = uniqueName("db")
	return name, s.exec(ctx, fmt.Sprintf("CREATE DATABASE %s OWNER %s", name, ownerRole))
}

// uniqueName returns an identifier that needs no quotes.
func uniqueName(prefix string) string { return prefix + "_" + strings.ToLower(rand.Text()[:12]) }

// DatabaseName returns the database that one of this package's URLs names.
func DatabaseName(databaseURL string) string {
	parsed, err := url.Parse(databaseURL)
	if err != nil {
		return ""
	}
	return strings.TrimPrefix(parsed.Path, "/")
}

// URL connects as the owner of the new databases, who may create more but is no
// superuser. With Options.TLS it has no query, which leaves sslmode and the files to the caller.
func (s *Server) URL(database string) string {
	query := withoutTLS
	if s.options.TLS != nil {
		query = ""
	}
	return formatURL(s.owner(), s.Addr(), database, query)
}

// AdminURL connects as the superuser, who never needs TLS.
func (s *Server) AdminURL(database string) string {
	return formatURL(url.UserPassword(adminRole, s.adminPassword), s.Addr(), database, withoutTLS)
}

func (s *Server) owner() *url.Userinfo { return url.UserPassword(ownerRole, s.ownerPassword) }

func formatURL(user *url.Userinfo, addr, database, query string) string {
	return (&url.URL{Scheme: "postgres", User: user, Host: addr, Path: "/" + database, RawQuery: query}).String()
}

// Addr returns the host and port, which stay the same until Close.
func (s *Server) Addr() string { return s.daemon.Addr() }

// Program returns the path of a program of the server's release, such as pg_dump.
func (s *Server) Program(name string) string { return filepath.Join(s.programs, name) }

// DataDir returns the folder of the server's files.
func (s *Server) DataDir() string { return s.daemon.Path(dataDir) }

// Log returns all that the server has logged.
func (s *Server) Log() string { return s.daemon.Log() }

// Stop disconnects the clients and shuts down cleanly.
func (s *Server) Stop(ctx context.Context) error { return s.daemon.End(ctx, syscall.SIGINT) }

// Crash shuts down at once, so that Resume has to recover from the write-ahead log.
func (s *Server) Crash(ctx context.Context) error { return s.daemon.End(ctx, syscall.SIGQUIT) }

// Resume starts the server after Stop or Crash, and waits until it accepts connections.
func (s *Server) Resume(ctx context.Context) error {
	ready := func(ctx context.Context) error { return s.exec(ctx, "SELECT") }
	return s.daemon.Launch(ctx, ready, s.Program("postgres"), "-D", dataDir, "-p", strconv.Itoa(s.daemon.Port()))
}

// Close ends the server and deletes its data. Standbys and bouncers are closed separately.
func (s *Server) Close() error { return s.daemon.Close(syscall.SIGQUIT) }

func (s *Server) connect(ctx context.Context) (*pgx.Conn, error) {
	// Setting a server up must not wait for a synchronous standby that comes later.
	return pgx.Connect(ctx, s.AdminURL(adminDatabase)+"&synchronous_commit=local")
}

// exec runs statements as the superuser, each in its own transaction.
func (s *Server) exec(ctx context.Context, statements ...string) error {
	conn, err := s.connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for _, statement := range statements {
		if _, err := conn.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// require runs a query for one boolean as the superuser, and fails unless it is true.
func (s *Server) require(ctx context.Context, query string) error {
	conn, err := s.connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	var holds bool
	if err := conn.QueryRow(ctx, query).Scan(&holds); err != nil {
		return err
	}
	if !holds {
		return fmt.Errorf("%s is false", query)
	}
	return nil
}
