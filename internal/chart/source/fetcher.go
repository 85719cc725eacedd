// Package source fetches chart archives from HTTP repositories, archive URLs,
// OCI registries and inline content, and the files of Git commits. It checks digests and never unpacks a chart.
package source

import (
	"bytes"
	"cmp"
	"context"
	"net"
	"net/url"
	"path"
	"time"

	"github.com/opencontainers/go-digest"
	"golang.org/x/net/http/httpproxy"

	"pawl.dev/pawl/internal/chart/budget"
	"pawl.dev/pawl/internal/fault"
)

// The values that zero Options stand for.
const (
	DefaultCacheBytes      = 128 << 20
	DefaultMaxArchiveBytes = 100 << 20
	DefaultMaxIndexBytes   = 256 << 20
	DefaultTimeout         = 5 * time.Minute
	DefaultStallTimeout    = 30 * time.Second

	DefaultGitCacheBytes = 256 << 20
	DefaultMaxPackBytes  = 64 << 20
	DefaultMaxGitBytes   = 128 << 20
	DefaultMaxGitFiles   = 100_000
)

// How many downloads from repositories and registries run at once.
const maxDownloads, maxDownloadsPerServer = 256, 8

// Options sets a Fetcher's limits. A zero field takes its default.
type Options struct {
	// CacheBytes bounds the archives, indexes and tag lists kept in memory.
	CacheBytes int64
	// MaxArchiveBytes bounds one compressed chart.
	MaxArchiveBytes int64
	// MaxIndexBytes bounds one repository index, after decompression.
	MaxIndexBytes int64
	// Timeout bounds one download, with its redirects and pages.
	Timeout time.Duration
	// StallTimeout bounds the wait for each next byte.
	StallTimeout time.Duration
	// Budget bounds the memory of large downloads, and of what they give.
	Budget *budget.Budget
	// Tunnel may be nil. It returns how to reach the host of an Artifact, or nil if that is like any other.
	Tunnel func(host string) Dial

	// GitCacheBytes bounds the commits and lists of references kept in memory.
	GitCacheBytes int64
	// MaxPackBytes bounds what one Git fetch downloads, and MaxGitBytes what that inflates to.
	MaxPackBytes, MaxGitBytes int64
	// MaxGitFiles bounds the files and folders of one commit.
	MaxGitFiles int
}

// Dial is the DialContext of an http.Transport.
type Dial = func(ctx context.Context, network, address string) (net.Conn, error)

// Archive is a packaged chart.
type Archive struct {
	// Data is shared with other callers and must not be changed.
	Data []byte
	// Digest is the "sha256:…" of Data.
	Digest string
	// Version is what the reference resolved to, or "" if only the chart itself knows.
	Version string
}

// Fetcher downloads and caches charts. It is safe for concurrent use.
type Fetcher struct {
	options          Options
	cache, gitCache  *cache
	environmentProxy func(*url.URL) (*url.URL, error)
	// Listings have slots of their own, so that polls do not wait behind large fetches.
	listings, fetches, downloads *slots
	builds                       chan struct{}
	outages                      *outages
}

