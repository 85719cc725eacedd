package transfer

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"pawl.dev/pawl/internal/devcluster/mysqlserver"
	"pawl.dev/pawl/internal/store/backend"
)

// oldKine fills db with every odd row that kine has written, in the table of its early releases.
func oldKine(t *testing.T, db Database) Database {
	columns := `id INTEGER PRIMARY KEY AUTOINCREMENT, name INTEGER, value BLOB, old_value BLOB`
	switch db.(type) {
	case MySQL:
		columns = `id integer AUTO_INCREMENT PRIMARY KEY, name varchar(630) COLLATE latin1_bin, value mediumblob, old_value mediumblob`
	case PostgreSQL:
		columns = `id serial PRIMARY KEY, name varchar(630) COLLATE "und-x-icu", value bytea, old_value bytea`
	}
	execute(t, db, `CREATE TABLE kine (`+columns+`, created integer, deleted integer,
			create_revision integer, prev_revision integer, lease integer)`)
	execute(t, db, `INSERT INTO kine (id, name, created, deleted, create_revision, prev_revision, lease, value) VALUES
		(1, 'compact_rev_key', 1, 0, 0, 6, 0, ''),
		(2, '/a', 1, 0, NULL, 0, NULL, 'first'),
		(3, '/A', 1, 0, 0, 0, 0, NULL),
		(4, 'gap-4', 0, 1, 0, 0, 0, NULL),
		(5, '/gone', 1, 0, 0, 0, 0, 'x'),
		(6, '/gone', 0, 1, 5, 5, 0, 'x'),
		(7, '/again', 0, 1, 5, 5, 0, 'old'),
		(9, '/again', 1, 0, 0, 7, 0, 'new'),
		(10, '/a', 0, 0, 2, 2, 0, 'second'),
		(11, '/event/é', 1, 0, 0, 0, 3660, 'e'),
		(12, '/event/-', 1, 0, 0, 0, 3660, 'f'),
		(13, '/master', 1, 0, 0, 0, 15, 'm'),
		(14, 'gap-year', 1, 0, 0, 0, 0, 'no filler'),
		(20, 'compact_rev_key_apiserver', 0, 0, 15, 15, 0, '41|6'),
		(2147483647, 'gap-2147483647', 0, 1, 0, 0, 0, NULL)`)
	return db
}

func oldKineContents() contents {
	return contents{
		Revision: 1 << 31,
		Leases:   []backend.Lease{{ID: 15, TTL: 15}, {ID: 3660, TTL: 3660}},
		Records: []backend.Record{
			record("/a", "second", 2, 10, 2, 0),
			record("/A", "", 3, 3, 1, 0),
			record("/again", "new", 9, 9, 1, 0),
			record("/event/é", "e", 11, 11, 1, 3660),
			record("/event/-", "f", 12, 12, 1, 3660),
			record("/master", "m", 13, 13, 1, 15),
			record("gap-year", "no filler", 14, 14, 1, 0),
			record("compact_rev_key", "6", 15, 20, 41, 0),
		},
	}
}

func openKine(t *testing.T, db Database) Source {
	t.Helper()
	source, err := OpenKine(t.Context(), db)
	must(t, err)
	return source
}

func TestImportReadsEveryKindOfRow(t *testing.T) {
	eachKind(t, func(t *testing.T, fresh func() Database) {
		kine := oldKine(t, fresh())
		source := openKine(t, kine)
		for _, db := range []Database{fresh(), kine} {
			to := storeIn(t, db)
			_, err := Import(t.Context(), source, to, Options{})
			must(t, err)
			got := read(t, to)
			wantContents(t, got, oldKineContents())
			if left := time.Until(got.Leases[1].Deadline); left < 50*time.Minute || left > 61*time.Minute {
				t.Errorf("a lease of 61 minutes has %v left", left)
			}
			must(t, to.Prepare(t.Context()))
		}
	})
}

// In the table that kine makes on MySQL, these rows are one key's.
func TestImportComparesNamesAsKineDid(t *testing.T) {
	t.Parallel()
	kine, to := mysqlAt(t, mysqlserver.Database(t)), storeIn(t, newSQLite(t))
	execute(t, kine, `CREATE TABLE kine (id serial PRIMARY KEY, name varchar(630) CHARACTER SET ascii,
			created integer, deleted integer, create_revision integer, lease integer, value mediumblob);
		INSERT INTO kine VALUES (1, '/a', 1, 0, 0, 0, 'old'), (2, '/A', 0, 0, 1, 0, 'new')`)
	_, err := Import(t.Context(), openKine(t, kine), to, Options{})
	must(t, err)
	wantContents(t, read(t, to), contents{Revision: 3, Records: []backend.Record{record("/A", "new", 1, 2, 2, 0)}})
}

