package transfer

import (
	"fmt"
	"slices"
	"testing"

	"pawl.dev/pawl/internal/devcluster/mysqlserver"
	"pawl.dev/pawl/internal/devcluster/pgserver"
	"pawl.dev/pawl/internal/store/backend"
)

func TestExportReplacesAnOldTableOnlyWhenTold(t *testing.T) {
	eachKind(t, func(t *testing.T, fresh func() Database) {
		// These revisions need more bits than the old table has.
		const base = 1e15
		lease := importedLease(base, 60)
		want := contents{Revision: base + 1000, Leases: []backend.Lease{{ID: lease, TTL: 60}}}
		want.Records = append(want.Records, record(compactKey, "6", 15, 20, 41, 0), record("/empty", "", 3, 3, 1, 0))
		for i := range int64(3 * insertRows) {
			key := fmt.Sprintf("/'\"é %d", i)
			want.Records = append(want.Records, record(key, "\x00\xff", base+i, base+500+i, 2, lease*(i%2)))
		}
		from, kine := storeIn(t, fresh()), oldKine(t, fresh())
		seed(t, from, want)

		_, err := Export(t.Context(), from, kine, Options{})
		wantError(t, err, ErrKineInUse, "--overwrite")
		summary, err := Export(t.Context(), from, kine, Options{Overwrite: true})
		must(t, err)
		if floor := number(t, kine, `SELECT prev_revision FROM kine WHERE name = 'compact_rev_key'`); floor != want.Revision+1 {
			t.Errorf("kine's floor is %d after a head of %d", floor, want.Revision)
		}

		back := storeIn(t, fresh())
		_, err = Import(t.Context(), openKine(t, kine), back, Options{})
		must(t, err)
		want.Revision = summary.Revision + 1
		wantContents(t, read(t, back), want)
	})
}

func TestExportStaysAboveTheTableThatItReplaces(t *testing.T) {
	eachKind(t, func(t *testing.T, fresh func() Database) {
		from, kine := storeIn(t, fresh()), oldKine(t, fresh())
		seed(t, from, contents{Revision: 3})
		_, err := Export(t.Context(), from, kine, Options{Overwrite: true})
		must(t, err)
		floor := number(t, kine, `SELECT prev_revision FROM kine WHERE name = 'compact_rev_key'`)
		if floor <= oldKineContents().Revision {
			t.Errorf("kine's floor is only %d", floor)
		}
	})
}

func TestExportOfWhatKineCannotHold(t *testing.T) {
	eachKind(t, func(t *testing.T, fresh func() Database) {
		from, kine := storeIn(t, fresh()), oldKine(t, fresh())
		seed(t, from, sample())
		_, err := Export(t.Context(), from, kine, Options{Overwrite: true})
		wantError(t, err, nil, `kine cannot hold the key "\x00\xffbinary"`)
		if rows := number(t, kine, `SELECT count(*) FROM kine`); rows != 15 {
			t.Fatalf("a failed export left %d rows", rows)
		}

		twins := sample()
		twins.Records[slices.IndexFunc(twins.Records, func(r backend.Record) bool { return r.Key[0] == 0 })].Key = "other twin"
		seed(t, from, twins)
		kine = fresh()
		summary, err := Export(t.Context(), from, kine, Options{})
		must(t, err)
		if sum := number(t, kine, `SELECT sum(id) FROM kine WHERE name LIKE '%twin'`); summary.Renumbered != 1 || sum != 8+14 {
			t.Errorf("%d keys were renumbered, and the ids of the twins add up to %d", summary.Renumbered, sum)
		}
	})
}

func TestExportOfAChangingStoreChangesNothing(t *testing.T) {
	eachKind(t, func(t *testing.T, fresh func() Database) {
		from, kine := storeIn(t, fresh()), fresh()
		_, err := Export(t.Context(), from, kine, Options{})
		wantError(t, err, backend.ErrNoStore, "")

		seed(t, from, oldKineContents())
		_, err = Export(t.Context(), from, kine, after("Copying", func() { markServed(t, from, 1<<32) }))
		wantError(t, err, ErrBusy, "stop the API servers")
		_, err = OpenKine(t.Context(), kine)
		wantError(t, err, nil, "no data of kine's")
	})
}

func TestMovesCreateADatabaseAndWorkBehindPgBouncer(t *testing.T) {
	t.Parallel()
	server := pgserver.Shared(t)
	bounced := PostgreSQL{URL: pgserver.BouncedDatabase(t)}
	want, from := oldKineContents(), storeIn(t, newSQLite(t))
	seed(t, from, want)
	for kine, db := range map[Database]Database{
		PostgreSQL{URL: server.URL("new_for_kine")}: PostgreSQL{URL: server.URL("new_for_store")},
		bounced: bounced,
		mysqlAt(t, mysqlserver.Shared(t).URL("db-for`kine")): mysqlAt(t, mysqlserver.Shared(t).URL("db_for_store")),
	} {
		summary, err := Export(t.Context(), from, kine, Options{})
		must(t, err)
		source := openKine(t, kine)
		must(t, CheckStopped(t.Context(), db))
		to := storeIn(t, db)
		_, err = Import(t.Context(), source, to, Options{})
		must(t, err)
		want.Revision = summary.Revision + 1
		wantContents(t, read(t, to), want)
	}
}
