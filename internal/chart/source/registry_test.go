package source

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"pawl.dev/pawl/internal/fault"
)

func manifestDigest(registry http.Handler, tag string) string {
	reply := httptest.NewRecorder()
	registry.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/v2/charts/web/manifests/"+tag, nil))
	return sum(reply.Body.Bytes())
}

func TestOCIURLs(t *testing.T) {
	registry := registryWith(t, "1.0.0+a", "2.0.0", "latest", "20240101")
	pinned := "@" + manifestDigest(registry, "1.0.0_a")
	f := newFixture(t, Options{})
	for suffix, want := range map[string]string{
		"":                "2.0.0",
		":1.0.0+a":        "1.0.0+a",
		":1.0.0_a":        "1.0.0+a",
		pinned:            "1.0.0+a",
		":2.0.0" + pinned: "1.0.0+a",
	} {
		if got := f.gets(Ref{URL: registry.URL + "/web" + suffix, PlainHTTP: true}, anonymous, want); got.Version != want {
			t.Errorf("%q: version %q, want %q", suffix, got.Version, want)
		}
	}
	if got := f.gets(Ref{URL: registry.URL + "/web:latest", PlainHTTP: true}, anonymous, "latest"); got.Version != "" {
		t.Errorf("version %q, want none", got.Version)
	}
	f.gets(Ref{URL: registry.URL + "/web", Version: "1.x", PlainHTTP: true}, anonymous, "1.0.0+a")
	f.gets(web(registry.URL+"/", "1.0.0_a"), anonymous, "1.0.0+a")
	f.fails(web(registry.URL, "1.0.0+b"), anonymous, ReasonChartNotFound, "nearest: 1.0.0+a, 2.0.0)")
	f.fails(Ref{URL: registry.URL + "/web@" + sum(nil), PlainHTTP: true}, anonymous, ReasonChartNotFound, sum(nil))
	f.fails(Ref{Repo: registry.URL, Name: "api", Version: "1.0.0", PlainHTTP: true}, anonymous, ReasonChartNotFound,
		"/charts/api:1.0.0")
}

func TestRegistryCache(t *testing.T) {
	registry := registryWith(t, "1.0.0")
	server := serve(t, registry.ServeHTTP)
	repo := ociURL(server.URL)
	byDigest := Ref{URL: repo + "/web@" + manifestDigest(registry, "1.0.0"), PlainHTTP: true}
	f := newFixture(t, Options{})

	f.gets(web(repo, "1.0.0"), anonymous, "1.0.0")
	server.saw(t, "1.0.0", sum(chart(t, "1.0.0")))
	refs := []Ref{web(repo, "1.0.0"), web(repo, "v1.0.0"), web(repo, "1.x"), byDigest}
	for range 2 {
		server.take()
		for _, ref := range refs {
			f.gets(ref, anonymous, "1.0.0")
		}
	}
	server.saw(t)

	f.expire()
	f.gets(byDigest, anonymous, "1.0.0")
	f.gets(web(repo, "1.x"), anonymous, "1.0.0")
	server.saw(t, "list", "1.0.0")

	registry.Push("web", "1.0.0", chart(t, "moved"))
	pinned := web(repo, "1.0.0")
	pinned.Digest = sum(chart(t, "moved"))
	f.gets(pinned, anonymous, "moved")
	pinned.Digest = sum(nil)
	f.fails(pinned, anonymous, ReasonDigestMismatch, "update digest")
}

func TestRangeOverPagedTags(t *testing.T) {
	registry := registryWith(t, "1.7.0")
	pages := func(count int) string {
		return ociURL(serve(t, func(w http.ResponseWriter, r *http.Request) {
			if !strings.HasSuffix(r.URL.Path, "/tags/list") {
				registry.ServeHTTP(w, r)
				return
			}
			page, _ := strconv.Atoi(r.URL.Query().Get("page"))
			if page+1 < count {
				w.Header().Set("Link", fmt.Sprintf(`<%s?page=%d>; rel="next"`, r.URL.Path, page+1))
			}
			fmt.Fprintf(w, `{"tags":["1.%d.0","sha256-%d.sig"]}`, page, page)
		}).URL)
	}
	f := newFixture(t, Options{})
	f.gets(web(pages(8), "1.x"), anonymous, "1.7.0")
	f.fails(web(pages(maxTagListPages+1), "1.x"), anonymous, ReasonSourceTooLarge, "set an exact version")
}