// NewFetcher returns a Fetcher with an empty cache. It reads HTTPS_PROXY,
// HTTP_PROXY and NO_PROXY now.
func NewFetcher(options Options) *Fetcher {
	options.CacheBytes = cmp.Or(options.CacheBytes, DefaultCacheBytes)
	options.MaxArchiveBytes = cmp.Or(options.MaxArchiveBytes, DefaultMaxArchiveBytes)
	options.MaxIndexBytes = cmp.Or(options.MaxIndexBytes, DefaultMaxIndexBytes)
	options.Timeout = cmp.Or(options.Timeout, DefaultTimeout)
	options.GitCacheBytes = cmp.Or(options.GitCacheBytes, DefaultGitCacheBytes)
	options.MaxPackBytes = cmp.Or(options.MaxPackBytes, DefaultMaxPackBytes)
	options.MaxGitBytes = cmp.Or(options.MaxGitBytes, DefaultMaxGitBytes)
	options.MaxGitFiles = cmp.Or(options.MaxGitFiles, DefaultMaxGitFiles)
	options.StallTimeout = cmp.Or(options.StallTimeout, DefaultStallTimeout)
	options.Budget = cmp.Or(options.Budget, budget.New(budget.DefaultBytes))
	f := &Fetcher{
		downloads:        newSlots(maxDownloads, maxDownloadsPerServer),
		gitCache:         newCache(options.GitCacheBytes),
		options:          options,
		listings:         newSlots(maxListings, maxListingsPerServer),
		fetches:          newSlots(maxFetches, maxFetchesPerServer),
		builds:           make(chan struct{}, maxBuilds),
		cache:            newCache(options.CacheBytes),
		environmentProxy: httpproxy.FromEnvironment().ProxyFunc(),
	}
	f.outages = newOutages(func() time.Time { return f.cache.now() })
	return f
}

// Fetch returns the chart that ref names. maxAge bounds how old a cached index,
// tag list, tag or archive URL may be; zero asks the server every time.
//
// An error is a *fault.Error, or the context's own. When ctx ends, Fetch
// returns at once, and a download under way goes on for the next caller.
func (f *Fetcher) Fetch(ctx context.Context, ref Ref, creds Credentials, maxAge time.Duration) (Archive, error) {
	target, err := ref.parse()
	if err != nil {
		return Archive{}, err
	}
	if target.url == nil {
		return inline(ref.Content, target.pin)
	}
	r := &retrieval{
		Fetcher: f,
		client:  f.newClient(ref, target.url, creds),
		since:   f.cache.now().Add(-maxAge),
	}
	defer r.client.close()
	target.url.User = nil // The client holds it now.

	switch {
	case ref.was != "":
		return r.fromFormerTag(ctx, *target.artifact, ref.was)
	case target.artifact != nil:
		return r.fromRegistry(ctx, *target.artifact, target.versions, target.pin)
	case target.chart != "":
		return r.fromRepository(ctx, target)
	default:
		return r.fromURL(ctx, target.url, target.pin)
	}
}

// retrieval is one call of Fetch.
type retrieval struct {
	*Fetcher
	client *client
	// since is the time after which anything mutable must have been checked.
	since time.Time
}

// key names a cache entry that only callers with the same access can reach.
func (r *retrieval) key(kind, location string) string {
	return r.client.identity + " " + kind + " " + location
}

// transfer describes a request for subject, which is at u. A query may hold a token, so it tells sources apart as a login does.
func (r *retrieval) transfer(u *url.URL, subject string) transfer {
	source := u.Scheme + "://" + u.Host + path.Dir(path.Join("/", u.Path)) + " " + digest.FromString(u.RawQuery).Encoded()
	return transfer{Fetcher: r.Fetcher, client: r.client, slots: r.downloads, host: u.Host, source: source, subject: subject}
}

func inline(content []byte, want pin) (Archive, error) {
	if !isGzip(content) {
		return Archive{}, invalidReference(
			"content is not a gzip archive; give the .tgz that `helm package` makes, in base64 once")
	}
	archive := newArchive(content)
	if err := want.check("the inline chart", archive.Digest); err != nil {
		return Archive{}, fault.Permanent(ReasonDigestMismatch, "%v", err)
	}
	return archive, nil
}

func newArchive(data []byte) Archive {
	return Archive{Data: data, Digest: digest.FromBytes(data).String()}
}

// keep is newArchive for data that counts against the budget.
func (f *Fetcher) keep(data []byte) Archive {
	if len(data) > 0 {
		budget.Keep(f.options.Budget, &data[0], int64(cap(data)))
	}
	return newArchive(data)
}

func (a Archive) size() int64 { return int64(cap(a.Data)) }

func isGzip(data []byte) bool { return bytes.HasPrefix(data, []byte{0x1f, 0x8b}) }
