package source

import (
	"bytes"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"pawl.dev/pawl/internal/devcluster/tools"
)

// helmIn returns a function that runs the real Helm in dir, with a home of its own.
func helmIn(t *testing.T, dir string) func(args ...string) string {
	binary, err := tools.Path(t.Context(), tools.Helm4, t.Output())
	if err != nil {
		t.Fatal(err)
	}
	home := t.TempDir()
	return func(args ...string) string {
		t.Helper()
		command := exec.CommandContext(t.Context(), binary, args...)
		command.Dir, command.Env = dir, []string{"HOME=" + home}
		output, err := command.CombinedOutput()
		if err != nil {
			t.Fatalf("helm %s: %v\n%s", strings.Join(args, " "), err, output)
		}
		return string(output)
	}
}

func TestReadsWhatHelmPublishes(t *testing.T) {
	const version = "1.2.3+build.4"
	dir := t.TempDir()
	helm := helmIn(t, dir)
	registry, server := registryWith(t), serve(t, http.FileServer(http.Dir(dir)).ServeHTTP)
	helm("create", "web")
	helm("package", "web", "--version", version)
	helm("push", "web-"+version+".tgz", registry.URL, "--plain-http")
	want := must(os.ReadFile(filepath.Join(dir, "web-"+version+".tgz")))

	check := func(repo string) {
		t.Helper()
		for _, asked := range []string{version, "1.x"} {
			got, err := NewFetcher(Options{}).Fetch(t.Context(), web(repo, asked), anonymous, 0)
			if err != nil || got.Version != version || !bytes.Equal(got.Data, want) {
				t.Errorf("%s: got version %q, digest %s, error %v", web(repo, asked), got.Version, got.Digest, err)
			}
		}
	}
	check(registry.URL)
	for _, flag := range []string{"--json=false", "--json", "--url=" + server.URL} {
		helm("repo", "index", ".", flag)
		check(server.URL)
	}
}

func TestHelmAgreesWithTheTestServers(t *testing.T) {
	helm := helmIn(t, t.TempDir())
	repository := repositoryWith(t, published...)
	for asked, want := range selections {
		got := helm("show", "chart", "web", "--repo", repository.URL, "--version", asked)
		if !strings.Contains(got, "version: "+want+"\n") {
			t.Errorf("for %q, Helm does not choose %s:\n%s", asked, want, got)
		}
	}
	got := helm("show", "chart", registryWith(t, published...).URL+"/web", "--plain-http")
	if !strings.Contains(got, "version: "+selections[""]+"\n") {
		t.Errorf("from the registry, Helm read:\n%s", got)
	}
}
