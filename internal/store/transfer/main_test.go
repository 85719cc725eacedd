package transfer

import (
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	gomysql "github.com/go-sql-driver/mysql"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"pawl.dev/pawl/internal/devcluster/mysqlserver"
	"pawl.dev/pawl/internal/devcluster/pgserver"
	"pawl.dev/pawl/internal/store/backend"
	"pawl.dev/pawl/internal/store/mysql"
	"pawl.dev/pawl/internal/store/postgres"
	"pawl.dev/pawl/internal/store/sqlite"
)

func TestMain(m *testing.M) {
	code := m.Run()
	pgserver.CloseShared()
	mysqlserver.CloseShared()
	os.Exit(code)
}

// failer is what testing.T and rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func wantError(t failer, err, kind error, text string) {
	t.Helper()
	if err == nil || (kind != nil && !errors.Is(err, kind)) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want one that is %v and says %q", err, kind, text)
	}
}

// eachKind runs test on each kind of database. fresh makes an empty one.
func eachKind(t *testing.T, test func(t *testing.T, fresh func() Database)) {
	t.Parallel()
	for name, fresh := range map[string]func(*testing.T) Database{
		"SQLite":     newSQLite,
		"MySQL":      func(t *testing.T) Database { return mysqlAt(t, mysqlserver.Database(t)) },
		"PostgreSQL": func(t *testing.T) Database { return PostgreSQL{URL: pgserver.Database(t)} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, func() Database { return fresh(t) })
		})
	}
}

func newSQLite(t *testing.T) Database {
	db := SQLite{Path: filepath.Join(t.TempDir(), "a b?#%", "state.db")}
	must(t, db.create(t.Context()))
	return db
}

func mysqlAt(t *testing.T, url string) Database {
	config, err := gomysql.ParseDSN(strings.TrimPrefix(url, "mysql://"))
	must(t, err)
	return MySQL{Config: config}
}

func storeIn(t *testing.T, db Database) backend.Backend {
	t.Helper()
	var store backend.Backend
	var err error
	switch db := db.(type) {
	case SQLite:
		store, err = sqlite.Open(t.Context(), sqlite.Config{Path: db.Path, NoSync: true})
	case MySQL:
		store, err = mysql.Open(mysql.Config{Driver: db.Config})
	case PostgreSQL:
		store, err = postgres.Open(t.Context(), postgres.Config{URL: db.URL})
	}
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

func execute(t *testing.T, db Database, statement string) {
	t.Helper()
	must(t, db.transact(t.Context(), readWrite, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(t.Context(), statement)
		return err
	}))
}

func number(t *testing.T, db Database, query string) (result int64) {
	t.Helper()
	must(t, db.transact(t.Context(), readOnly, func(tx *sql.Tx) error {
		return tx.QueryRowContext(t.Context(), query).Scan(&result)
	}))
	return result
}

// contents is all that a transfer carries.
type contents struct {
	Revision int64
	Leases   []backend.Lease
	Records  []backend.Record
}

func record(key, value string, create, revision, version, lease int64) backend.Record {
	return backend.Record{Value: []byte(value), Entry: backend.Entry{
		Key: key, Ref: backend.Ref{Revision: revision}, CreateRevision: create, Version: version, Lease: lease,
	}}
}

func read(t *testing.T, store backend.Backend) (found contents) {
	t.Helper()
	must(t, store.Snapshot(t.Context(), backend.Visitor{
		Values: true,
		Head: func(head backend.Mark, leases []backend.Lease) error {
			found.Revision, found.Leases = head.Revision, leases
			return nil
		},
		Record: func(record backend.Record) error {
			found.Records = append(found.Records, record)
			return nil
		},
	}))
	return found
}

func seed(t *testing.T, store backend.Backend, with contents) {
	t.Helper()
	must(t, store.Seed(t.Context(), true, func(add func(backend.Record) error) (backend.Origin, error) {
		for _, record := range with.Records {
			must(t, add(record))
		}
		return backend.Origin{Revision: with.Revision, Leases: with.Leases}, nil
	}))
}

// markServed adds a commit that moves the head to revision.
func markServed(t *testing.T, store backend.Backend, revision int64) {
	t.Helper()
	head, err := headOf(t.Context(), store)
	must(t, err)
	commit := &backend.Commit{Mark: head.Next(), Parent: head.Token}
	commit.Revision = revision
	must(t, store.Append(t.Context(), commit))
}

func wantContents(t failer, got, want contents) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(),
		cmpopts.IgnoreFields(backend.Lease{}, "Deadline"), cmpopts.IgnoreFields(backend.Ref{}, "Ordinal"),
		cmpopts.SortSlices(func(a, b backend.Record) bool { return a.Key < b.Key }),
	); diff != "" {
		t.Fatalf("the contents differ (-want +got):\n%s", diff)
	}
}

// whenSaid runs an action in the middle of a transfer, as the stage of that name ends.
type whenSaid struct {
	stage  string
	action func()
}

func (w whenSaid) Write(line []byte) (int, error) {
	if strings.HasPrefix(string(line), w.stage) {
		w.action()
	}
	return len(line), nil
}

func after(stage string, action func()) Options {
	return Options{Progress: Progress{Out: whenSaid{stage, action}}}
}
