package source

import (
	"compress/gzip"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"pawl.dev/pawl/internal/fault"
)

var (
	published = []string{"0.9.0", "1.2.0", "1.2.9", "1.2.10", "v1.3.0", "1.4.0+build.5", "2.0.0-rc.1"}
	// selections gives the version that Helm picks from published.
	selections = map[string]string{
		"":               "1.4.0+build.5",
		"1.2.9":          "1.2.9",
		"v1.2.9":         "1.2.9",
		"1.3.0":          "v1.3.0",
		"1.4.0":          "1.4.0+build.5",
		"1.4.0+build.5":  "1.4.0+build.5",
		"1.2":            "1.2.10",
		"1.2.x":          "1.2.10",
		">=1.0.0 <1.4.0": "v1.3.0",
		"^1":             "1.4.0+build.5",
		">=0.0.0-0":      "2.0.0-rc.1",
		"2.0.0-rc.1":     "2.0.0-rc.1",
	}
)

func TestVersionSelection(t *testing.T) {
	for _, repo := range []string{repositoryWith(t, published...).URL, registryWith(t, published...).URL} {
		f := newFixture(t, Options{})
		for asked, want := range selections {
			if got := f.gets(web(repo, asked), anonymous, want); got.Version != want {
				t.Errorf("%s: version %q, want %q", web(repo, asked), got.Version, want)
			}
		}
		f.fails(web(repo, "1.2.11"), anonymous, ReasonChartNotFound, "no version 1.2.11",
			"nearest: 1.2.0, 1.2.9, 1.2.10, v1.3.0, 1.4.0+build.5)")
		f.fails(web(repo, "~0.1"), anonymous, ReasonChartNotFound, `matches "~0.1"`, "nearest: 0.9.0, ")
		f.fails(web(repo, "2.x"), anonymous, ReasonChartNotFound, "2.0.0-rc.1)")
	}
}

func TestMissingChart(t *testing.T) {
	f := newFixture(t, Options{})
	repository := repositoryWith(t, "1.0.0-rc.1")
	repository.Add("api", "1.0.0", nil)
	f.fails(web(repository.URL, ""), anonymous, ReasonChartNotFound, "no stable version", "1.0.0-rc.1")
	f.fails(Ref{Repo: repository.URL, Name: "webb"}, anonymous, ReasonChartNotFound, `no chart "webb"`, "nearest: web, api")
	f.fails(web(repository.URL+"/sub", ""), anonymous, ReasonChartNotFound, "/sub/index.yaml does not exist")
	f.fails(web(repositoryWith(t).URL, ""), anonymous, ReasonChartNotFound, "has no charts")
}

func TestIndexIsRefreshedOnlyWhenOldOrLackingAnExactVersion(t *testing.T) {
	f := newFixture(t, Options{})
	repository := repositoryWith(t, "1.0.0")
	server := serve(t, repository.ServeHTTP)

	f.fails(web(server.URL, "9.0.0"), anonymous, ReasonChartNotFound)
	server.saw(t, "index.yaml")
	f.gets(web(server.URL, "1.x"), anonymous, "1.0.0")
	server.saw(t, "web-1.0.0.tgz")

	repository.Add("web", "1.1.0", chart(t, "1.1.0"))
	f.gets(web(server.URL+"/", "1.x"), anonymous, "1.0.0")
	f.fails(web(server.URL, "2.x"), anonymous, ReasonChartNotFound)
	server.saw(t)
	f.gets(web(server.URL, "1.1.0"), anonymous, "1.1.0")
	server.saw(t, "index.yaml", "web-1.1.0.tgz")
	f.fails(web(server.URL, "9.0.0"), anonymous, ReasonChartNotFound)
	server.saw(t, "index.yaml")

	f.expire()
	f.gets(web(server.URL, "1.x"), anonymous, "1.1.0")
	server.saw(t, "index.yaml")

	repository.Add("web", "1.1.0+next", chart(t, "1.1.0+next"))
	f.gets(web(server.URL, "1.1.0+next"), anonymous, "1.1.0+next")
}

