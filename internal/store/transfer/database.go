package transfer

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // The driver.

	"pawl.dev/pawl/internal/store/postgres"
	"pawl.dev/pawl/internal/store/private"
)

const (
	connectTimeout  = 5 * time.Second
	applicationName = "pawl-store"
)

// Database is a SQL database that is reached directly, not as a store.
type Database interface {
	// transact runs use in one transaction on a new connection. One that does not write sees a snapshot.
	transact(ctx context.Context, access access, use func(*sql.Tx) error) error
	// create makes the database if it is missing.
	create(ctx context.Context) error
	// checkIdle gives ErrBusy if the other server is seen to be running on the database.
	checkIdle(ctx context.Context, other server) error
	dialect() dialect
}

type access bool

const (
	readOnly  access = false
	readWrite access = true
)

// dialect holds the statements about kine's table that differ between databases.
type dialect struct {
	hasTable string
	// createTable makes the table named filled. If that is not kine, publish puts it in kine's place.
	filled, createTable, publish string
	// setSequence takes the last id. It is empty if inserting has that effect.
	setSequence string
	// placeholder stands for an argument, counted from 1.
	placeholder func(int) string
	// longestName is in characters, or 0 for no limit.
	longestName int
}

func numbered(argument int) string { return "$" + strconv.Itoa(argument) }

func transact(ctx context.Context, db *sql.DB, options *sql.TxOptions, use func(*sql.Tx) error) error {
	defer db.Close()
	tx, err := db.BeginTx(ctx, options)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := use(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// PostgreSQL is the database at a libpq connection URL.
type PostgreSQL struct{ URL string }

func (PostgreSQL) dialect() dialect {
	return dialect{
		hasTable: `SELECT to_regclass('kine') IS NOT NULL`,
		filled:   "kine", placeholder: numbered,
		createTable: `CREATE TABLE kine (id bigserial PRIMARY KEY, name text COLLATE "C", created integer, deleted integer,
			create_revision bigint, prev_revision bigint, lease integer, value bytea, old_value bytea)`,
		setSequence: `SELECT setval(pg_get_serial_sequence('kine', 'id'), $1)`,
	}
}

func (p PostgreSQL) config() (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(p.URL)
	if err != nil {
		return nil, fmt.Errorf("the PostgreSQL endpoint is not valid: %w", err)
	}
	// PgBouncer before 1.21 has no named statements.
	config.DefaultQueryExecMode = pgx.QueryExecModeDescribeExec
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	config.RuntimeParams["application_name"] = applicationName
	return config, nil
}

func (p PostgreSQL) transact(ctx context.Context, access access, use func(*sql.Tx) error) error {
	config, err := p.config()
	if err != nil {
		return err
	}
	options := &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true}
	if access == readWrite {
		options = &sql.TxOptions{Isolation: sql.LevelReadCommitted}
	}
	return transact(ctx, stdlib.OpenDB(*config), options, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `SELECT set_config('statement_timeout', '0', true),
			set_config('lock_timeout', '30s', true),
			set_config('idle_in_transaction_session_timeout', '10min', true),
			CASE WHEN current_setting('synchronous_commit') = 'off'
			THEN set_config('synchronous_commit', 'on', true) END`); err != nil {
			return err
		}
		return use(tx)
	})
}

func (p PostgreSQL) create(ctx context.Context) error {
	if err := p.transact(ctx, readOnly, func(*sql.Tx) error { return nil }); !postgres.IsMissingDatabase(err) {
		return err
	}
	config, err := p.config()
	if err != nil {
		return err
	}
	return postgres.CreateDatabase(ctx, config)
}

// SQLite is the database in a file.
type SQLite struct{ Path string }

func (SQLite) dialect() dialect {
	return dialect{
		hasTable: `SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE name = 'kine')`,
		filled:   "kine", placeholder: numbered,
		createTable: `CREATE TABLE kine (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, created INTEGER, deleted INTEGER,
			create_revision INTEGER, prev_revision INTEGER, lease INTEGER, value BLOB, old_value BLOB)`,
	}
}

// resolve returns the path beside which SQLite keeps its journals.
func (s SQLite) resolve() (string, error) {
	path, err := filepath.Abs(s.Path)
	if err != nil {
		return "", err
	}
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return "", fmt.Errorf("there is no file %s; check the endpoint", path)
	case err != nil:
		return "", err
	case !info.Mode().IsRegular():
		return "", fmt.Errorf("%s is not a file; name the database, such as state.db", path)
	}
	return filepath.EvalSymlinks(path)
}

func (s SQLite) transact(ctx context.Context, access access, use func(*sql.Tx) error) error {
	path, err := s.resolve()
	if err != nil {
		return err
	}
	query := url.Values{"mode": {"ro"}, "_pragma": {"busy_timeout(5000)"}}
	switch {
	case access == readWrite:
		query.Set("mode", "rw")
		query.Set("_txlock", "immediate")
		query.Add("_pragma", "synchronous(FULL)")
	case !exists(path+"-wal") && !exists(path+"-journal"):
		// Even a reader would create a journal, which fails in a read-only folder.
		// A writer that comes meanwhile is noticed when the copy is verified.
		query.Set("immutable", "1")
	}
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: query.Encode()}).String())
	if err != nil {
		return err
	}
	return transact(ctx, db, nil, func(tx *sql.Tx) error {
		if access == readWrite {
			// kine leaves its file open to all.
			if err := private.Database(path); err != nil {
				return err
			}
		}
		return use(tx)
	})
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// create makes the file private, since it will hold Secrets.
func (s SQLite) create(context.Context) error {
	if err := os.MkdirAll(filepath.Dir(s.Path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(s.Path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return file.Close()
}
