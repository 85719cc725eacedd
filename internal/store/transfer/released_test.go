package transfer

import (
	"os"
	"testing"

	"pawl.dev/pawl/internal/store"
	"pawl.dev/pawl/internal/store/backend"
)

// Users have files like these, so a failure here is never cured by changing a fixture.

func TestVersion1BackupRestores(t *testing.T) {
	eachKind(t, func(t *testing.T, fresh func() Database) {
		file, err := os.Open("testdata/version1.backup")
		must(t, err)
		defer file.Close()
		db := storeIn(t, fresh())
		summary, err := Restore(t.Context(), db, file, Options{})
		must(t, err)
		want := sample()
		want.Revision = summary.Revision
		wantContents(t, read(t, db), want)
	})
}

func TestVersion1SQLiteStoreOpensWhole(t *testing.T) {
	t.Parallel()
	dump, err := os.ReadFile("testdata/version1.sql")
	must(t, err)
	file := newSQLite(t)
	execute(t, file, string(dump))
	db := storeIn(t, file)
	opened, err := store.Open(t.Context(), db, store.Options{})
	must(t, err)
	defer opened.Close()
	wantContents(t, read(t, db), sample())

	// Its history is there too.
	request := store.WatchRequest{Keys: backend.SingleKey("/registry/configmaps/default/kept"), Start: 5, WithPrev: true}
	watcher, err := opened.Watch(request, make(chan struct{}, 1))
	must(t, err)
	defer watcher.Close()
	events, err := watcher.Read(t.Context(), opened.Revision())
	must(t, err)
	if len(events) != 1 || string(events[0].Value) != "second" ||
		events[0].Prev == nil || string(events[0].Prev.Value) != "first" {
		t.Errorf("the watch gave %+v", events)
	}

	revoked, err := opened.Revoke(t.Context(), 7)
	must(t, err)
	if left := read(t, db); revoked.Revision != 14 || len(left.Records) != len(sample().Records)-1 {
		t.Errorf("revoking a lease led to revision %d and %+v", revoked.Revision, left)
	}
}