func TestRegistryTokenService(t *testing.T) {
	const issued = "issued-" + hidden
	registry := registryWith(t, "1.0.0")
	tokens := serve(t, func(w http.ResponseWriter, r *http.Request) {
		issue := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, `{"access_token":%q}`, issued) }
		if r.PostFormValue("refresh_token") == hidden {
			issue(w, r)
		} else {
			basicAuth(issue)(w, r)
		}
	})
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+issued {
			w.Header().Set("WWW-Authenticate", `Bearer realm="`+tokens.URL+`/token",service="charts"`)
			http.Error(w, `{"errors":[{"code":"DENIED","message":"`+hidden+`"}]}`, http.StatusUnauthorized)
			return
		}
		registry.ServeHTTP(w, r)
	})
	docker := func(host, entry string) Credentials {
		return secretOf(t, ".dockerconfigjson", `{"auths":{"`+host+`":{`+entry+`}}}`)
	}
	const encoded = `"auth":"dTpodW50ZXIy"`
	ref, f := web(ociURL(server.URL), ""), newFixture(t, Options{})

	f.gets(ref, secretOf(t, "username", "u", "password", hidden), "1.0.0")
	tokens.saw(t, "token")
	f.gets(ref, secretOf(t, "token", issued), "1.0.0")
	tokens.saw(t)
	f.gets(ref, docker(server.URL, encoded), "1.0.0")
	f.gets(ref, docker(server.Listener.Addr().String(), `"identitytoken":"`+hidden+`"`), "1.0.0")
	f.fails(ref, docker("registry.example.com", encoded), ReasonAuthenticationFailed, "for this host")
	f.fails(ref, secretOf(t, "token", hidden), ReasonAuthenticationFailed, "401")
	f.fails(ref, anonymous, ReasonAuthenticationFailed, "secretRef")
}

func TestRegistryContentIsVerified(t *testing.T) {
	registry := registryWith(t, "1.0.0")
	for name, test := range map[string]struct {
		path, from, to string
		rehash         bool
		reason         fault.Reason
	}{
		"layer":                   {"/blobs/", "\x1f\x8b\x08\x00\x00", "\x1f\x8b\x08\x00\x01", false, ReasonDigestMismatch},
		"layer and its digest":    {"/blobs/", "\x1f\x8b\x08\x00\x00", "\x1f\x8b\x08\x00\x01", true, ReasonDigestMismatch},
		"manifest":                {"/manifests/sha256", "1.0.0", "6.6.6", false, ReasonDigestMismatch},
		"manifest and its digest": {"/manifests/sha256", "1.0.0", "6.6.6", true, ReasonDigestMismatch},
		"image":                   {"/manifests/1.0.0", "cncf.helm.chart", "cncf.some.image", true, ReasonSourceInvalid},
	} {
		t.Run(name, func(t *testing.T) {
			server := serve(t, func(w http.ResponseWriter, r *http.Request) {
				reply := httptest.NewRecorder()
				registry.ServeHTTP(reply, r)
				maps.Copy(w.Header(), reply.Header())
				body := reply.Body.Bytes()
				if strings.Contains(r.URL.Path, test.path) {
					body = bytes.Replace(body, []byte(test.from), []byte(test.to), 1)
				}
				if test.rehash {
					w.Header().Set("Docker-Content-Digest", sum(body))
				}
				_, _ = w.Write(body)
			})
			ref := Ref{URL: ociURL(server.URL) + "/web:1.0.0", PlainHTTP: true}
			if test.reason == ReasonDigestMismatch {
				ref.URL += "@" + manifestDigest(registry, "1.0.0")
			}
			newFixture(t, Options{}).fails(ref, anonymous, test.reason)
		})
	}
}

func TestIndexThatPointsToARegistry(t *testing.T) {
	registry := ociURL(serve(t, basicAuth(registryWith(t, "1.0.0").ServeHTTP)).URL)
	server := serve(t, files(map[string]string{"/index.yaml": indexOf(registry+"/web:1.0.0", sum(chart(t, "1.0.0")))}))
	ref, creds, f := web(server.URL, ""), secretOf(t, "username", "u", "password", hidden), newFixture(t, Options{})
	ref.PassCredentials = true
	f.gets(ref, creds, "1.0.0")
	ref.PassCredentials = false
	f.fails(ref, creds, ReasonAuthenticationFailed, "passCredentials")
}
