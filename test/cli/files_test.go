package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"pawl.dev/pawl/test/internal/faultproxy"
	h "pawl.dev/pawl/test/internal/harness"
)

// releaseFile is a Release of a version in the test's repository. spec holds more fields, each followed by a comma.
func releaseFile(e *h.Env, name, version, spec string) string {
	return releaseOfChart(name, fmt.Sprintf("{repo: %q, name: %s, version: %q}", e.Repo.URL, h.ChartName, version), spec)
}

func releaseOfChart(name, chart, spec string) string {
	return fmt.Sprintf("---\napiVersion: pawl.dev/v1alpha1\nkind: Release\nmetadata: {name: %s}\nspec: {%s chart: %s}\n",
		name, spec, chart)
}

// saved writes text to a new file, and returns its path.
func saved(e *h.Env, text string) string {
	path := filepath.Join(e.T.TempDir(), "release.yaml")
	e.Must(os.WriteFile(path, []byte(text), 0o600))
	return path
}

// wantNoWrites fails the test if a proxy has seen a write to any but the given resources.
// A controller's sweeper also works in the namespaces of other tests.
func wantNoWrites(e *h.Env, proxy *faultproxy.Proxy, except ...string) {
	e.T.Helper()
	requests := proxy.Requests()
	h.Want(e, "requests through the proxy", len(requests) > 0, true)
	for _, request := range requests {
		own := request.Namespace == "" || strings.HasPrefix(request.Namespace, e.Namespace)
		if request.IsWrite() && own && !slices.Contains(except, request.Resource) {
			e.T.Errorf("a write: %s", request)
		}
	}
}
