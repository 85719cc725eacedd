// Package postgres keeps a store in PostgreSQL, where several processes can share it.
// Nothing that matters for correctness lives in a connection, so it works behind PgBouncer.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"

	"pawl.dev/pawl/internal/store/backend"
)

const (
	// DefaultMaxConnections is the most that one process opens unless told otherwise.
	DefaultMaxConnections = 20
	// controlConnections serve the committer, the follower and the signals to peers. One more listens.
	controlConnections = 3
	// MinConnections leaves one for reading values.
	MinConnections = controlConnections + 2

	connectTimeout = 5 * time.Second
)

// Config says how to reach the database.
type Config struct {
	// URL is a libpq connection URL, with any TLS settings.
	URL string
	// MaxConnections is raised to MinConnections.
	MaxConnections int
	// MaxLifetime and MaxIdleTime retire connections. By default only idleness does, after two minutes.
	MaxLifetime, MaxIdleTime time.Duration
}

// DB is a backend.Backend.
type DB struct {
	// The pools are separate so that a burst of lists cannot hold up a commit.
	control, bulk *pgxpool.Pool
	peers         *peers
	reserve       reserve
	// namesLost is set once a connection that seemed direct has lost a named statement, or found another's.
	namesLost atomic.Bool
}

var _ backend.Backend = (*DB)(nil)

// Open checks the configuration. Connections are made when they are needed.
func Open(ctx context.Context, config Config) (*DB, error) {
	bulk, err := pgxpool.ParseConfig(config.URL)
	if err != nil {
		return nil, fmt.Errorf("the PostgreSQL endpoint is not valid: %w", err)
	}
	configureConnections(bulk.ConnConfig)
	bulk.MaxConns = int32(max(MinConnections, cmp.Or(config.MaxConnections, DefaultMaxConnections)) - controlConnections - 1)
	bulk.MaxConnLifetime = cmp.Or(config.MaxLifetime, 100*365*24*time.Hour)
	bulk.MaxConnIdleTime = cmp.Or(config.MaxIdleTime, 2*time.Minute)
	bulk.AfterConnect = setUpConnection

	control := bulk.Copy()
	control.MaxConns = controlConnections
	control.BeforeConnect = forbidCancelRequests
	control.AfterConnect = setUpControlConnection

	db := &DB{reserve: reserve{resizing: semaphore.NewWeighted(1)}}
	ctx = context.WithoutCancel(ctx)
	if db.bulk, err = pgxpool.NewWithConfig(ctx, bulk); err != nil {
		return nil, err
	}
	if db.control, err = pgxpool.NewWithConfig(ctx, control); err != nil {
		db.bulk.Close()
		return nil, err
	}
	db.peers = newPeers(db.control)
	return db, nil
}

func configureConnections(config *pgx.ConnConfig) {
	// PgBouncer before 1.21 has no named statements, so only queryOften uses them.
	config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	config.StatementCacheCapacity = namedStatements
	// A pooled server connection may still be listening for someone else.
	config.OnNotification = func(*pgconn.PgConn, *pgconn.Notification) {}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	config.DialFunc = (&net.Dialer{
		Timeout:         config.ConnectTimeout,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 2 * time.Second, Count: 3},
	}).DialContext
	if config.ValidateConnect == nil {
		config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary
	}
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "pawl-store"
	}
}

func setUpConnection(ctx context.Context, conn *pgx.Conn) error {
	presizeArrays(conn.TypeMap())
	return detectDeadClient(ctx, conn)
}

func setUpControlConnection(ctx context.Context, conn *pgx.Conn) error {
	if err := setUpConnection(ctx, conn); err != nil {
		return err
	}
	return detectPooler(ctx, conn)
}

// detectDeadClient makes the server drop the lock of a host that has vanished in the middle of a request.
func detectDeadClient(ctx context.Context, conn *pgx.Conn) error {
	err := conn.PgConn().Exec(ctx, `SET tcp_keepalives_idle = 3; SET tcp_keepalives_interval = 1;
		SET tcp_keepalives_count = 5; SET tcp_user_timeout = 30000`).Close()
	if codeOf(err) != "" && !conn.IsClosed() {
		return nil // A hosted server or its proxy may forbid these. Peers throw out a stalled holder too.
	}
	return err
}

// forbidCancelRequests stops pgx from cancelling a query that it gives up on. If that
// were a commit waiting for its synchronous standby, it would become visible without it.
func forbidCancelRequests(_ context.Context, config *pgx.ConnConfig) error {
	var connected atomic.Bool
	dial := config.DialFunc
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		if connected.Load() {
			return nil, errors.New("commits are never cancelled")
		}
		return dial(ctx, network, address)
	}
	config.AfterConnect = func(context.Context, *pgconn.PgConn) error {
		connected.Store(true)
		return nil
	}
	return nil
}

// reconnect replaces every connection once it is not in use.
func (db *DB) reconnect() {
	db.control.Reset()
	db.bulk.Reset()
}

// Peers implements backend.Backend.
func (db *DB) Peers() <-chan struct{} { return db.peers.committed }

// Close ends all connections.
func (db *DB) Close() error {
	db.peers.close()
	db.control.Close()
	db.bulk.Close()
	return nil
}
