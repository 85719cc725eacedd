package source

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"pawl.dev/pawl/internal/chart/source/sourcetest"
)

func (s *slots) usersOfAll() (users int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, server := range s.servers {
		users += server.users
	}
	return users
}

func TestASlowGitServerHoldsOnlyItsOwnSlots(t *testing.T) {
	t.Parallel()
	g, f := sourcetest.NewGit(t), NewFetcher(Options{})
	commit := g.Commit(fileSet{"version": "1"})
	const callers = maxFetches + 1
	var arrived atomic.Int32
	proceed := make(chan struct{})
	slow := serve(t, func(w http.ResponseWriter, r *http.Request) {
		arrived.Add(1)
		<-proceed
		http.NotFound(w, r)
	})
	var waiting sync.WaitGroup
	for i := range callers {
		waiting.Go(func() {
			if _, err := f.Checkout(t.Context(), gitDefault(fmt.Sprint(slow.URL, "/", i)), anonymous, commit); err == nil {
				t.Error("a missing repository was fetched")
			}
		})
	}
	for f.fetches.usersOfAll() < callers || arrived.Load() < maxFetchesPerServer {
		runtime.Gosched()
	}
	if got, err := readVersion(t, f, gitDefault(g.URL), anonymous); got != "1" || arrived.Load() != maxFetchesPerServer {
		t.Errorf("another server gave %q, %v, while the slow one had %d requests", got, err, arrived.Load())
	}
	close(proceed)
	if waiting.Wait(); arrived.Load() != callers || len(f.fetches.servers) > 0 {
		t.Errorf("%d requests were made in the end, and %d servers are remembered", arrived.Load(), len(f.fetches.servers))
	}
}

func TestAWaitForASlotEndsWithItsContext(t *testing.T) {
	s := newSlots(1, 1)
	release := must(s.take(t.Context(), "a", "first"))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for _, server := range []string{"a", "b"} {
		_, err := s.take(ended, server, "second")
		wantFault(t, err, ReasonSourceUnavailable, false, "behind other fetches")
	}
	if release(); len(s.servers) > 0 || len(s.all) > 0 {
		t.Errorf("%d servers and %d slots are still held", len(s.servers), len(s.all))
	}
}

func TestEqualBuildsShareOneRun(t *testing.T) {
	t.Parallel()
	g, f := sourcetest.NewGit(t), newFixture(t, Options{})
	first, second := g.Commit(fileSet{"version": "1"}), g.Commit(fileSet{"version": "2"})
	login, repository := secretOf(t, "username", "u", "password", hidden), repositoryWith(t, "1.0.0")
	var runs atomic.Int32
	build := func(commit string, access Credentials, recipe string, creds Credentials) {
		tree := must(f.Checkout(t.Context(), gitDefault(g.URL), access, commit))
		_, err := f.Build(t.Context(), tree, recipe, creds, func(ctx context.Context, b *Build) (Archive, error) {
			runs.Add(1)
			switch recipe {
			case "failing":
				return Archive{}, errors.New("failed")
			case "dependent":
				return b.Fetch(ctx, web(repository.URL, "1.x"), creds)
			}
			return Archive{}, nil
		})
		if (err != nil) != (recipe == "failing") {
			t.Errorf("%s gave %v", recipe, err)
		}
	}
	wantRuns := func(what string, want int32) {
		t.Helper()
		if got := runs.Swap(0); got != want {
			t.Errorf("%s: %d runs, want %d", what, got, want)
		}
	}
	var callers sync.WaitGroup
	for range 30 {
		callers.Go(func() { build(first, anonymous, "plain", anonymous) })
	}
	callers.Wait()
	wantRuns("equal calls", 1)

	build(second, anonymous, "plain", anonymous)
	build(first, login, "plain", anonymous)
	build(first, anonymous, "other", anonymous)
	build(first, anonymous, "plain", login)
	wantRuns("calls that differ in one thing", 4)

	for range 2 {
		build(first, anonymous, "failing", anonymous)
		build(first, anonymous, "dependent", anonymous)
	}
	wantRuns("a failure and a build with a dependency, twice", 3)

	f.expire()
	build(first, anonymous, "plain", anonymous)
	wantRuns("later, without a dependency", 0)
	build(first, anonymous, "dependent", anonymous)
	wantRuns("later, with one", 1)
}

func TestBuildsAreBoundedButNotByASlowDependency(t *testing.T) {
	t.Parallel()
	g, f := sourcetest.NewGit(t), NewFetcher(Options{})
	tree := must(f.Checkout(t.Context(), gitDefault(g.URL), anonymous, g.Commit(fileSet{"version": "1"})))
	repository, allBegan := repositoryWith(t, "1.0.0"), make(chan struct{})
	slow := serve(t, func(w http.ResponseWriter, r *http.Request) {
		<-allBegan
		repository.ServeHTTP(w, r)
	})
	const builds = 3 * maxBuilds
	var began, running atomic.Int32
	work := func() {
		if running.Add(1) > maxBuilds {
			t.Error("too many builds run at once")
		}
		for range 100 {
			runtime.Gosched()
		}
		running.Add(-1)
	}
	var callers sync.WaitGroup
	for i := range builds {
		callers.Go(func() {
			_, err := f.Build(t.Context(), tree, fmt.Sprint(i), anonymous, func(ctx context.Context, b *Build) (Archive, error) {
				if work(); began.Add(1) == builds {
					close(allBegan)
				}
				defer work()
				return b.Fetch(ctx, web(slow.URL, "1.0.0"), anonymous)
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
}
