package source

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"pawl.dev/pawl/internal/chart/source/sourcetest"
)

// putManifest tags a manifest in charts/web, and returns its descriptor as JSON.
func putManifest(t *testing.T, registry *sourcetest.Registry, tag, kind, rest string) string {
	mediaType := "application/vnd.oci.image." + kind + ".v1+json"
	body := fmt.Sprintf(`{"schemaVersion": 2, "mediaType": %q, %s}`, mediaType, rest)
	request := httptest.NewRequest(http.MethodPut, "/v2/charts/web/manifests/"+tag, strings.NewReader(body))
	reply := httptest.NewRecorder()
	request.Header.Set("Content-Type", mediaType)
	if registry.ServeHTTP(reply, request); reply.Code != http.StatusCreated {
		t.Fatal(reply.Body)
	}
	return descriptorOf(registry, tag)
}

func descriptorOf(registry *sourcetest.Registry, tag string) string {
	reply := httptest.NewRecorder()
	registry.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/v2/charts/web/manifests/"+tag, nil))
	return fmt.Sprintf(`{"mediaType": %q, "digest": %q, "size": %d}`,
		reply.Header().Get("Content-Type"), sum(reply.Body.Bytes()), reply.Body.Len())
}

func putImage(t *testing.T, registry *sourcetest.Registry, tag string) string {
	return putManifest(t, registry, tag, "manifest", fmt.Sprintf(
		`"config": {"mediaType": "application/vnd.oci.image.config.v1+json", "digest": %q, "size": 0}, "layers": []`, sum(nil)))
}

func TestAPollWithNothingNewPullsNothing(t *testing.T) {
	registry := registryWith(t, "1.0.0", "v2.0.0", "latest")
	putImage(t, registry, "1.5.0")
	putManifest(t, registry, "stable", "index", `"manifests": [`+descriptorOf(registry, "1.0.0")+`]`)
	server := serve(t, registry.ServeHTTP)
	tagged := func(tag string) Ref { return Ref{URL: ociURL(server.URL) + "/web:" + tag, PlainHTTP: true} }
	f := newFixture(t, Options{})
	for round := range 2 {
		f.expire()
		f.gets(web(ociURL(server.URL), "1.x"), anonymous, "1.0.0")
		f.gets(web(ociURL(server.URL), "2.0.0"), anonymous, "v2.0.0")
		f.gets(tagged("latest"), anonymous, "latest")
		f.gets(tagged("stable"), anonymous, "1.0.0")
		for _, request := range server.take() {
			if round > 0 && request.Method == http.MethodGet && !strings.HasSuffix(request.URL.Path, "/tags/list") {
				t.Errorf("GET %s", request.URL)
			}
		}
	}
	registry.Push("web", "latest", chart(t, "moved"))
	f.expire()
	f.gets(tagged("latest"), anonymous, "moved")
}

func TestARegistryWithoutHEADIsAskedWithGET(t *testing.T) {
	registry := registryWith(t, "1.0.0")
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodHead {
			w.WriteHeader(http.StatusMethodNotAllowed)
			return
		}
		registry.ServeHTTP(w, r)
	})
	f := newFixture(t, Options{})
	for range 2 {
		f.expire()
		f.gets(web(ociURL(server.URL), "1.x"), anonymous, "1.0.0")
	}
}

func TestWhatAMovingTagHeldCanBeFetchedAgain(t *testing.T) {
	registry := registryWith(t, "1.0.0")
	registry.Push("web", "latest", chart(t, "untagged"))
	putManifest(t, registry, "stable", "index", `"manifests": [`+descriptorOf(registry, "1.0.0")+`]`)
	registry.Push("web", "latest", chart(t, "2.0.0"))
	registry.Push("web", "0.9.0", chart(t, "0.9.0"))
	latest, f := Ref{URL: registry.URL + "/web:latest", PlainHTTP: true}, newFixture(t, Options{})
	stable := Ref{URL: registry.URL + "/web:stable", PlainHTTP: true}

	f.gets(latest.At("0.1.0", sum(chart(t, "untagged"))), anonymous, "untagged")
	f.gets(stable.At("1.0.0", ""), anonymous, "1.0.0")
	f.gets(stable.At("0.9.0", ""), anonymous, "0.9.0")
	for _, gone := range []Ref{latest.At("0.1.0", sum([]byte("collected"))), stable.At("0.1.0", "")} {
		if err := f.ask(gone, anonymous); !IsUnlisted(err) {
			t.Errorf("got %v", err)
		}
	}
}

