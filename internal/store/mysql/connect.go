package mysql

import (
	"bufio"
	"cmp"
	"context"
	"database/sql/driver"
	"fmt"
	"net"
	"strings"
	"syscall"
	"time"

	gomysql "github.com/go-sql-driver/mysql"
)

const connectTimeout = 5 * time.Second

// plainSession undoes each of the server's defaults that would change what a statement does, or cut a long one short.
// In some character sets an escaped value could end its own quotes. A reader may be slow, as when a backup goes down a pipe.
const plainSession = `
SET NAMES utf8mb4;
SET sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', time_zone = '+00:00', autocommit = 1, completion_type = 'NO_CHAIN',
    unique_checks = 1, sql_safe_updates = 0, sql_big_selects = 1, sql_select_limit = 18446744073709551615,
    wait_timeout = 86400, net_write_timeout = 86400, lock_wait_timeout = 30
    /*!80000 , max_execution_time = 0, information_schema_stats_expiry = 0 */
    /*M! , max_statement_time = 0, idle_transaction_timeout = 0, idle_readonly_transaction_timeout = 0,
           idle_write_transaction_timeout = 0 */;
SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED, READ WRITE`

// controlSession has a holder of the writers' lock that stops reading thrown out before those behind it give up.
const controlSession = identify + `
SET net_write_timeout = 3, net_read_timeout = 3, innodb_lock_wait_timeout = 5, lock_wait_timeout = 5`

// driverConn is all that database/sql uses of the driver's connections.
type driverConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ExecerContext
	driver.QueryerContext
	driver.NamedValueChecker
	driver.SessionResetter
	driver.Validator
}

// socket lets the driver see whether an idle connection has been closed.
type socket interface {
	net.Conn
	syscall.Conn
}

// bufferedSocket spares a list most of its system calls, since the driver reads 4 KiB at a time.
type bufferedSocket struct {
	socket
	replies *bufio.Reader
}

func (s bufferedSocket) Read(into []byte) (int, error) { return s.replies.Read(into) }

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 2 * time.Second, Count: 3},
	}
	conn, err := dialer.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return bufferedSocket{conn.(socket), bufio.NewReaderSize(conn, 128<<10)}, nil
}

type plainConnector struct {
	driver.Connector
	timeout time.Duration
}

// NewConnector makes connections that behave alike on every server, and take several statements in one query.
func NewConnector(config *gomysql.Config) (driver.Connector, error) {
	config = config.Clone()
	config.MultiStatements, config.InterpolateParams = true, true
	// Callers set the limits of time and size, and report the errors.
	config.ReadTimeout, config.WriteTimeout, config.MaxAllowedPacket = 0, 0, 1<<30
	config.RejectReadOnly, config.Logger = false, &gomysql.NopLogger{}
	config.ConnectionAttributes = cmp.Or(config.ConnectionAttributes, "program_name:pawl-store")
	config.DialFunc, config.Collation = dial, ""
	connector, err := gomysql.NewConnector(config)
	return plainConnector{connector, cmp.Or(config.Timeout, connectTimeout)}, err
}

func (c plainConnector) Connect(ctx context.Context) (driver.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, explain(err)
	}
	if _, err := conn.(driverConn).ExecContext(ctx, plainSession, nil); err != nil {
		conn.Close()
		return nil, explain(err)
	}
	return conn, nil
}

// storeConnector connects only to a server that is fit to hold a store.
type storeConnector struct {
	driver.Connector
	db      *DB
	session string
}

func (c *storeConnector) Connect(ctx context.Context) (driver.Conn, error) {
	generation := c.db.generation.Load()
	plain, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	conn := &storeConn{driverConn: plain.(driverConn), db: c.db, generation: generation}
	if !c.db.config.ReadOnly {
		err = checkSettings(ctx, conn)
	}
	if err == nil && c.session != "" {
		_, err = conn.ExecContext(ctx, c.session, nil)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// storeConn is a connection that is not used again once its generation has been retired.
type storeConn struct {
	driverConn
	db         *DB
	generation int64
}

func (c *storeConn) ResetSession(ctx context.Context) error {
	if c.generation != c.db.generation.Load() {
		return driver.ErrBadConn
	}
	return c.driverConn.ResetSession(ctx)
}

// CreateDatabase creates the database that config names, unless it exists. It refuses a replica, which would let root write.
func CreateDatabase(ctx context.Context, config *gomysql.Config) error {
	name := config.DBName
	config = config.Clone()
	config.DBName = ""
	connector, err := NewConnector(config)
	if err != nil {
		return err
	}
	plain, err := connector.Connect(ctx)
	if err != nil {
		return err
	}
	defer plain.Close()
	conn := plain.(driverConn)
	if _, err := checkPrimary(ctx, conn); err != nil {
		return err
	}
	if _, err := conn.ExecContext(ctx, "CREATE DATABASE IF NOT EXISTS `"+strings.ReplaceAll(name, "`", "``")+"`", nil); err != nil {
		return fmt.Errorf("the database %q does not exist and could not be created; create it, or correct the endpoint: %w",
			name, explain(err))
	}
	return nil
}
