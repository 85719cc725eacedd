package transfer

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"pawl.dev/pawl/internal/store/backend"
)

// sample is what the version 1 fixtures hold. Neither it nor they may ever change.
func sample() contents {
	return contents{
		Revision: 13,
		Leases:   []backend.Lease{{ID: 7, TTL: 3660}, {ID: 1 << 62, TTL: 15}},
		Records: []backend.Record{
			record("/registry/configmaps/default/kept", "second", 2, 5, 2, 0),
			record("/bootstrap/0123456789ab", "", 3, 3, 1, 0),
			record("/registry/events/default/started", "k8s\x00\xff\r\n", 7, 7, 1, 7),
			record("\x00\xffbinary", "one of two", 8, 8, 1, 0),
			record("twin", "two of two", 8, 8, 1, 0),
			record("compact_rev_key", "4", 9, 11, 3, 0),
		},
	}
}

func TestRestoreLeapsAndRestartsLeases(t *testing.T) {
	eachKind(t, func(t *testing.T, fresh func() Database) {
		from, to := storeIn(t, fresh()), storeIn(t, fresh())
		seed(t, from, sample())
		var file bytes.Buffer
		_, err := Backup(t.Context(), from, &file, Progress{})
		must(t, err)

		began := time.Now().Truncate(time.Millisecond)
		summary, err := Restore(t.Context(), to, bytes.NewReader(file.Bytes()), Options{})
		must(t, err)
		got, want := read(t, to), sample()
		want.Revision = summary.Revision
		wantContents(t, got, want)
		if got.Revision < backend.LeapFrom(sample().Revision, began) {
			t.Errorf("the head is only %d", got.Revision)
		}
		for _, lease := range got.Leases {
			start := lease.Deadline.Add(-time.Duration(lease.TTL) * time.Second)
			if start.Before(began) || start.After(time.Now()) {
				t.Errorf("the lease %d began at %v", lease.ID, start)
			}
		}

		// Revisions must not repeat even if the store is ahead of the clock.
		ahead := 2 * got.Revision
		markServed(t, to, ahead)
		_, err = Restore(t.Context(), to, bytes.NewReader(file.Bytes()), Options{})
		wantError(t, err, backend.ErrInUse, "--overwrite")
		summary, err = Restore(t.Context(), to, &file, Options{Overwrite: true})
		must(t, err)
		if summary.Revision <= ahead+1 {
			t.Errorf("the head went from %d to %d", ahead, summary.Revision)
		}
	})
}

func TestABadBackupChangesNothing(t *testing.T) {
	eachKind(t, func(t *testing.T, fresh func() Database) {
		store := storeIn(t, fresh())
		kept := contents{Revision: 4, Records: []backend.Record{record("mine", "kept", 2, 3, 2, 0)}}
		seed(t, store, kept)
		file := encoded(t, sample())
		for kind, bad := range map[error][]byte{
			ErrTruncated: file[:len(file)-1],
			ErrCorrupt:   bytes.Replace(file, []byte("second"), []byte("Second"), 1),
		} {
			_, err := Restore(t.Context(), store, bytes.NewReader(bad), Options{Overwrite: true})
			wantError(t, err, kind, "")
			wantContents(t, read(t, store), kept)
		}
	})
}

func TestBackupFileAppearsWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	store, dir := storeIn(t, newSQLite(t)), t.TempDir()
	path := filepath.Join(dir, "backup")
	wantFiles := func(count int) {
		t.Helper()
		if entries, _ := os.ReadDir(dir); len(entries) != count {
			t.Fatalf("the folder holds %v", entries)
		}
	}
	_, err := BackupToFile(t.Context(), store, path, Options{})
	wantError(t, err, backend.ErrNoStore, "")
	wantFiles(0)

	seed(t, store, sample())
	intrude := func() { must(t, os.WriteFile(path, []byte("theirs"), 0o644)) }
	_, err = BackupToFile(t.Context(), store, path, after("Backing up", intrude))
	wantError(t, err, fs.ErrExist, "--overwrite")
	if file, _ := os.ReadFile(path); string(file) != "theirs" {
		t.Errorf("a file that appeared meanwhile now holds %q", file)
	}
	_, err = BackupToFile(t.Context(), store, dir, Options{Overwrite: true})
	wantError(t, err, nil, "not a plain file")

	_, err = BackupToFile(t.Context(), store, path, Options{Overwrite: true})
	must(t, err)
	wantFiles(1)
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
		t.Errorf("the file is %v, %v", info, err)
	}
	file, err := os.ReadFile(path)
	must(t, err)
	got, err := decoded(file)
	must(t, err)
	wantContents(t, got, sample())
}