func TestRegistriesThatHelmReads(t *testing.T) {
	registry := registryWith(t, "1.0.0", "1.2", "inner")
	index := putManifest(t, registry, "nested", "index",
		`"manifests": [`+putImage(t, registry, "image")+`, `+descriptorOf(registry, "inner")+`]`)
	putManifest(t, registry, "0.5.0", "index", `"manifests": [`+index+`]`)
	for i := range 2 * maxManifestsTried {
		putImage(t, registry, fmt.Sprintf("v1.%d.0", i))
	}
	helm, f := helmIn(t, t.TempDir()), newFixture(t, Options{})
	for asked, want := range map[string]string{"": "1.0.0", "1.x": "1.0.0", "1.2": "1.2", "0.5.0": "inner"} {
		f.gets(web(registry.URL, asked), anonymous, want)
		dir := t.TempDir()
		helm("pull", registry.URL+"/web", "--version", asked, "--plain-http", "--destination", dir)
		if pulled := must(filepath.Glob(dir + "/*")); !bytes.Equal(must(os.ReadFile(pulled[0])), chart(t, want)) {
			t.Errorf("for %q, Helm does not pull %s", asked, want)
		}
	}
	putImage(t, registry, "1.9.0")
	f.expire()
	f.gets(web(registry.URL, "1.x"), anonymous, "1.0.0")
	f.fails(web(registry.URL, "1.9.0"), anonymous, ReasonSourceInvalid, "not a Helm chart")
	f.fails(web(registry.URL, ">=1.60"), anonymous, ReasonSourceInvalid, "v1.63.0 is not a Helm chart")
}

func TestAShortTagCountsOnlyIfNoVersionMatches(t *testing.T) {
	registry, f := registryWith(t, "1.2", "1.2.7", "1.3"), newFixture(t, Options{})
	for asked, want := range map[string]string{"1.2": "1.2.7", "1.3": "1.3", "1.x": "1.2.7"} {
		if got := f.gets(web(registry.URL, asked), anonymous, want); got.Version != want {
			t.Errorf("%s is resolved to %q", asked, got.Version)
		}
	}
}

func TestPushedImagesCauseNoDowngrade(t *testing.T) {
	registry, f := registryWith(t, "1.0.0", "v2.0.0"), newFixture(t, Options{})
	putImage(t, registry, "v2.1.0")
	f.gets(web(registry.URL, ""), anonymous, "v2.0.0")
	for i := range maxManifestsTried {
		putImage(t, registry, fmt.Sprintf("v3.%d.0", i))
	}
	f.expire()
	f.gets(web(registry.URL, "").From("2.0.0"), anonymous, "v2.0.0")
}

func TestAnArchiveIsAskedForAsHelmAsks(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.Header.Get("Accept"), "application/octet-stream") {
			_, _ = w.Write(chart(t, "1.0.0"))
		} else {
			fmt.Fprint(w, `{"name": "web-1.0.0.tgz"}`)
		}
	})
	helmIn(t, t.TempDir())("show", "chart", server.URL+"/web-1.0.0.tgz")
	newFixture(t, Options{}).gets(Ref{URL: server.URL + "/web-1.0.0.tgz"}, anonymous, "1.0.0")
}

func TestARedirectGetsTheLoginOnlyIfItNeedsIt(t *testing.T) {
	id := newIdentity(t)
	repository, registry := repositoryWith(t, "1.0.0"), registryWith(t, "1.0.0")
	content := func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/v2/") {
			registry.ServeHTTP(w, r)
		} else {
			repository.ServeHTTP(w, r)
		}
	}
	signed := func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			http.Error(w, "a signature and a login", http.StatusBadRequest)
			return
		}
		content(w, r)
	}
	for _, target := range []http.HandlerFunc{signed, basicAuth(content)} {
		home := id.serve(t, tls.NoClientCert, basicAuth(redirectTo(id.serve(t, tls.NoClientCert, target).URL))).URL
		for _, repo := range []string{home, ociURL(home)} {
			ref := Ref{Repo: repo, Name: "web", PassCredentials: true}
			newFixture(t, Options{}).gets(ref, id.secret(t, "username", "u", "password", hidden), "1.0.0")
		}
	}
}

func TestDockerLoginsThatDifferByPath(t *testing.T) {
	server := serve(t, basicAuth(registryWith(t, "1.0.0").ServeHTTP))
	for right, wrong := range map[string][]string{
		"H/charts":     {"H", "H/a", "H/chart", "H/charts/web2", "H/z"},
		"H/charts/web": {"H/charts", "https://H/"},
		"H":            {"H/a", "H/z"},
		"http://H/v2/": {"H/a"},
		"H/other":      {"H0"},
	} {
		auths := map[string]map[string]string{right: {"username": "u", "password": hidden}}
		for _, name := range wrong {
			auths[name] = map[string]string{"username": "u", "password": "wrong"}
		}
		config := strings.ReplaceAll(string(must(json.Marshal(map[string]any{"auths": auths}))), "H", server.Listener.Addr().String())
		newFixture(t, Options{}).gets(web(ociURL(server.URL), ""), secretOf(t, ".dockerconfigjson", config), "1.0.0")
	}
}