func TestALoneNumberIsTheClaimsVersion(t *testing.T) {
	got := kineRow{id: 9, name: claimRow, createRevision: 4, value: []byte("17")}.record()
	want := record(compactKey, "0", 4, 9, 17, 0)
	wantContents(t, contents{Records: []backend.Record{got}}, contents{Records: []backend.Record{want}})
}

func TestImportOverAServedStoreRepeatsNoRevision(t *testing.T) {
	eachKind(t, func(t *testing.T, fresh func() Database) {
		source, to := openKine(t, oldKine(t, fresh())), storeIn(t, fresh())
		first, err := Import(t.Context(), source, to, Options{})
		must(t, err)
		markServed(t, to, first.Revision+5)
		_, err = Import(t.Context(), source, to, Options{})
		wantError(t, err, backend.ErrInUse, "--overwrite")
		second, err := Import(t.Context(), source, to, Options{Overwrite: true})
		must(t, err)
		if second.Revision <= first.Revision+6 {
			t.Errorf("a client that saw revision %d could go on watching at %d", first.Revision+5, second.Revision)
		}
	})
}

func TestImportOfAChangingSourceChangesNothing(t *testing.T) {
	eachKind(t, func(t *testing.T, fresh func() Database) {
		for _, test := range []struct {
			stage, change string
			kind          error
		}{
			{"Copying", `DELETE FROM kine WHERE id > 20`, ErrBusy},
			{"Reading the source", `DELETE FROM kine WHERE id > 20`, ErrBusy},
			// kine's ids can commit out of order, which leaves the head as it was.
			{"Copying", `INSERT INTO kine (id, name, created, deleted) VALUES (19, '/late', 1, 0)`, ErrMismatch},
			{"Copying", `UPDATE kine SET value = 'wen' WHERE id = 9`, ErrMismatch},
		} {
			kine, to := oldKine(t, fresh()), storeIn(t, fresh())
			seed(t, to, sample())
			_, err := Import(t.Context(), openKine(t, kine), to, after(test.stage, func() { execute(t, kine, test.change) }))
			wantError(t, err, test.kind, "stop ")
			wantContents(t, read(t, to), sample())
		}
	})
}

// spoil makes the database alter one value as it is stored.
func spoil(t *testing.T, db Database) {
	switch db.(type) {
	case MySQL:
		execute(t, db, `CREATE TRIGGER spoil BEFORE INSERT ON pawl_changes
			FOR EACH ROW SET NEW.value = IF(NEW.revision = 9, 'wen', NEW.value)`)
		return
	case SQLite:
		execute(t, db, `CREATE TRIGGER spoil AFTER INSERT ON pawl_changes
			BEGIN UPDATE pawl_changes SET value = x'77656e' WHERE revision = 9; END`)
		return
	}
	execute(t, db, `CREATE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.value := 'wen'; RETURN NEW; END $$`)
	execute(t, db, `CREATE TRIGGER spoil BEFORE INSERT ON pawl_changes
			FOR EACH ROW WHEN (NEW.revision = 9) EXECUTE FUNCTION spoil()`)
}

func TestACopyThatDiffersIsNotStored(t *testing.T) {
	eachKind(t, func(t *testing.T, fresh func() Database) {
		db := fresh()
		source, to := openKine(t, oldKine(t, fresh())), storeIn(t, db)
		seed(t, to, sample())
		spoil(t, db)
		_, err := Import(t.Context(), source, to, Options{})
		wantError(t, err, ErrMismatch, "nothing was stored")
		wantContents(t, read(t, to), sample())
	})
}

func TestACancelledImportLeavesNothing(t *testing.T) {
	eachKind(t, func(t *testing.T, fresh func() Database) {
		kine := oldKine(t, fresh())
		source, to := openKine(t, kine), storeIn(t, kine)
		ctx, cancel := context.WithCancel(t.Context())
		_, err := Import(ctx, source, to, after("Copying", cancel))
		wantError(t, err, context.Canceled, "")
		wantError(t, to.Prepare(t.Context()), backend.ErrKineData, "has not been imported")
	})
}

func TestOpenKineNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	text := filepath.Join(dir, "notes.txt")
	must(t, os.WriteFile(text, make([]byte, 4096), 0o600))
	for db, want := range map[Database]string{
		SQLite{Path: filepath.Join(dir, "missing.db")}: "there is no file",
		SQLite{Path: dir}:  "is not a file",
		SQLite{Path: text}: "not a database",
		newSQLite(t):       "no data of kine's",
	} {
		_, err := OpenKine(t.Context(), db)
		wantError(t, err, nil, want)
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("the folder now holds %v", entries)
	}
}
