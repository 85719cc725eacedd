package backend_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"pawl.dev/pawl/internal/devcluster/mysqlserver"
	"pawl.dev/pawl/internal/devcluster/pgserver"
	"pawl.dev/pawl/internal/store/backend"
	"pawl.dev/pawl/internal/store/endpoint"
	"pawl.dev/pawl/internal/store/postgres"
	"pawl.dev/pawl/internal/store/sqlite"
)

func TestMain(m *testing.M) {
	code := m.Run()
	pgserver.CloseShared()
	mysqlserver.CloseShared()
	os.Exit(code)
}

// chain builds commits by hand, as the store would.
type chain struct {
	*testing.T
	db   backend.Backend
	head backend.Mark
	live map[string]*backend.Entry
}

func open(t *testing.T, text string) (backend.Backend, error) {
	where, err := endpoint.Parse(text, endpoint.TLS{})
	if err != nil {
		return nil, err
	}
	return where.Open(t.Context(), endpoint.Options{})
}

func onEachDatabase(t *testing.T, test func(*chain)) {
	t.Parallel()
	for name, open := range map[string]func(*testing.T) (backend.Backend, error){
		"sqlite": func(t *testing.T) (backend.Backend, error) {
			return sqlite.Open(t.Context(), sqlite.Config{Path: filepath.Join(t.TempDir(), "odd name?#%", "state.db")})
		},
		"postgres": func(t *testing.T) (backend.Backend, error) {
			return postgres.Open(t.Context(), postgres.Config{URL: pgserver.Database(t)})
		},
		"postgres, serializable by default": func(t *testing.T) (backend.Backend, error) {
			url := pgserver.Database(t) + "&default_transaction_isolation=serializable"
			return postgres.Open(t.Context(), postgres.Config{URL: url})
		},
		"mysql": func(t *testing.T) (backend.Backend, error) { return open(t, mysqlserver.Database(t)) },
		"mysql, with odd defaults": func(t *testing.T) (backend.Backend, error) {
			return open(t, mysqlserver.Database(t)+"?charset=gbk&autocommit=0&sql_safe_updates=1&sql_select_limit=1"+
				"&sql_mode='ANSI,NO_BACKSLASH_ESCAPES'&time_zone='-09:00'&completion_type='RELEASE'&default_storage_engine=MyISAM")
		},
		"pgbouncer": func(t *testing.T) (backend.Backend, error) {
			return postgres.Open(t.Context(), postgres.Config{URL: pgserver.BouncedDatabase(t)})
		},
	} {
		t.Run(name, func(t *testing.T) {
			db, err := open(t)
			c := &chain{T: t, db: db, live: map[string]*backend.Entry{}}
			c.must(err)
			t.Cleanup(func() { c.must(db.Close()) })
			c.wantError(db.Snapshot(t.Context(), backend.Visitor{}), backend.ErrNoStore)
			c.must(db.Prepare(t.Context()))
			c.head, _, _ = c.snapshot()
			test(c)
		})
	}
}

func (c *chain) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *chain) wantError(err, want error) {
	c.Helper()
	if !errors.Is(err, want) {
		c.Fatalf("got %v, want %v", err, want)
	}
}