// With one entry, the login is the one that Helm's library finds.
func FuzzDockerLogins(f *testing.F) {
	f.Add("https://registry.example:5000/v1/", "dTpwOnE=", "u", "p", "")
	f.Add("registry.example/team", "", "u", "p", "token")
	f.Fuzz(func(t *testing.T, address, encoded, username, password, token string) {
		entry := map[string]string{"auth": encoded, "username": username, "password": password, "identitytoken": token}
		config := must(json.Marshal(map[string]any{"auths": map[string]any{address: entry}}))
		logins, valid := parseDockerLogins(config)
		store, err := credentials.NewMemoryStoreFromDockerConfig(config)
		if valid != (err == nil) {
			t.Fatalf("valid: %t; the library says %v", valid, err)
		} else if !valid {
			return
		}
		got, _ := logins.find("registry.example:5000", "web")
		if want := must(store.Get(t.Context(), "registry.example:5000")); got != want && want != auth.EmptyCredential {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestAnArchiveThatIsNotWhatTheIndexListsIsExplained(t *testing.T) {
	listed, replaced := chart(t, "1.0.0"), chart(t, "replaced")
	serving := func(archive string) Ref {
		return web(serve(t, files(map[string]string{"/index.yaml": indexOf("a.tgz", sum(listed)), "/a.tgz": archive})).URL, "")
	}
	f := newFixture(t, Options{})
	f.fails(serving("<!DOCTYPE html><title>"+hidden), anonymous, ReasonSourceInvalid, "an HTML page", "login")
	f.fails(serving(""), anonymous, ReasonSourceInvalid, "but empty")
	f.fails(serving("version https://git-lfs.example/spec/v1\n"), anonymous, ReasonSourceInvalid, "Git LFS pointer")
	f.fails(serving(string(listed[:len(listed)/2])), anonymous, ReasonDigestMismatch, "cut short")
	stale := serving(string(replaced))
	f.fails(stale, anonymous, ReasonDigestMismatch, "the index is stale", "has digest "+sum(replaced), "set digest")
	stale.Digest = sum(replaced)
	f.gets(stale, anonymous, "replaced")
}

func TestAnIndexMayListTheDigestOfAManifest(t *testing.T) {
	registry := registryWith(t, "1.0.0")
	server := serve(t, files(map[string]string{"/index.yaml": indexOf(registry.URL+"/web", manifestDigest(registry, "1.0.0"))}))
	newFixture(t, Options{}).gets(web(server.URL, ""), anonymous, "1.0.0")
}

func TestALongIndexMayUseAnchors(t *testing.T) {
	text := "apiVersion: v1\nentries:\n  web:\n  - version: 0.0.1\n    urls: &u\n    - a.tgz\n" +
		strings.Repeat("  - version: 1.0.0\n    urls: *u\n", 500)
	got, err := readIndex("index", strings.NewReader(text), indexLimits{piece: 64, whole: 1024, kept: 1 << 20})
	if err != nil || len(got.charts["web"]) != 501 || got.charts["web"][500].url != "a.tgz" {
		t.Errorf("got %v, %v", got, err)
	}
}

// Nothing is dialled here.
func TestTheLargeHostsNeedNoKnownHosts(t *testing.T) {
	key, stranger := sourcetest.NewSSHKey(t)
	configFor := func(host string) (*ssh.ClientConfig, error) {
		remote := must(NewFetcher(Options{}).gitRemote(gitDefault("git@"+host+":a/b"), secretOf(t, "ssh-privatekey", string(key))))
		return remote.sshConfig(host + ":22")
	}
	_, err := configFor("git.example")
	wantFault(t, err, ReasonInvalidCredentials, true, "known_hosts")
	for rest := publishedHostKeys; len(rest) > 0; {
		var hosts []string
		var published ssh.PublicKey
		if _, hosts, published, _, rest, err = ssh.ParseKnownHosts(rest); err != nil {
			t.Fatal(err)
		}
		check, address := must(configFor(hosts[0])).HostKeyCallback, hosts[0]+":22"
		if check(address, &net.TCPAddr{}, published) != nil || check(address, &net.TCPAddr{}, stranger.PublicKey()) == nil {
			t.Errorf("%s: its own key is refused, or another accepted", hosts[0])
		}
	}
}
