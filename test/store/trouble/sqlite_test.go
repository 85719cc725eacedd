package trouble

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"pawl.dev/pawl/internal/store"
	"pawl.dev/pawl/internal/store/backend"
	"pawl.dev/pawl/internal/store/sqlite"
	"pawl.dev/pawl/test/internal/clock"
	"pawl.dev/pawl/test/store/storetest"
)

func pathOf(database string) string { return strings.TrimPrefix(database, "sqlite://") }

func sizeOf(t *testing.T, path string) int64 {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	return info.Size()
}

func journalAndFile(t *testing.T, database string) int64 {
	return sizeOf(t, pathOf(database)) + sizeOf(t, pathOf(database)+"-wal")
}

func TestTheFileShrinksAfterKeysAreDeleted(t *testing.T) {
	t.Parallel()
	for name, newDatabase := range map[string]func(*testing.T) string{
		"new": func(t *testing.T) string { return storetest.SQLite(t) }, "released": releasedSQLite,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			database := newDatabase(t)
			s := serve(t, open(t, database), store.Options{})
			// The second time, a released file has been rebuilt.
			for range 2 {
				s.fill("", 1000, incompressible(6000))
				full := journalAndFile(t, database)
				s.dropAll()
				eventually(t, "the file to shrink", func() bool { return journalAndFile(t, database) < full/8 })
			}
			if s.put("more", nil); s.count() != 2 {
				t.Errorf("%d keys are left, want 2", s.count())
			}
		})
	}
}

func TestTheFileShrinksAfterACompactionToTheDeletionItself(t *testing.T) {
	t.Parallel()
	database := storetest.SQLite(t)
	s := serve(t, open(t, database), store.Options{HistoryBytes: 1})
	const keys = 2500
	s.fill("", keys, incompressible(2500))
	request := store.WatchRequest{Start: s.Revision() + 1, WithPrev: true}
	behind, err := s.Watch(request, make(chan struct{}, 1))
	must(t, err)
	defer behind.Close()
	floor := s.do(store.Delete{})
	_, err = s.Compact(patient(t), floor)
	must(t, err)
	eventually(t, "the file to shrink", func() bool { return journalAndFile(t, database) < 1<<20 })
	fresh, err := s.Watch(request, make(chan struct{}, 1))
	must(t, err)
	defer fresh.Close()
	if events, err := fresh.Read(patient(t), floor); err != nil || len(events) != keys {
		t.Errorf("a watch from the floor got %d events and %v", len(events), err)
	}
	_, err = behind.Read(patient(t), floor)
	if _, compacted := errors.AsType[*store.CompactedError](err); !compacted {
		t.Errorf("a watch that still wants the deleted values got %v", err)
	}
}

// journalBound has room for one commit.
const journalBound = 26 << 20

func TestOverlappingReadsDoNotGrowTheJournal(t *testing.T) {
	t.Parallel()
	database := storetest.SQLite(t)
	db := open(t, database)
	s := serve(t, db, store.Options{})
	ref := backend.Ref{Revision: s.put("read", nil)}
	ctx, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	for range 12 {
		readers.Go(func() {
			for ctx.Err() == nil {
				// Each read is as long as a page of a list, without the work.
				_ = db.Values(ctx, []backend.Ref{ref}, func(backend.Ref, []byte, []byte) { clock.Elapse(20 * time.Millisecond) })
			}
		})
	}
	for range 60 {
		s.put("written", incompressible(1<<20))
		if size := sizeOf(t, pathOf(database)+"-wal"); size > journalBound {
			t.Fatalf("the journal has grown to %d MiB", size>>20)
		}
	}
}

func TestAnotherProgramsLongReadShowsAsLagAndStopsNoWrite(t *testing.T) {
	t.Parallel()
	database := storetest.SQLite(t)
	s := serve(t, open(t, database), store.Options{})
	reader, err := sqlite.Open(t.Context(), sqlite.Config{Path: pathOf(database), ReadOnly: true})
	must(t, err)
	defer reader.Close()
	must(t, reader.Snapshot(patient(t), backend.Visitor{Head: func(backend.Mark, []backend.Lease) error {
		for range 28 {
			s.put("key", incompressible(1<<20))
		}
		eventually(t, "the lag to show", func() bool { return s.lag("tidy") > 1 })
		return nil
	}}))
	eventually(t, "the journal to be emptied", func() bool { return sizeOf(t, pathOf(database)+"-wal") == 0 && s.lag("tidy") == 0 })
}

