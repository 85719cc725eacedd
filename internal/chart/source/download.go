package source

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"

	"pawl.dev/pawl/internal/fault"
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
func download[T sized](
	ctx context.Context, c *client, u *url.URL, header http.Header, limit int64, stale *document[T],
	decode func(io.Reader) (T, error),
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
	content, err := decode(body)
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
	since := r.since
	if want.digest != "" {
		since = anyAge
	}
	found, err := load(ctx, r.cache, r.key("archive", want.digest+" "+u.String()), since,
		func(ctx context.Context, stale *document[Archive]) (*document[Archive], error) {
			// Some servers label a .tgz as gzip-encoded, and net/http would then decompress it.
			header := http.Header{"Accept-Encoding": {"identity"}}
			return download(ctx, r.client, u, header, r.options.MaxArchiveBytes, stale, func(body io.Reader) (Archive, error) {
				return readArchive(display(u), body, want)
			})
		})
	if err != nil {
		return Archive{}, err
	}
	return found.value.content, nil
}

func readArchive(subject string, body io.Reader, want pin) (Archive, error) {
	data, err := io.ReadAll(body)
	if err != nil {
		return Archive{}, err
	}
	archive := newArchive(bytes.Clone(data))
	if err := want.check(subject, archive.Digest); err != nil {
		return Archive{}, err
	}
	if !isGzip(data) {
		return Archive{}, fault.Transient(ReasonSourceInvalid,
			"%s is not a gzip archive; check that the address gives the .tgz itself, and not a web or login page", subject)
	}
	return archive, nil
}

// boundedReader fails with excess once source proves longer than left, and remembers any failure.
type boundedReader struct {
	source      io.Reader
	left        int64
	excess, err error
}

func (b *boundedReader) Read(p []byte) (int, error) {
	if b.err != nil {
		return 0, b.err
	}
	n, err := b.source.Read(p)
	if b.left -= int64(n); b.left < 0 {
		n, err = 0, b.excess
	}
	if err != io.EOF {
		b.err = err
	}
	return n, err
}
