package source

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"pawl.dev/pawl/internal/chart/budget"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/remedy"
)

// document is the decoded content of a URL, with what is needed to ask whether it has changed.
type document[T sized] struct {
	content            T
	etag, lastModified string
}

func (d *document[T]) size() int64 {
	return d.content.size() + int64(len(d.etag)+len(d.lastModified))
}

// download fetches and decodes u, or returns stale if the server says that it still holds.
// decode is given the body, within limit, and its length if that is known.
func download[T sized](
	ctx context.Context, c *client, u *url.URL, header http.Header, limit int64, stale *document[T],
	decode func(body io.Reader, length int64) (T, error),
) (*document[T], error) {
	if stale != nil && stale.etag != "" {
		header.Set("If-None-Match", stale.etag)
	} else if stale != nil && stale.lastModified != "" {
		header.Set("If-Modified-Since", stale.lastModified)
	}
	subject := display(u)
	header.Set("User-Agent", userAgent)
	response, err := c.do(ctx, http.MethodGet, u, header, nil)
	if err != nil {
		return nil, c.explain(subject, originOf(u), err)
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode == http.StatusNotModified && stale != nil:
		return stale, nil
	case response.StatusCode != http.StatusOK:
		return nil, c.explainStatus(subject, originOf(response.Request.URL), response.StatusCode)
	case response.ContentLength > limit:
		return nil, tooLarge(subject, limit)
	}

	body := &boundedReader{source: response.Body, left: limit, excess: tooLarge(subject, limit)}
	content, err := decode(body, response.ContentLength)
	// What decode made of a broken download is beside the point.
	if err = cmp.Or(body.err, err); err != nil {
		return nil, c.explain(subject, originOf(u), err)
	}
	fresh := &document[T]{content: content, etag: response.Header.Get("ETag")}
	// Last-Modified counts seconds, so it would hide a second change within the second of this reply.
	if modified := response.Header.Get("Last-Modified"); modified != response.Header.Get("Date") {
		fresh.lastModified = modified
	}
	return fresh, nil
}

// fromURL fetches an archive over HTTP. Once it has met a pin, it cannot go stale.
func (r *retrieval) fromURL(ctx context.Context, u *url.URL, want pin) (Archive, error) {
	// Some servers label a .tgz as gzip-encoded, and net/http would then decompress it. Others describe a file
	// to all who do not ask for it as Helm does.
	header := http.Header{"Accept-Encoding": {"identity"}, "Accept": {"application/gzip,application/octet-stream"}}
	since := r.since
	if want.digest != "" {
		since = anyAge
	}
	return fetchFile(ctx, r, "archive "+want.digest, u, since, header, r.options.MaxArchiveBytes,
		func(body io.Reader, length int64) (Archive, error) {
			return r.readArchive(display(u), body, length, want)
		})
}

// fetchFile is download through the cache.
func fetchFile[T sized](
	ctx context.Context, r *retrieval, kind string, u *url.URL, since time.Time, header http.Header, limit int64,
	decode func(body io.Reader, length int64) (T, error),
) (content T, err error) {
	found, err := load(ctx, r.cache, r.key(kind, u.String()), since, bounded(r.transfer(u, display(u)),
		func(ctx context.Context, stale *document[T]) (*document[T], error) {
			return download(ctx, r.client, u, header.Clone(), limit, stale, decode)
		}))
	if err != nil {
		return content, err
	}
	return found.value.content, nil
}

// readAll reads a body whose length is negative if it is not known.
func (r *retrieval) readAll(subject string, body io.Reader, length, limit int64) ([]byte, error) {
	if length < 0 {
		// ReadAll copies its pieces into one at the end.
		return io.ReadAll(r.client.limit(body, limit, tooLarge(subject, limit), 2, 2*limit))
	}
	if !budget.IsSmall(length) {
		// A server that announces much and sends little must not hold the room for it.
		first, err := io.ReadAll(r.client.limit(io.LimitReader(body, length/8), limit, tooLarge(subject, limit), 2, length))
		if err != nil {
			return nil, err
		}
		body = io.MultiReader(bytes.NewReader(first), body)
	}
	if err := r.client.room.Need(length, 0); err != nil {
		return nil, err
	}
	data := make([]byte, length)
	_, err := io.ReadFull(body, data)
	return data, err
}

func (r *retrieval) readArchive(subject string, body io.Reader, length int64, want pin) (Archive, error) {
	data, err := r.readAll(subject, body, length, r.options.MaxArchiveBytes)
	if err != nil {
		return Archive{}, err
	}
	if !isGzip(data) {
		return Archive{}, fault.Transient(ReasonSourceInvalid, "%s is not a gzip archive, but %s; "+
			"check that the address gives the .tgz itself, and that the server or a proxy wants no login",
			subject, describeContent(data))
	}
	archive := r.keep(data)
	if err = want.check(subject, archive.Digest); err != nil && isDamaged(data) {
		err = fault.Transient(ReasonDigestMismatch,
			"%s is cut short or damaged; check any cache or proxy in between, or have it published again", subject)
	}
	if err != nil {
		return Archive{}, err
	}
	return archive, nil
}

func describeContent(data []byte) string {
	switch kind, _, _ := strings.Cut(http.DetectContentType(data), ";"); {
	case len(data) == 0:
		return "empty"
	case kind == "text/html":
		return "an HTML page"
	case bytes.HasPrefix(data, []byte("version https://git-lfs")):
		return "a Git LFS pointer"
	default:
		return kind
	}
}

// isDamaged looks no further than a chart may reach.
func isDamaged(archive []byte) bool {
	plain, err := gzip.NewReader(bytes.NewReader(archive))
	if err == nil {
		plain.Multistream(false)
		_, err = io.Copy(io.Discard, io.LimitReader(plain, DefaultMaxArchiveBytes))
	}
	return err != nil
}

// A schema is fetched again after schemaMaxAge.
const (
	schemaMaxAge   = 10 * time.Minute
	maxSchemaBytes = 8 << 20
)

// Schema returns the text at an http or https address, to which a chart's values.schema.json refers. It sends no credentials.
// Errors and ctx are as for Fetch.
func (f *Fetcher) Schema(ctx context.Context, address string, creds Credentials) ([]byte, error) {
	u := parseURL(address)
	if u == nil || u.Scheme == schemeOCI {
		return nil, invalidReference("a schema may load only an http or https address")
	}
	r := &retrieval{Fetcher: f, client: f.newClient(Ref{}, u, creds.Anonymous())}
	defer r.client.close()
	text, err := fetchFile(ctx, r, "schema", u, f.cache.now().Add(-schemaMaxAge), http.Header{}, maxSchemaBytes,
		func(body io.Reader, length int64) (Archive, error) {
			data, err := r.readAll(display(u), body, length, maxSchemaBytes)
			return Archive{Data: data}, err
		})
	return text.Data, remedy.Schema.Error(err)
}
