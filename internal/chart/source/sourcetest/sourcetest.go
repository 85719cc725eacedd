// Package sourcetest builds chart archives and serves them on loopback, from an
// HTTP repository or an OCI registry. Servers stop when their test ends.
package sourcetest

import (
	"compress/gzip"
	"maps"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	"pawl.dev/pawl/internal/chart/render"
)

// Archive packs files into a .tgz. Keys are paths inside the chart, such as
// "Chart.yaml" and "templates/cm.yaml". Equal files give equal bytes.
func Archive(t testing.TB, files map[string]string) []byte {
	t.Helper()
	var sorted []render.File
	for _, path := range slices.Sorted(maps.Keys(files)) {
		sorted = append(sorted, render.File{Name: path, Data: []byte(files[path])})
	}
	packed, err := render.Pack(sorted, gzip.DefaultCompression)
	if err != nil {
		t.Fatal(err)
	}
	return packed
}

// access decides which requests a server answers.
type access struct {
	down  atomic.Bool
	login atomic.Pointer[[2]string]
}

// SetDown makes every request fail, over HTTP with 503, or succeed again.
func (a *access) SetDown(down bool) { a.down.Store(down) }

// RequireBasicAuth makes HTTP requests without this login fail with 401.
func (a *access) RequireBasicAuth(user, password string) { a.login.Store(&[2]string{user, password}) }

// refuse reports whether it has answered a request with an error.
func (a *access) refuse(w http.ResponseWriter, request *http.Request, realm string) bool {
	user, password, _ := request.BasicAuth()
	switch login := a.login.Load(); {
	case a.down.Load():
		http.Error(w, http.StatusText(http.StatusServiceUnavailable), http.StatusServiceUnavailable)
	case login != nil && login[0] != "" && *login != [2]string{user, password}:
		w.Header().Set("WWW-Authenticate", `Basic realm="`+realm+`"`)
		http.Error(w, http.StatusText(http.StatusUnauthorized), http.StatusUnauthorized)
	default:
		return false
	}
	return true
}