func TestRepublishedChartRefreshesTheIndex(t *testing.T) {
	f := newFixture(t, Options{})
	repository := repositoryWith(t, "1.0.0", "2.0.0")
	f.gets(web(repository.URL, "1.0.0"), anonymous, "1.0.0")
	repository.Add("web", "2.0.0", chart(t, "rebuilt"))
	f.gets(web(repository.URL, "2.0.0"), anonymous, "rebuilt")
}

func TestFailureIsNotCached(t *testing.T) {
	f := newFixture(t, Options{})
	repository := repositoryWith(t, "1.0.0")
	repository.SetDown(true)
	f.fails(web(repository.URL, ""), anonymous, ReasonSourceUnavailable, "503 Service Unavailable")
	repository.SetDown(false)
	f.elapsed.Add(int64(firstOutageDelay))
	f.gets(web(repository.URL, ""), anonymous, "1.0.0")
	if got := strings.Join(repository.Requests(), " "); got != "/index.yaml /index.yaml /web-1.0.0.tgz" {
		t.Errorf("requests: %s", got)
	}
}

func TestConditionalRefresh(t *testing.T) {
	for header, condition := range map[string]string{"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"} {
		t.Run(header, func(t *testing.T) {
			var edition, bodies atomic.Int64
			server := serve(t, func(w http.ResponseWriter, r *http.Request) {
				validator := time.Unix(edition.Load(), 0).UTC().Format(http.TimeFormat)
				if r.Header.Get(condition) == validator {
					w.WriteHeader(http.StatusNotModified)
					return
				}
				bodies.Add(1)
				w.Header().Set(header, validator)
				files(map[string]string{
					"/index.yaml": indexOf("a.tgz", ""), "/a.tgz": string(chart(t, fmt.Sprint(edition.Load()))),
				})(w, r)
			})
			f := newFixture(t, Options{})
			f.gets(web(server.URL, ""), anonymous, "0")
			f.expire()
			f.gets(web(server.URL, ""), anonymous, "0")
			f.gets(web(server.URL, ""), anonymous, "0")
			server.saw(t, "index.yaml", "a.tgz", "index.yaml", "a.tgz")
			if bodies.Load() != 2 {
				t.Errorf("%d bodies were sent, want 2", bodies.Load())
			}
			edition.Add(1)
			f.expire()
			f.gets(web(server.URL, ""), anonymous, "1")
		})
	}
}

func TestRelativeURLs(t *testing.T) {
	for listed, want := range map[string]string{
		"a.tgz":          "/team/repo/a.tgz",
		"files/a%2B.tgz": "/team/repo/files/a+.tgz",
		"../a.tgz":       "/team/a.tgz",
		"/a.tgz":         "/a.tgz",
	} {
		server := serve(t, files(map[string]string{
			"/team/repo/index.yaml": indexOf(listed, ""), want: string(chart(t, "1.0.0")),
		}))
		newFixture(t, Options{}).gets(web(server.URL+"/team/repo?sig=s", ""), anonymous, "1.0.0")
		for _, request := range server.take() {
			if request.URL.RawQuery != "sig=s" {
				t.Errorf("%s lost the repository's query", request.URL)
			}
		}
	}
}

func TestDigestsOverHTTP(t *testing.T) {
	f := newFixture(t, Options{})
	content := chart(t, "1.0.0")
	server := serve(t, files(map[string]string{
		"/wrong/index.yaml": indexOf("/a.tgz", sum(nil)),
		"/right/index.yaml": indexOf("/a.tgz", strings.TrimPrefix(sum(content), "sha256:")),
		"/none/index.yaml":  indexOf("/a.tgz", ""),
		"/a.tgz":            string(content),
	}))
	f.fails(web(server.URL+"/wrong", ""), anonymous, ReasonDigestMismatch, "index lists "+sum(nil), sum(content))
	for _, ref := range []Ref{web(server.URL+"/right", ""), web(server.URL+"/none", ""), {URL: server.URL + "/a.tgz"}} {
		f.gets(ref, anonymous, "1.0.0")
		ref.Digest = sum(nil)
		f.fails(ref, anonymous, ReasonDigestMismatch, "update digest")
		ref.Digest = sum(content)
		f.gets(ref, anonymous, "1.0.0")
	}
	server.take()
	f.expire()
	f.gets(Ref{URL: server.URL + "/a.tgz", Digest: sum(content)}, anonymous, "1.0.0")
	server.saw(t)
}

