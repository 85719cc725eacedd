package engine

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"

	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/records"
)

const (
	// downloadPatience is how long a worker waits for a source before it leaves the download to wake the release.
	downloadPatience = 300 * time.Millisecond
	// How old a cached index may be. Releases that are applied together share one request.
	floatingMaxAge = 2 * time.Second
	pinnedMaxAge   = 30 * time.Second
)

// chart is a fetched archive that Helm can load.
type chart struct {
	archive render.Archive
	records.Chart
	content records.Digest
	// resolved lists the versions of a Git chart's unlocked dependencies.
	resolved string
	// broken is set, in place of the rest, for a commit that gives no chart.
	broken error
}

// sourceDigest leaves out how the source is reached, which does not change the chart.
// Users' records hold it, so the way in which it is computed never changes.
func sourceDigest(ref source.Ref) records.Digest {
	if ref.Git != nil {
		return gitDigest(*ref.Git)
	}
	return records.DigestOf(strings.TrimRight(ref.Repo, "/"), ref.Name, ref.Version, ref.URL, string(ref.Content), ref.Digest)
}

// download is a fetch that may outlast the pass that began it.
type download struct {
	key   records.Digest
	done  chan struct{}
	chart *chart
	err   error
}

// getChart runs beside the pass, so it must not touch it.
type getChart func(context.Context, source.Credentials) (*chart, error)

// fetch returns the chart behind ref, or a pause if that takes long.
func (p *pass) fetch(ctx context.Context, ref source.Ref, maxAge time.Duration) (*chart, error) {
	return p.fetchIn(ctx, &p.memory.download, ref, p.fromArchive(ref, maxAge))
}

// fetchIn keeps a slow download in slot, for a later pass to collect.
func (p *pass) fetchIn(ctx context.Context, slot **download, ref source.Ref, get getChart) (*chart, error) {
	if p.inputs.accessErr != nil {
		return nil, p.inputs.accessErr
	}
	key := records.DigestOf(string(sourceDigest(ref)), p.inputs.credentialsVersion, p.headKey(), p.intent.Refresh,
		fmt.Sprint(ref.PlainHTTP, ref.InsecureSkipTLSVerify, ref.PassCredentials))
	if *slot == nil || (*slot).key != key {
		*slot = &download{key: key, done: make(chan struct{})}
		// The fetcher and the renderer have deadlines of their own.
		go (*slot).run(context.WithoutCancel(ctx), get, p.inputs.credentials, p.memory.waiter.Wake)
	}
	current := *slot
	var impatient <-chan time.Time
	if p.memory.command == nil {
		impatient = time.After(downloadPatience)
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-current.done:
		*slot = nil
		return current.chart, current.err
	case <-impatient:
		return nil, paused(release.Progressing, release.ReasonPreparing, 0, "fetching chart %s", ref)
	}
}

func (d *download) run(ctx context.Context, get getChart, credentials source.Credentials, wake func()) {
	began := time.Now()
	d.err = fault.Guard(func() (err error) {
		d.chart, err = get(ctx, credentials)
		return err
	})
	if close(d.done); time.Since(began) > downloadPatience/2 {
		wake()
	}
}

func (e *Engine) fromArchive(ref source.Ref, maxAge time.Duration) getChart {
	return func(ctx context.Context, credentials source.Credentials) (*chart, error) {
		fetched, err := e.Fetcher.Fetch(ctx, ref, credentials, maxAge)
		if err != nil {
			return nil, err
		}
		return e.inspect(ctx, render.Archive{Data: fetched.Data, Digest: fetched.Digest}, "")
	}
}

func (e *Engine) inspect(ctx context.Context, archive render.Archive, commit string) (*chart, error) {
	info, err := e.Renderer.Inspect(ctx, archive)
	if err != nil {
		return nil, err
	}
	return &chart{
		archive: archive,
		Chart:   records.Chart{Name: info.Name, Version: info.Version, AppVersion: info.AppVersion, Digest: archive.Digest, Commit: commit},
		content: records.DigestOf(info.ContentDigest),
	}, nil
}

// chartToDeploy fetches the declared chart. Only a poll or a new reference moves a floating version.
func (p *pass) chartToDeploy(ctx context.Context) (*chart, error) {
	if polled := p.polledChart(); polled != nil {
		return polled, polled.broken
	}
	ref := p.inputs.chart
	if ref.Git != nil {
		return p.commitToDeploy(ctx)
	}
	version, err := p.versionToKeep(ctx)
	if err != nil {
		return nil, err
	}
	if version != "" && version != p.memory.poll.withdrawn {
		pinned := ref
		pinned.Version = version
		found, err := p.fetch(ctx, pinned, pinnedMaxAge)
		if !source.IsUnlisted(err) {
			return found, err
		}
		if !p.facts().owned() {
			return nil, fmt.Errorf("the release has version %s, and taking it over must not move that; declare the version to move to: %w", version, err)
		}
		p.memory.poll.withdrawn = version
	}
	maxAge := pinnedMaxAge
	if ref.Floating() {
		maxAge = floatingMaxAge
	}
	found, err := p.fetch(ctx, ref, maxAge)
	if _, slow := errors.AsType[*pause](err); !slow {
		p.memory.poll.withdrawn = "" // It may be listed again by the next try.
	}
	return found, err
}

// versionToKeep returns the release's version if it is one of KeepVersions, or what the declared range has been resolved to, or "".
func (p *pass) versionToKeep(ctx context.Context) (string, error) {
	declared, kept := p.inputs.chart, p.intent.KeepVersions
	if !declared.Floating() && kept == "" {
		return "", nil
	}
	want := p.inputs.digests
	for _, entry := range slices.Backward(p.history) {
		otherReference := entry.Stamped() && entry.Stamp.Inputs.Source != want.Source
		switch stamp := entry.Stamp; {
		case entry.Status == records.Uninstalled:
			return "", nil
		case !entry.Stamped() && p.facts().owned() && p.facts().corrects():
			continue // Putting a person's revision back returns to Pawl's version, not to theirs.
		case entry.Stamped() && stamp.Failed.Source == want.Source && stamp.Failed.Values == want.Values:
			continue // A retry is for the chart that failed, not for the one rolled back to.
		case otherReference && kept == "":
			return "", nil
		case otherReference && !entry.Succeeded():
			continue // The new reference may be its correction.
		}
		chart, err := p.chartOf(ctx, entry)
		isResolved := declared.Floating() && !otherReference && inRange(chart.Version, declared.Version)
		isKept := kept != "" && (!otherReference || chart.Name == path.Base(declared.Name)) && inRange(chart.Version, kept)
		if err == nil && (isResolved || isKept) {
			return chart.Version, nil
		}
		return "", err
	}
	return "", nil
}

func inRange(version, versionRange string) bool {
	parsed, err := semver.NewVersion(version)
	if err != nil || versionRange == "" {
		return err == nil
	}
	constraint, err := semver.NewConstraint(versionRange)
	return err == nil && constraint.Check(parsed)
}
