// Package mysql keeps a store in MySQL or MariaDB, where several processes can share it.
// It needs tables and nothing else: no routine, no trigger and no right beyond its database.
package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync/atomic"
	"time"

	gomysql "github.com/go-sql-driver/mysql"
	"golang.org/x/sync/semaphore"

	"pawl.dev/pawl/internal/store/backend"
)

const (
	defaultMaxConnections = 20
	// controlConnections serve the committer, the follower and the checks.
	controlConnections = 3
	minBulkConnections = 2
)

// Config says how to reach the database.
type Config struct {
	Driver *gomysql.Config
	// ReadOnly is for reading a snapshot, which a replica or a server with any settings can give.
	ReadOnly bool
	// MaxConnections is raised to five.
	MaxConnections int
	// MaxLifetime and MaxIdleTime retire connections. By default only idleness does, after two minutes.
	MaxLifetime, MaxIdleTime time.Duration
}

// DB is a backend.Backend.
type DB struct {
	config Config
	// The pools are separate so that a burst of lists cannot hold up a commit.
	control, bulk *sql.DB
	// generation is raised to retire every connection, when the endpoint may have come to mean another server.
	generation atomic.Int64
	reserve    reserve
	// lastFull is when a commit last found the disk full.
	lastFull atomic.Pointer[time.Time]
	// peers never signals, since MySQL has no notifications. The store's poll finds other processes' commits.
	peers chan struct{}
}

var _ backend.Backend = (*DB)(nil)

// Open checks the configuration. Connections are made when they are needed.
func Open(config Config) (*DB, error) {
	plain, err := NewConnector(config.Driver)
	if err != nil {
		return nil, err
	}
	db := &DB{config: config, reserve: reserve{resizing: semaphore.NewWeighted(1)}, peers: make(chan struct{})}
	pool := func(size int, session string) *sql.DB {
		pool := sql.OpenDB(&storeConnector{Connector: plain, db: db, session: session})
		pool.SetMaxOpenConns(size)
		pool.SetMaxIdleConns(size)
		pool.SetConnMaxLifetime(config.MaxLifetime)
		pool.SetConnMaxIdleTime(cmp.Or(config.MaxIdleTime, 2*time.Minute))
		return pool
	}
	db.control = pool(controlConnections, controlSession)
	db.bulk = pool(max(minBulkConnections, cmp.Or(config.MaxConnections, defaultMaxConnections)-controlConnections), "")
	return db, nil
}

// with lends a connection. After an error it is closed, which undoes whatever the statements left half done.
func (db *DB) with(ctx context.Context, pool *sql.DB, use func(*sql.Conn) error) error {
	conn, err := pool.Conn(ctx)
	if err != nil {
		return explain(err)
	}
	defer conn.Close()
	err = explain(use(conn))
	if err != nil && !errors.Is(err, backend.ErrStale) && !errors.Is(err, backend.ErrKineData) {
		discard(conn)
	}
	// If this one has broken or leads to a replica, the others have probably gone the same way.
	if errors.Is(err, gomysql.ErrInvalidConn) || errors.Is(err, driver.ErrBadConn) || errors.Is(err, backend.ErrReadOnly) {
		db.generation.Add(1)
	}
	return err
}

func discard(conn *sql.Conn) { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) }

// scanner reads the result of one statement.
type scanner func(backend.Rows) error

func query(ctx context.Context, conn *sql.Conn, scan scanner, text string, arguments ...any) error {
	return queryAll(ctx, conn, []scanner{scan}, text, arguments...)
}

// queryAll gives each result to its scanner. If one fails, the rest is cut off, not read to its end.
func queryAll(ctx context.Context, conn *sql.Conn, scanners []scanner, text string, arguments ...any) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	rows, err := conn.QueryContext(ctx, text, arguments...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for _, scan := range scanners {
		if err := cmp.Or(scan(backend.Heard(ctx, rows)), rows.Err()); err != nil {
			cancel()
			return err
		}
		rows.NextResultSet()
	}
	return rows.Err()
}

// Peers implements backend.Backend.
func (db *DB) Peers() <-chan struct{} { return db.peers }

// Close ends all connections.
func (db *DB) Close() error { return errors.Join(db.control.Close(), db.bulk.Close()) }
