package pgserver

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"

	"pawl.dev/pawl/internal/devcluster/daemon"
)

// bouncerConfig keeps PgBouncer's defaults where a client could tell, such as
// its refusal of unknown startup parameters.
const bouncerConfig = `[databases]
* = host=%[1]s port=%[2]d

[pgbouncer]
listen_addr = %[1]s
listen_port = %[3]d
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users.txt
pool_mode = transaction
max_client_conn = 500
server_login_retry = 1
log_connections = 0
log_disconnections = 0
`

// Bouncer is a PgBouncer that pools by transaction, in front of all of one server's databases.
type Bouncer struct {
	server *Server
	daemon *daemon.Daemon
}

// StartBouncer starts a Bouncer. If PgBouncer is not installed, the error matches daemon.ErrUnavailable.
func (s *Server) StartBouncer(ctx context.Context) (*Bouncer, error) {
	if s.options.TLS != nil {
		return nil, errors.New("a bouncer cannot reach a server that demands TLS; start the server without Options.TLS")
	}
	program, err := findPgBouncer()
	if err != nil {
		return nil, err
	}
	process, err := daemon.New("pgserver")
	if err != nil {
		return nil, err
	}
	b := &Bouncer{server: s, daemon: process}
	err = process.Write(map[string]string{
		"pgbouncer.ini": fmt.Sprintf(bouncerConfig, daemon.Loopback, s.daemon.Port(), process.Port()),
		"users.txt":     fmt.Sprintf("%q %q\n", ownerRole, s.ownerPassword),
	})
	if err == nil {
		err = process.Launch(ctx, b.ping, program, "pgbouncer.ini")
	}
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func (b *Bouncer) ping(ctx context.Context) error {
	conn, err := pgconn.Connect(ctx, b.URL(adminDatabase))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return conn.Ping(ctx)
}

// URL is like Server.URL, but leads through the bouncer.
func (b *Bouncer) URL(database string) string {
	return formatURL(b.server.owner(), b.Addr(), database, withoutTLS)
}

// Addr returns the host and port.
func (b *Bouncer) Addr() string { return b.daemon.Addr() }

// Close ends the bouncer and its connections.
func (b *Bouncer) Close() error { return b.daemon.Close(syscall.SIGKILL) }
