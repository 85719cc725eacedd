package source

import (
	"cmp"
	"context"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/remedy"
)

const (
	indexFile = "index.yaml"
	// maxIndexMemory covers what is kept of an index, and the decoding of its largest piece.
	maxIndexMemory = 96 << 20
)

// fromRepository fetches a chart that an HTTP repository's index lists.
func (r *retrieval) fromRepository(ctx context.Context, t target) (Archive, error) {
	for since, retried := r.since, false; ; retried = true {
		listing, err := r.loadIndex(ctx, t.url, since)
		if err != nil {
			return Archive{}, err
		}
		entry, err := chooseEntry(listing.value.content, t)
		var archive Archive
		if err == nil {
			archive, err = r.fromEntry(ctx, t, entry)
		}
		if retried || !listing.cached || !suggestsStaleIndex(t.versions, entry, err) {
			return archive, err
		}
		since = listing.checked
	}
}

// suggestsStaleIndex reports whether a newer index might give a better outcome.
// A range that matches nothing waits for the index to age, like any other range.
func suggestsStaleIndex(versions selector, chosen indexEntry, err error) bool {
	if chosen == (indexEntry{}) {
		return versions.exact != nil
	}
	return fault.ReasonOf(err) == ReasonChartNotFound || fault.ReasonOf(err) == ReasonDigestMismatch
}

func (r *retrieval) loadIndex(ctx context.Context, repo *url.URL, since time.Time) (loaded[*document[*index]], error) {
	u := repo.JoinPath(indexFile)
	key := r.key("index", u.String())
	decode := func(body io.Reader, _ int64) (*index, error) {
		limit := r.options.MaxIndexBytes
		return readIndex(display(u), r.client.limit(body, limit, tooLarge(display(u), limit), 1, maxIndexMemory), defaultIndexLimits)
	}
	get := func(ctx context.Context, stale *document[*index]) (*document[*index], error) {
		fresh, err := download(ctx, r.client, u, http.Header{}, r.options.MaxIndexBytes, stale, decode)
		if fault.ReasonOf(err) == ReasonChartNotFound {
			return nil, fault.Transient(ReasonChartNotFound,
				"%s does not exist; %s, or use oci:// if this is a registry",
				display(u), remedy.SetRepo)
		}
		return fresh, err
	}
	return load(ctx, r.cache, key, since, bounded(r.transfer(u, display(u)), get))
}

func chooseEntry(listing *index, t target) (indexEntry, error) {
	entries, ok := listing.charts[t.chart]
	if !ok {
		return indexEntry{}, unknownChart(listing, t)
	}
	versions := make([]string, len(entries))
	for i, entry := range entries {
		versions[i] = entry.version
	}
	chosen := t.versions.choose(versions)
	if chosen < 0 {
		return indexEntry{}, t.versions.notFound("chart "+t.chart+" in "+display(t.url), versions)
	}
	return entries[chosen], nil
}

func unknownChart(listing *index, t target) error {
	if len(listing.charts) == 0 {
		return fault.Transient(ReasonChartNotFound, "%s has no charts; publish %q there, or check repo", display(t.url), t.chart)
	}
	similarity := func(name string) (sharedPairs int) {
		wanted := strings.ToLower(t.chart)
		for i := range len(wanted) - 1 {
			if strings.Contains(name, wanted[i:i+2]) {
				sharedPairs++
			}
		}
		return sharedPairs
	}
	names := slices.SortedFunc(maps.Keys(listing.charts), func(a, b string) int {
		return cmp.Or(similarity(b)-similarity(a), len(a)-len(b), cmp.Compare(a, b))
	})
	return fault.Transient(ReasonChartNotFound, "%s has no chart %q; publish it, or %s (nearest: %s)",
		display(t.url), t.chart, remedy.SetName, strings.Join(names[:min(len(names), suggestions)], ", "))
}

func (r *retrieval) fromEntry(ctx context.Context, t target, entry indexEntry) (Archive, error) {
	subject := t.chart + " " + entry.version + " in " + display(t.url)
	want := cmp.Or(t.pin, indexPin(entry.digest))
	unusable := fault.Transient(ReasonSourceInvalid,
		"%s has no http, https or oci address in the index; ask the repository's owner to rebuild it", subject)
	u := resolveEntryURL(t.url, entry.url)
	if u == nil {
		return Archive{}, unusable
	}

	var archive Archive
	var err error
	if u.Scheme == schemeOCI {
		chart, ok := parseArtifact(u)
		if !ok {
			return Archive{}, unusable
		}
		chart.Reference = cmp.Or(chart.Reference, tagOfVersion(entry.version))
		archive, err = r.fromRegistry(ctx, chart, selector{}, want)
	} else {
		archive, err = r.fromURL(ctx, u, want)
	}
	if err != nil {
		return Archive{}, err
	}
	archive.Version = entry.version
	return archive, nil
}

// resolveEntryURL returns nil for an unusable address. As in Helm, a relative
// one inherits the repository's query, which often holds an access signature.
func resolveEntryURL(repo *url.URL, text string) *url.URL {
	listed, err := url.Parse(text)
	if err != nil || text == "" {
		return nil
	}
	resolved := repo.JoinPath(indexFile).ResolveReference(listed)
	if listed.Host == "" && repo.RawQuery != "" {
		resolved.RawQuery = repo.RawQuery
	}
	return parseURL(resolved.String())
}
