package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// namedStatements is ample for the queries that go through queryOften.
	namedStatements = 8
	// directKey marks a connection that has one server process for life.
	directKey = "direct"
)

// detectPooler goes by the process ID that came with the login, which a pooler has to make up.
func detectPooler(ctx context.Context, conn *pgx.Conn) error {
	var pid uint32
	err := conn.QueryRow(ctx, `SELECT pg_backend_pid()`, pgx.QueryExecModeExec).Scan(&pid)
	conn.PgConn().CustomData()[directKey] = pid == conn.PgConn().PID()
	return err
}

// queryOften names its statement where that lasts, which spares the server parsing and planning it each time.
// Errors come from the rows.
func (db *DB) queryOften(ctx context.Context, conn *pgxpool.Conn, query string, arguments ...any) pgx.Rows {
	if conn.Conn().PgConn().CustomData()[directKey] == true && !db.namesLost.Load() {
		arguments = append([]any{pgx.QueryExecModeCacheStatement}, arguments...)
	}
	rows, _ := conn.Query(ctx, query, arguments...)
	return rows
}