func TestArchiveLabelledAsGzipEncodedStaysCompressed(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = w.Write(chart(t, "1.0.0"))
	})
	newFixture(t, Options{}).gets(Ref{URL: server.URL}, anonymous, "1.0.0")
}

func TestBadReplies(t *testing.T) {
	status := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, hidden, code) }
	}
	raw := func(reply string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			if connection, _, err := http.NewResponseController(w).Hijack(); err == nil {
				fmt.Fprint(connection, reply)
				connection.Close()
			}
		}
	}
	for name, test := range map[string]struct {
		handler http.HandlerFunc
		reason  fault.Reason
		phrase  string
	}{
		"401":      {status(http.StatusUnauthorized), ReasonAuthenticationFailed, "secretRef"},
		"403":      {status(http.StatusForbidden), ReasonAuthenticationFailed, "403 Forbidden"},
		"404":      {status(http.StatusNotFound), ReasonChartNotFound, ""},
		"429":      {status(http.StatusTooManyRequests), ReasonSourceUnavailable, "rate limit"},
		"500":      {status(http.StatusInternalServerError), ReasonSourceUnavailable, "500"},
		"web page": {status(http.StatusOK), ReasonSourceInvalid, "check that"},
		"not HTTP": {raw(hidden + "\r\n\r\n"), ReasonSourceUnavailable, "complete HTTP reply"},
		"cut short": {
			raw("HTTP/1.1 200 OK\r\nContent-Length: 99\r\nContent-Type: a/b\r\n" +
				"Docker-Content-Digest: " + sum(nil) + "\r\n\r\n{\"tags\":"),
			ReasonSourceUnavailable, "complete HTTP reply",
		},
		"loop": {redirectTo(""), ReasonSourceUnavailable, "redirects more than 10 times"},
	} {
		t.Run(name, func(t *testing.T) {
			server := serve(t, test.handler)
			for _, ref := range []Ref{
				web(server.URL+"?sig="+hidden, ""), {URL: server.URL + "/a.tgz?sig=" + hidden}, web(ociURL(server.URL), ""),
			} {
				newFixture(t, Options{}).fails(ref, anonymous, test.reason, test.phrase)
			}
		})
	}
}

func TestIndexEntryWithoutAUsableURL(t *testing.T) {
	for _, listed := range []string{"", "file:///web.tgz", "s3://bucket/web.tgz"} {
		server := serve(t, files(map[string]string{"/index.yaml": indexOf(listed, "")}))
		newFixture(t, Options{}).fails(web(server.URL, ""), anonymous, ReasonSourceInvalid, "no http, https or oci address")
	}
}

func TestSizeLimits(t *testing.T) {
	f := newFixture(t, Options{MaxArchiveBytes: 64, MaxIndexBytes: 1 << 20})
	f.fails(web(repositoryWith(t, "1.0.0").URL, ""), anonymous, ReasonSourceTooLarge, "web-1.0.0.tgz", "64 bytes")
	f.fails(web(registryWith(t, "1.0.0").URL, ""), anonymous, ReasonSourceTooLarge, "64 bytes")

	// Neither limit can be judged from this reply's headers.
	expanding := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		_ = http.NewResponseController(w).Flush()
		compressor := gzip.NewWriter(w)
		fmt.Fprint(compressor, strings.Repeat("# padding\n", 200_000))
		compressor.Close()
	})
	f.fails(web(expanding.URL, ""), anonymous, ReasonSourceTooLarge, "1 MiB")
	f.fails(Ref{URL: expanding.URL}, anonymous, ReasonSourceTooLarge, "64 bytes")
}

func TestStalledDownloadTimesOut(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	f := newFixture(t, Options{Timeout: 50 * time.Millisecond})
	for _, ref := range []Ref{web(server.URL, ""), {URL: server.URL}, web(ociURL(server.URL), "")} {
		f.fails(ref, anonymous, ReasonSourceUnavailable, "timed out")
	}
}
