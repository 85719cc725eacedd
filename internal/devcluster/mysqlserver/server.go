// Package mysqlserver runs real MariaDB or MySQL servers on loopback for tests and benchmarks.
package mysqlserver

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"github.com/go-sql-driver/mysql"

	"pawl.dev/pawl/internal/devcluster/daemon"
)

const (
	configFile   = "my.cnf"
	accountsFile = "accounts.sql"
	adminUser    = "admin"
	ownerUser    = "pawl"
	scheme       = "mysql://"
)

// Server is one instance. Its methods may be called concurrently.
type Server struct {
	cluster
	daemon *daemon.Daemon
}

// cluster is what a server has in common with its replicas.
type cluster struct {
	release
	options       Options
	adminPassword string
	ownerPassword string
}

// Start makes an empty server and waits until it accepts connections. ctx bounds
// only that wait. If no server can be had, the error matches daemon.ErrUnavailable.
func Start(ctx context.Context, options Options) (*Server, error) {
	found, err := findRelease(ctx)
	if err != nil {
		return nil, err
	}
	return cluster{release: found, options: options, adminPassword: rand.Text(), ownerPassword: rand.Text()}.start(ctx)
}

func (c cluster) start(ctx context.Context) (*Server, error) {
	process, err := daemon.New("mysqlserver")
	if err != nil {
		return nil, err
	}
	s := &Server{cluster: c, daemon: process}
	if err := s.initialize(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Server) initialize(ctx context.Context) error {
	if err := s.daemon.Write(s.files()); err != nil {
		return err
	}
	install := s.daemon.Command(ctx, s.server, s.configFlag(), "--initialize-insecure")
	if s.mariaDB {
		install = s.daemon.Command(ctx, s.program("", "mariadb-install-db"), s.configFlag(), "--basedir="+s.base(), "--skip-test-db")
	}
	if err := s.daemon.Run(install); err != nil {
		return err
	}
	return s.launch(ctx, "--init-file="+s.daemon.Path(accountsFile))
}

func (s *Server) configFlag() string { return "--defaults-file=" + s.daemon.Path(configFile) }

func (s *Server) launch(ctx context.Context, flags ...string) error {
	ready := func(ctx context.Context) error { return s.Exec(ctx, "DO 0") }
	return s.daemon.Launch(ctx, ready, s.server, append([]string{s.configFlag()}, flags...)...)
}

// NewDatabase makes an empty database and returns its URL. Like most, it compares text without regard to case.
func (s *Server) NewDatabase(ctx context.Context) (string, error) {
	name := "db_" + strings.ToLower(rand.Text()[:12])
	return s.URL(name), s.Exec(ctx, "CREATE DATABASE "+name+" COLLATE utf8mb4_general_ci")
}

// DropDatabase deletes the database at one of this server's URLs.
func (s *Server) DropDatabase(ctx context.Context, url string) error {
	return s.Exec(ctx, "DROP DATABASE IF EXISTS "+DatabaseName(url))
}

// DatabaseName returns the database that one of this package's URLs names.
func DatabaseName(url string) string { return url[strings.LastIndex(url, "/")+1:] }

// URL is an endpoint as kine takes it, for a user who has all rights to the databases whose names begin with db, and no others.
func (s *Server) URL(database string) string { return s.url(ownerUser, s.ownerPassword, database) }

// AdminURL connects as a user with all rights, who never needs TLS.
func (s *Server) AdminURL(database string) string { return s.url(adminUser, s.adminPassword, database) }

func (s *Server) url(user, password, database string) string {
	return fmt.Sprintf("%s%s:%s@tcp(%s)/%s", scheme, user, password, s.Addr(), database)
}

// Connect returns a pool, which the caller closes, for one of this package's URLs. A query may hold several statements.
func Connect(url string) (*sql.DB, error) {
	config, err := mysql.ParseDSN(strings.TrimPrefix(url, scheme))
	if err != nil {
		return nil, err
	}
	config.MultiStatements, config.Logger = true, &mysql.NopLogger{}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

// Exec runs statements with all rights.
func (s *Server) Exec(ctx context.Context, statements string) error {
	db, err := Connect(s.AdminURL(""))
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.ExecContext(ctx, statements)
	return err
}

// Version returns what the server says of itself.
func (s *Server) Version() string { return s.version }

// IsMariaDB reports that the server is not MySQL.
func (s *Server) IsMariaDB() bool { return s.mariaDB }

// Addr returns the host and port, which stay the same until Close.
func (s *Server) Addr() string { return s.daemon.Addr() }

// DataDir returns the folder of the server's files.
func (s *Server) DataDir() string { return s.daemon.Path("data") }

// Log returns all that the server has logged.
func (s *Server) Log() string { return s.daemon.Log() }

// Dump returns a command that writes the database at url as SQL.
func (s *Server) Dump(ctx context.Context, url string) *exec.Cmd {
	return s.client(ctx, s.program("mysqldump", "mariadb-dump"), "--single-transaction", DatabaseName(url))
}

// Load returns a command that reads SQL into the database at url.
func (s *Server) Load(ctx context.Context, url string) *exec.Cmd {
	return s.client(ctx, s.program("mysql", "mariadb"), DatabaseName(url))
}

func (s *Server) client(ctx context.Context, program string, args ...string) *exec.Cmd {
	login := []string{"--no-defaults", "--host=" + daemon.Loopback, "--port=" + strconv.Itoa(s.daemon.Port()), "--user=" + adminUser}
	cmd := s.daemon.Command(ctx, program, append(login, args...)...)
	cmd.Env = append(cmd.Env, "MYSQL_PWD="+s.adminPassword)
	return cmd
}

// Stop disconnects the clients and shuts down cleanly.
func (s *Server) Stop(ctx context.Context) error { return s.daemon.End(ctx, syscall.SIGTERM) }

// Crash kills the server, so that Resume has to recover from the redo log.
func (s *Server) Crash(ctx context.Context) error { return s.daemon.End(ctx, syscall.SIGKILL) }

// Resume starts the server after Stop or Crash, and waits until it accepts connections.
func (s *Server) Resume(ctx context.Context) error { return s.launch(ctx) }

// Close ends the server and deletes its data. Replicas are closed separately.
func (s *Server) Close() error { return s.daemon.Close(syscall.SIGKILL) }