func TestASecondProcessIsRefusedByAnyName(t *testing.T) {
	t.Parallel()
	const locked, linked = "another pawl-store has the database open", "it is a hard link"
	for name, test := range map[string]struct {
		// reach returns the path for the second process.
		reach   func(path, other string) (string, error)
		refusal string
	}{
		"the lock file is removed": {func(path, _ string) (string, error) { return path, os.Remove(path + ".lock") }, locked},
		"a symbolic link":          {func(path, other string) (string, error) { return other, os.Symlink(path, other) }, locked},
		"a hard link":              {func(path, other string) (string, error) { return other, os.Link(path, other) }, linked},
		"the file is renamed":      {func(path, other string) (string, error) { return other, os.Rename(path, other) }, locked},
		"the file is removed":      {func(path, _ string) (string, error) { return path, os.Remove(path) }, locked},
		"a hard link with a lock file": {func(path, other string) (string, error) {
			return other, errors.Join(os.Link(path, other), os.WriteFile(other+".lock", nil, 0o600))
		}, locked},
	} {
		t.Run(name, func(t *testing.T) {
			if runtime.GOOS != "linux" {
				t.Skip("the file itself is locked only on Linux")
			}
			database := storetest.SQLite(t)
			storetest.Start(t, database)
			path, err := test.reach(pathOf(database), filepath.Join(t.TempDir(), "other.db"))
			must(t, err)
			second := storetest.Run(t, "--endpoint=sqlite://"+path, "--listen-address=127.0.0.1:0", "--metrics-bind-address=0")
			expectFailure(t, second, test.refusal)
		})
	}
}

// The journal is beside the first name, so through the second the writes in it would be missing.
func TestAHardLinkIsNeitherServedNorBackedUpAfterACrash(t *testing.T) {
	t.Parallel()
	database, other := storetest.SQLite(t), storetest.SQLite(t)
	p := storetest.Start(t, database)
	_, err := p.Client(t).Put(patient(t), "key", "value")
	must(t, err)
	p.Kill()
	must(t, os.Link(pathOf(database), pathOf(other)))
	expectFailure(t, storetest.Run(t, "--endpoint="+other, "--listen-address=127.0.0.1:0", "--metrics-bind-address=0"), "hard link")
	expectFailure(t, storetest.Run(t, "backup", "-", "--endpoint="+other), "hard link")
	p.Restart()
	if read, err := p.Client(t).Get(patient(t), "key"); err != nil || read.Count != 1 {
		t.Errorf("by its first name, the store gave %v and %v", read, err)
	}
}

func TestNothingIsWrittenToAFileThatHasLostItsName(t *testing.T) {
	t.Parallel()
	for _, suffix := range []string{"", "-wal"} {
		t.Run("state.db"+suffix, func(t *testing.T) {
			t.Parallel()
			database := storetest.SQLite(t)
			path, aside := pathOf(database)+suffix, filepath.Join(t.TempDir(), "aside")
			s := serve(t, open(t, database), hasty)
			must(t, os.Rename(path, aside))
			_, err := s.Txn(patient(t), store.Txn{Then: []store.Op{store.Put{Key: "lost"}}})
			if !strings.Contains(fmt.Sprint(err), path+" was removed or replaced") || s.Ready() == nil {
				t.Errorf("a write gave %v, and Ready %v", err, s.Ready())
			}
			must(t, os.Rename(aside, path))
			eventually(t, "the store to be ready", func() bool { return s.Ready() == nil })
		})
	}
}

func TestWhatARemovedJournalHeldIsSaved(t *testing.T) {
	t.Parallel()
	database := storetest.SQLite(t)
	p := storetest.Start(t, database, storetest.WithMetrics)
	_, err := p.Client(t).Put(patient(t), "key", "value")
	must(t, err)
	must(t, os.Remove(pathOf(database)+"-wal"))
	awaitReadiness(t, p, "read-only")
	p.Restart()
	if read, err := p.Client(t).Get(patient(t), "key"); err != nil || read.Count != 1 {
		t.Errorf("after a restart, the store gave %v and %v", read, err)
	}
}
