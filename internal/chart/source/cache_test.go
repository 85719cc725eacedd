package source

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"testing"
)

func TestCancelledCallerLeavesTheDownloadToOthers(t *testing.T) {
	arrived, release := make(chan struct{}, 20), make(chan struct{})
	server := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		arrived <- struct{}{}
		<-release
		_, _ = w.Write(chart(t, "1.0.0"))
	})
	f := newFixture(t, Options{})
	ref := Ref{URL: server.URL + "/a.tgz"}

	ctx, cancel := context.WithCancel(t.Context())
	first := make(chan error)
	go func() {
		_, err := f.Fetch(ctx, ref, anonymous, maxAge)
		first <- err
	}()
	<-arrived
	var others sync.WaitGroup
	for range 10 {
		others.Go(func() {
			if got, err := f.Fetch(t.Context(), ref, anonymous, maxAge); err != nil || got.Digest != sum(chart(t, "1.0.0")) {
				t.Errorf("another caller got %s, %v", got.Digest, err)
			}
		})
	}
	cancel()
	if err := <-first; !errors.Is(err, context.Canceled) {
		t.Errorf("the cancelled caller got %v", err)
	}
	close(release)
	others.Wait()
	server.saw(t, "a.tgz")
}

func TestLeastRecentlyUsedIsEvicted(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(chart(t, "1.0.0")) })
	fetch := func(f *fixture, names ...string) {
		for _, name := range names {
			f.gets(Ref{URL: server.URL + "/" + name}, anonymous, "1.0.0")
		}
	}
	roomy := newFixture(t, Options{})
	fetch(roomy, "a")
	server.take()
	one := roomy.cache.used

	fetch(newFixture(t, Options{CacheBytes: 2 * one}), "a", "b", "a", "c", "a", "b")
	server.saw(t, "a", "b", "c", "b")
	fetch(newFixture(t, Options{CacheBytes: one - 1}), "a", "a")
	server.saw(t, "a", "a")
}

func TestZeroMaxAgeAlwaysAsks(t *testing.T) {
	server := serve(t, repositoryWith(t, "1.0.0").ServeHTTP)
	f := NewFetcher(Options{})
	for range 2 {
		if _, err := f.Fetch(t.Context(), web(server.URL, "1.0.0"), anonymous, 0); err != nil {
			t.Fatal(err)
		}
	}
	server.saw(t, "index.yaml", "web-1.0.0.tgz", "index.yaml")
}

func TestCacheIsKeyedByCredentials(t *testing.T) {
	repository, registry := repositoryWith(t, "1.0.0"), registryWith(t, "1.0.0")
	repository.RequireBasicAuth("u", hidden)
	digest := sum(chart(t, "1.0.0"))
	f := newFixture(t, Options{})
	for _, ref := range []Ref{
		web(repository.URL, "1.0.0"),
		{URL: repository.URL + "/web-1.0.0.tgz", Digest: digest},
		web(ociURL(serve(t, basicAuth(registry.ServeHTTP)).URL), "1.0.0"),
	} {
		f.gets(ref, secretOf(t, "username", "u", "password", hidden), "1.0.0")
		f.fails(ref, anonymous, ReasonAuthenticationFailed, "secretRef")
		f.fails(ref, secretOf(t, "username", "u", "password", hidden+"?"), ReasonAuthenticationFailed,
			"check that the credentials")
	}
}
