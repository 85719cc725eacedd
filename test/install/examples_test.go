package install

import (
	"encoding/base64"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/source/sourcetest"
	"pawl.dev/pawl/internal/pack"
	h "pawl.dev/pawl/test/internal/harness"
)

// unpackRelease makes a release archive of bin/, and returns the folder where tar has unpacked it.
func unpackRelease(e *h.Env) string {
	e.T.Helper()
	dir := e.T.TempDir()
	_, err := pack.Archives(dir, checkout, "v0.1.0", []string{filepath.Join(checkout, "bin")})
	e.Must(err)
	_, err = h.Run("", "tar", "-C", dir, "-xzf", filepath.Join(dir, "pawl_0.1.0_"+runtime.GOOS+"_"+runtime.GOARCH+".tar.gz"))
	e.Must(err)
	return dir
}

// serveExampleSources publishes what the examples name at example.com, and returns what points them at it.
func serveExampleSources(e *h.Env, charts registry) *strings.Replacer {
	files := readFolder(e, "examples/guestbook")
	git, inGit := sourcetest.NewGit(e.T), map[string]string{}
	for name, text := range files {
		inGit["apps/web/"+name] = text
	}
	git.Commit(inGit)
	for _, name := range []string{"web", "database"} {
		files["Chart.yaml"] = "apiVersion: v2\nversion: 1.2.3\nname: " + name
		packed := sourcetest.Archive(e.T, files)
		e.Repo.Add(name, "1.2.3", packed)
		charts.Push(name, "1.2.3", packed)
	}
	return strings.NewReplacer("registry.example.com", charts.host,
		"https://charts.example.com", e.Repo.URL, "https://git.example.com/deploy.git", git.URL)
}

func testExamplesRunOnTheArchiveAndItsManifests(t *testing.T) {
	e := inPawlSystem(t)
	installed := unpackRelease(e)
	version, err := h.Run("", filepath.Join(installed, "pawl-store"), "version")
	e.Must(err)
	e.WantText(version, "pawl-store ")
	pawl := filepath.Join(installed, "pawl")
	manifests, err := h.Run("", pawl, "manifests", "--image=pawl:1")
	e.Must(err)
	kubectl(e, manifests, "apply", "--server-side", "--force-conflicts", "-f", "-")
	charts := newRegistry(e)
	startPod(e, pawl, charts)

	toLoopback := serveExampleSources(e, charts)
	paris := h.Remote(t, 0)
	e.StoreKubeconfig("paris", paris.Kubeconfig)
	var all []string
	for name, text := range readFolder(e, "examples") {
		// The test of the chart applies pawl.yaml.
		if filepath.Dir(name) != "." || filepath.Ext(name) != ".yaml" || name == "pawl.yaml" {
			continue
		}
		e.WantText(read(e, "examples/README.md"), "("+name+")")
		if text = toLoopback.Replace(text); strings.Contains(text, "example.com") {
			t.Fatalf("%s names a server that this test does not stand in for", name)
		}
		all = append(all, text)
	}
	kubectl(e, strings.Join(all, "---\n"), "apply", "-f", "-")
	kubectl(e, "", "wait", "--for=condition=Ready", "releases.pawl.dev,releasesets.pawl.dev",
		"--all", "--all-namespaces", "--timeout="+h.Patience.String())

	releases := &v1alpha1.ReleaseList{}
	e.Must(h.Client.List(t.Context(), releases))
	for _, release := range releases.Items {
		h.Want(e, "revision of "+release.Name, release.Status.Revision, 1)
	}
	page := &corev1.ConfigMap{}
	e.Must(paris.Client.Get(t.Context(), client.ObjectKey{Namespace: "storefront", Name: "storefront"}, page))
	h.Want(e, "the page in Paris", page.Data["index.html"], "Hello from paris")
	h.Want(e, "order of the migrations", strings.Join((&h.Env{Namespace: "shop"}).Started(), " "),
		"shop-database-migrate shop-migrate")

	guestbook := e.Release("guestbook")
	guestbook.Edit("values: {greeting: Ahoy}").AwaitReady().AwaitHistory("1 superseded, 2 deployed").Delete().AwaitGone()
	guestbook.WantHistory("")
}

func TestInlineGuestbookIsTheChartBesideIt(t *testing.T) {
	t.Parallel()
	e := &h.Env{T: t}
	var release v1alpha1.Release
	e.Must(yaml.Unmarshal([]byte(read(e, "examples/guestbook.yaml")), &release))
	files, err := archive.LoadArchiveFiles(base64.NewDecoder(base64.StdEncoding, strings.NewReader(release.Spec.Chart.Content)))
	e.Must(err)
	inline, beside := map[string]string{}, readFolder(e, "examples/guestbook")
	for _, file := range files {
		inline[file.Name] = string(file.Data)
	}
	// helm package rewrites this one.
	delete(inline, "Chart.yaml")
	delete(beside, "Chart.yaml")
	if diff := cmp.Diff(beside, inline); diff != "" {
		t.Errorf("package examples/guestbook into examples/guestbook.yaml again:\n%s", diff)
	}
}