func want[T any](c *chain, what string, got, want T) {
	c.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		c.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

const deleted = "(deleted)"

// draft returns a commit of one revision, from pairs of key and value.
func (c *chain) draft(pairs ...string) *backend.Commit {
	commit := &backend.Commit{Mark: c.head.Next(), Parent: c.head.Token}
	for pair := range slices.Chunk(pairs, 2) {
		commit.Revision = c.head.Revision + 1
		change := backend.Change{Entry: &backend.Entry{Key: pair[0]}, Prev: c.live[pair[0]]}
		change.Ref = backend.Ref{Revision: commit.Revision, Ordinal: int32(len(commit.Changes))}
		if pair[1] != deleted {
			change.Value, change.CreateRevision, change.Version = []byte(pair[1]), commit.Revision, 1
			if change.Prev != nil {
				change.CreateRevision, change.Version = change.Prev.CreateRevision, change.Prev.Version+1
			}
		}
		commit.Changes = append(commit.Changes, change)
	}
	return commit
}

func (c *chain) add(commit *backend.Commit) *backend.Commit {
	c.Helper()
	c.must(c.db.Append(c.Context(), commit))
	c.head = commit.Mark
	for _, change := range commit.Changes {
		if c.live[change.Key] = change.Entry; change.Deleted() {
			delete(c.live, change.Key)
		}
	}
	return commit
}

func (c *chain) write(pairs ...string) *backend.Commit { return c.add(c.draft(pairs...)) }

func (c *chain) snapshot() (head backend.Mark, leases []backend.Lease, values map[string]string) {
	c.Helper()
	values = map[string]string{}
	c.must(c.db.Snapshot(c.Context(), backend.Visitor{
		Values: true,
		Head:   func(h backend.Mark, l []backend.Lease) error { head, leases = h, l; return nil },
		Record: func(r backend.Record) error { values[r.Key] += string(r.Value); return nil },
	}))
	return head, leases, values
}

func (c *chain) pull(after backend.Mark) backend.Tail {
	c.Helper()
	tail, err := c.db.Pull(c.Context(), after, 1<<20)
	c.must(err)
	return tail
}

func TestCommitsComeBackAsTheyWereStored(t *testing.T) {
	onEachDatabase(t, func(c *chain) {
		start := c.head
		want(c, "the first revision", start.Revision, 1)
		lease := backend.Lease{ID: -7, TTL: 60, Deadline: time.UnixMilli(1e12).UTC()}
		granted := c.draft()
		granted.Leases.Set = []backend.Lease{lease, {ID: 8, Deadline: lease.Deadline}}
		commits := []*backend.Commit{c.add(granted), c.write("\x00\xff'", "\x00", "empty", "", "gone", "x")}
		ended := c.draft("gone", deleted)
		ended.Leases.Ended = []int64{8}
		commits = append(commits, c.add(ended))

		tail := c.pull(start)
		ended.Changes[0].Prev = nil
		want(c, "the tail", tail, backend.Tail{Head: c.head, Follows: true, Commits: commits, Now: tail.Now})
		if time.Since(tail.Now).Abs() > time.Hour {
			c.Errorf("the database's clock reads %s", tail.Now)
		}
		head, leases, values := c.snapshot()
		want(c, "the head", head, c.head)
		want(c, "the leases", leases, []backend.Lease{lease})
		want(c, "the live keys", values, map[string]string{"\x00\xff'": "\x00", "empty": ""})
	})
}

func TestOnlyOneCommitFollowsAnother(t *testing.T) {
	onEachDatabase(t, func(c *chain) {
		const writers = 8
		results, drafts := make(chan error), map[int64]string{}
		for i := range writers {
			commit := c.draft("key", fmt.Sprint(i))
			drafts[commit.Token] = fmt.Sprint(i)
			go func() { results <- c.db.Append(c.Context(), commit) }()
		}
		stored := 0
		for range writers {
			if err := <-results; err == nil {
				stored++
			} else {
				c.wantError(err, backend.ErrStale)
			}
		}
		want(c, "commits stored", stored, 1)
		head, _, values := c.snapshot()
		want(c, "the value", values["key"], drafts[head.Token])

		c.head = head
		c.head.Token++
		c.wantError(c.db.Append(c.Context(), c.draft("other", "x")), backend.ErrStale)
		want(c, "whether the log follows a commit that it never had", c.pull(c.head).Follows, false)
	})
}

func TestLockedAppendSeesTheHeadAndCanBeCalledOff(t *testing.T) {
	onEachDatabase(t, func(c *chain) {
		start := backend.Turn{After: c.head}
		c.write("a", "1")
		calledOff := errors.New("called off")
		callOff := func(backend.Tail) (*backend.Commit, error) { return nil, calledOff }
		c.wantError(c.db.AppendLocked(c.Context(), start, callOff), calledOff)
		c.must(c.db.AppendLocked(c.Context(), start, func(backend.Tail) (*backend.Commit, error) { return nil, nil }))
		c.must(c.db.AppendLocked(c.Context(), start, func(tail backend.Tail) (*backend.Commit, error) {
			want(c, "the head under the lock", tail.Head, c.head)
			return c.draft("a", "2"), nil
		}))
		_, _, values := c.snapshot()
		want(c, "the live keys", values, map[string]string{"a": "2"})
	})
}

func TestLongTailComesInParts(t *testing.T) {
	onEachDatabase(t, func(c *chain) {
		start := c.head
		for range backend.PullLimit + 2 {
			c.write("a", "x")
		}
		first := c.pull(start)
		want(c, "commits in the first part", len(first.Commits), backend.PullLimit)
		want(c, "the head", first.Head, c.head)
		want(c, "commits in the second part", len(c.pull(first.Commits[backend.PullLimit-1].Mark).Commits), 2)
	})
}

func TestHistoryIsByRevisionAndRangeOfBytes(t *testing.T) {
	onEachDatabase(t, func(c *chain) {
		c.write("a", "1", "B", "1", "\xff", "1")
		second, third := c.write("B", "2", "a", "2"), c.write("a", deleted, "\xff", "2")
		c.write("a", "3")
		for keys, changes := range map[backend.KeyRange][]backend.Change{
			{}:                     slices.Concat(second.Changes, third.Changes),
			{Start: "a"}:           slices.Concat(second.Changes[1:], third.Changes),
			backend.SingleKey("B"): second.Changes[:1],
		} {
			got, err := c.db.History(c.Context(), keys, second.Revision, third.Revision)
			c.must(err)
			changes = slices.Clone(changes)
			for i := range changes {
				changes[i].Value = nil
			}
			want(c, fmt.Sprintf("the history of %q", keys), got, changes)
		}
	})
}

func TestSweepKeepsWhatAWatchFromTheFloorNeeds(t *testing.T) {
	onEachDatabase(t, func(c *chain) {
		start := c.head
		c.write("still", "still1", "busy", "busy1", "brief", "brief1", "late", "late1")
		c.write("busy", "busy2")
		c.write("brief", deleted)
		oldestFollower := c.write("busy", "busy3").Mark
		floor := c.write("busy", "busy4", "late", deleted).Revision
		stored := func() (values []string) {
			var refs []backend.Ref
			for revision := range floor + 1 {
				refs = append(refs, backend.Ref{Revision: revision})
			}
			collect := func(_ backend.Ref, _, value []byte) { values = append(values, string(value)) }
			c.must(c.db.Values(c.Context(), refs, collect))
			slices.Sort(values)
			return values
		}
		sweep := func() {
			for more, err := true, error(nil); more; c.must(err) {
				more, err = c.db.Sweep(c.Context(), floor, 1)
			}
		}
		all := stored()
		sweep()
		want(c, "values before the floor is published", stored(), all)

		compaction := c.draft()
		compaction.Floor = floor
		c.add(compaction)
		sweep()
		// What the floor's own revision replaced may stay or go.
		needed := slices.DeleteFunc(stored(), func(value string) bool { return value == "busy3" || value == "late1" })
		want(c, "values", needed, []string{"", "busy4", "still1"})
		want(c, "whether the log reaches the start", c.pull(start).Follows, false)
		want(c, "whether the log reaches the commit before the floor", c.pull(oldestFollower).Follows, true)
		_, _, values := c.snapshot()
		want(c, "the live keys", values, map[string]string{"still": "still1", "busy": "busy4"})
	})
}

func TestSweepSplitsARevisionAndNeverRevivesAKey(t *testing.T) {
	onEachDatabase(t, func(c *chain) {
		const keys, limit = 12, 3
		all := func(value string) (pairs []string) {
			for key := range keys {
				pairs = append(pairs, fmt.Sprint(key), value)
			}
			return pairs
		}
		c.write(all("first")...)
		c.write(all("second")...)
		c.write(all(deleted)...)
		compaction := c.draft("kept", "x")
		compaction.Floor = compaction.Revision
		c.add(compaction)
		left := 3*keys + 1
		for more, err := true, error(nil); more; {
			more, err = c.db.Sweep(c.Context(), compaction.Floor, limit)
			c.must(err)
			changes, err := c.db.History(c.Context(), backend.KeyRange{}, 0, compaction.Revision)
			c.must(err)
			// A deletion goes together with what it deleted.
			if left-len(changes) > 2*limit {
				c.Fatalf("one step deleted %d rows", left-len(changes))
			}
			left = len(changes)
			_, _, values := c.snapshot()
			want(c, "the live keys", values, map[string]string{"kept": "x"})
		}
		want(c, "rows left", left, 1)
	})
}

func TestSeedIsWholeOrNothingAndSparesAUsedStore(t *testing.T) {
	onEachDatabase(t, func(c *chain) {
		seed := func(overwrite bool, failure error, keys ...string) error {
			return c.db.Seed(c.Context(), overwrite, func(add func(backend.Record) error) (backend.Origin, error) {
				for _, key := range keys {
					entry := backend.Entry{Key: key, Ref: backend.Ref{Revision: 40}, CreateRevision: 30, Version: 2}
					c.must(add(backend.Record{Entry: entry, Value: []byte(key)}))
				}
				return backend.Origin{Revision: 50}, failure
			})
		}
		c.must(seed(false, nil, "first try"))
		c.must(seed(false, nil, "a", "b"))
		interrupted := errors.New("interrupted")
		c.wantError(seed(false, interrupted, "c"), interrupted)
		head, _, values := c.snapshot()
		want(c, "the bounds", [2]int64{head.Revision, head.Floor}, [2]int64{50, 50})
		want(c, "the live keys", values, map[string]string{"a": "a", "b": "b"})

		c.head = head
		c.write("used", "x")
		c.wantError(seed(false, nil, "d"), backend.ErrInUse)
		c.must(seed(true, nil, "d"))
		_, _, values = c.snapshot()
		want(c, "the live keys", values, map[string]string{"d": "d"})
	})
}
