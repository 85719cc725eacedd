package source

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"

	"pawl.dev/pawl/internal/fault"
)

const (
	uploadPackService = "git-upload-pack"
	// Some hosts serve the protocol only to agents that start with "git/".
	gitUserAgent = "git/2.0 (" + userAgent + ")"
)

// httpUploadPack speaks Git's smart HTTP through the client, which decides who sees the credentials.
type httpUploadPack struct {
	*gitRemote
	// last is the latest response.
	last *http.Response
}

func (r *gitRemote) openHTTP(ctx context.Context) (uploadPack, error) {
	refs := r.url.JoinPath("info", "refs")
	refs.RawQuery = strings.TrimPrefix(refs.RawQuery+"&service="+uploadPackService, "&")
	h := &httpUploadPack{gitRemote: r}
	if err := h.send(ctx, http.MethodGet, refs, nil); err != nil {
		h.close()
		return nil, h.explain(err)
	}
	return h, nil
}

func (h *httpUploadPack) advertisement() io.Reader { return h.last.Body }

func (h *httpUploadPack) request(ctx context.Context, body []byte) (io.Reader, error) {
	// As in Git, a redirect of the first request moves the repository.
	service := h.last.Request.URL.JoinPath("..", "..", uploadPackService)
	query := service.Query()
	query.Del("service")
	service.RawQuery = query.Encode()
	if err := h.send(ctx, http.MethodPost, service, body); err != nil {
		return nil, err
	}
	return h.last.Body, nil
}

func (h *httpUploadPack) send(ctx context.Context, method string, u *url.URL, body []byte) error {
	h.close()
	header := http.Header{"User-Agent": {gitUserAgent}, "Cache-Control": {"no-cache"}}
	if method == http.MethodPost {
		header.Set("Content-Type", "application/x-"+uploadPackService+"-request")
		header.Set("Accept", "application/x-"+uploadPackService+"-result")
	}
	response, err := h.client.do(ctx, method, u, header, body) //nolint:bodyclose // close does.
	if err != nil {
		return err
	}
	h.last = response
	switch {
	case response.StatusCode == http.StatusNotFound || response.StatusCode == http.StatusGone:
		// Not ChartNotFound, which says that the repository has answered and lacks the commit.
		return fault.Transient(ReasonSourceUnavailable,
			"cannot fetch %s: the server answered %s; check the address, and that the credentials may read the repository",
			h.subject, statusName(response.StatusCode))
	case response.StatusCode != http.StatusOK:
		return h.client.explainStatus(h.subject, originOf(response.Request.URL), response.StatusCode)
	case !strings.HasPrefix(response.Header.Get("Content-Type"), "application/x-"+uploadPackService):
		return h.notGit()
	}
	return nil
}

func (h *httpUploadPack) explain(err error) error {
	explained := h.client.explain(h.subject, originOf(h.url), err)
	if fault.ReasonOf(explained) == ReasonSourceInvalid {
		return h.notGit()
	}
	return explained
}

func (h *httpUploadPack) close() {
	if h.last != nil {
		h.last.Body.Close()
	}
}
