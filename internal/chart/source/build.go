package source

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"pawl.dev/pawl/internal/chart/budget"
	"pawl.dev/pawl/internal/fault"
)

const (
	// maxBuilds leaves out those that wait for a download.
	maxBuilds = 8
	// dependencyMaxAge is how old the answer about a dependency may be, and how long a build that used one is shared.
	dependencyMaxAge = 30 * time.Second
)

// Build is one turn at making an archive from a commit.
type Build struct {
	fetcher *Fetcher
	// running is set while it has a slot, and fetched once it rests on more than the commit.
	running, fetched bool
	// left is its time limit, which runs from resumed while it has a slot, and at whose end clock calls timeOut.
	left    time.Duration
	resumed time.Time
	clock   *time.Timer
	timeOut context.CancelFunc
}

type built struct {
	Archive
	fetched bool
}

// BuildFunc makes an archive. It fetches dependencies through the Build.
type BuildFunc func(context.Context, *Build) (Archive, error)

// Build returns what run makes of a tree that Checkout gave. recipe must hold all else that run depends on, apart from creds.
// All who ask with the same of each, and got the tree with the same credentials, share one run. A failure is not kept.
func (f *Fetcher) Build(ctx context.Context, tree *Tree, recipe string, creds Credentials, run BuildFunc) (Archive, error) {
	if tree.key == "" {
		return Archive{}, invalidReference("a build needs a whole commit, not %s", tree.boundary)
	}
	fingerprint := cmp.Or(creds.secret, &secret{}).fingerprint
	key, since := fmt.Sprintf("build %q %q %d %s", tree.key, fingerprint, creds.policy, recipe), anyAge
	if earlier, _ := f.cache.get(key).value.(built); earlier.fetched {
		since = f.cache.now().Add(-dependencyMaxAge)
	}
	found, err := load(ctx, f.cache, key, since, func(ctx context.Context, _ built) (made built, err error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		b := &Build{fetcher: f, left: f.options.Timeout, timeOut: cancel}
		defer b.pause()
		if b.resume(ctx) {
			made.Archive, err = run(ctx, b)
		}
		if ctx.Err() != nil {
			return made, fault.Transient(ReasonSourceUnavailable, "the chart was not built within %s; "+
				"check whether the controller is short of CPU", f.options.Timeout)
		}
		made.fetched = b.fetched
		return made, err
	})
	return found.value.Archive, err
}

// Fetch gets a dependency. Another build runs meanwhile, so a slow server holds up only those that need it.
func (b *Build) Fetch(ctx context.Context, ref Ref, creds Credentials) (Archive, error) {
	b.fetched = true
	b.pause()
	archive, err := b.fetcher.Fetch(ctx, ref, creds, dependencyMaxAge)
	if !b.resume(ctx) {
		return Archive{}, ctx.Err()
	}
	return archive, err
}

// Pack calls pack, which makes an archive of files of that size, once there is memory for it.
func (b *Build) Pack(ctx context.Context, size int64, pack func() ([]byte, error)) (packed Archive, err error) {
	room := b.fetcher.options.Budget.Claim(budget.Fetching)
	defer room.Release()
	// The files are the smaller part: the archive's buffer doubles as it grows.
	if claim := func() error { return room.Need(2*size, 0) }; claim() != nil {
		b.pause()
		if room.Run(ctx, claim) != nil || !b.resume(ctx) {
			return Archive{}, ctx.Err()
		}
	}
	data, err := pack()
	return b.fetcher.keep(data), err
}

func (b *Build) resume(ctx context.Context) bool {
	if b.running = enter(ctx, b.fetcher.builds); b.running {
		b.resumed, b.clock = time.Now(), time.AfterFunc(b.left, b.timeOut)
	}
	return b.running
}

func (b *Build) pause() {
	if b.running {
		b.clock.Stop()
		b.running, b.left = false, b.left-time.Since(b.resumed)
		<-b.fetcher.builds
	}
}
