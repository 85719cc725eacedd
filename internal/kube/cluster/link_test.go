package cluster

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

// getGuarded returns how much of a server's answer comes through the guard.
func getGuarded(t *testing.T, address string) (int64, error) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	if err != nil {
		t.Fatal(err)
	}
	response, err := (&http.Client{Transport: newLink().guard(&http.Transport{DisableKeepAlives: true})}).Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	return io.Copy(io.Discard, response.Body)
}

func TestARemoteClustersAnswersAreBounded(t *testing.T) {
	const chunk, size = 1 << 20, maxAnswerBytes + 1<<20
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		zeros := make([]byte, chunk)
		for range size / chunk {
			if _, err := w.Write(zeros); err != nil {
				return
			}
		}
	}))
	defer server.Close()
	for path, want := range map[string]int64{
		"/version": maxProbeBytes, "/api/v1/namespaces/a/secrets/version": maxAnswerBytes, "/api/v1/secrets?watch=true": size,
	} {
		got, err := getGuarded(t, server.URL+path)
		if _, cut := errors.AsType[*http.MaxBytesError](err); got != want || cut != (want < size) {
			t.Errorf("%s gave %d bytes and %v, want %d", path, got, err, want)
		}
	}
}

func TestARemoteClustersRedirectIsNotFollowed(t *testing.T) {
	var followed atomic.Bool
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { followed.Store(true) }))
	defer elsewhere.Close()
	for _, code := range []int{http.StatusFound, http.StatusPermanentRedirect} {
		server := httptest.NewServer(http.RedirectHandler(elsewhere.URL, code))
		_, err := getGuarded(t, server.URL+"/api")
		if server.Close(); err == nil || !strings.Contains(err.Error(), "name the API server itself") || followed.Load() {
			t.Errorf("status %d gave %v; followed: %t", code, err, followed.Load())
		}
	}
}
