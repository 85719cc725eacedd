package render

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"pgregory.net/rapid"

	"pawl.dev/pawl/internal/devcluster/tools"
)

const corpusVariable = "PAWL_CHART_CORPUS"

// helm runs the Helm 4 CLI with no cluster and none of the user's settings.
func helm(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	return runHelm(t, tools.Helm4, stdin, args...)
}

func runHelm(t *testing.T, tool tools.Name, stdin string, args ...string) string {
	t.Helper()
	program, err := tools.Path(t.Context(), tool, os.Stderr)
	if err != nil {
		t.Fatal(err)
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env, cmd.Stdin, cmd.Stderr = []string{"HOME=" + t.TempDir()}, strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("helm %s: %v\n%s", args, err, &stderr)
	}
	return string(out)
}

// asHelmTemplate lays out a result as helm template prints it.
func asHelmTemplate(result *Result) string {
	text := strings.TrimSpace(result.Manifest) + "\n"
	for _, hook := range result.Hooks {
		text += fmt.Sprintf("---\n# Source: %s\n%s\n", hook.Path, hook.Manifest)
	}
	return text
}

func TestFixtureMatchesHelm(t *testing.T) {
	chart := fixture("shop.txtar")
	chart["templates/windows.yaml"] = "\ufeffapiVersion: v1\r\nkind: Secret\r\nmetadata: {name: a}\r\n---\r\napiVersion: v1\r\n" +
		"kind: Secret\r\nmetadata: {name: b}"
	chart["templates/separators.yaml"] = "\n  ---\n---\na: 1  \n\n---\n---\n\nb: 2\n--- # c\nd: 4\n---e: 5\n\n---\n---\n"
	request := requestFor(chart)
	archive := filepath.Join(t.TempDir(), "shop.tgz")
	must(0, os.WriteFile(archive, request.Chart.Data, 0o600))
	// One child renders every case, so a render that altered the cached chart would show.
	pool := newPool(t, Options{Workers: 1})

	for name, values := range map[string]string{
		"defaults":       "",
		"both aliases":   "sessions: {enabled: true, size: 7}\nglobal: {region: south}",
		"all disabled":   "orders: {enabled: false}\ntags: {extras: false}",
		"nulls":          "limits: {cpu: null}\norders: {limits: {memory: null}, size: null}",
		"over an import": "mail: {port: 587}\nstorePort: 1",
		"empty and big":  "numbers: [12345678, 1.0, 1e21]\nlist: []\nmap: {}",
	} {
		t.Run(name, func(t *testing.T) {
			request := request
			request.Values = must(loader.LoadValues(strings.NewReader(values)))
			got := mustRender(t, pool, request)

			var want struct {
				Info     struct{ Notes string }
				Chart    map[string]any
				Manifest string
				Hooks    []*releasev1.Hook
			}
			record := helm(t, values, "install", "web", archive, "-n", "apps", "-f", "-", "--dry-run=client", "-o", "json")
			must(0, json.Unmarshal([]byte(record), &want))
			var stored map[string]any
			must(0, json.Unmarshal(got.StoredChart, &stored))
			for field, diff := range map[string]string{
				"manifest": cmp.Diff(want.Manifest, got.Manifest),
				"hooks":    cmp.Diff(want.Hooks, got.Hooks, cmpopts.EquateEmpty()),
				"notes":    cmp.Diff(want.Info.Notes, got.Notes),
				"chart":    cmp.Diff(want.Chart, stored),
			} {
				if diff != "" {
					t.Errorf("%s (-helm +ours):\n%s", field, diff)
				}
			}
		})
	}

	t.Run("upgrade", func(t *testing.T) {
		request.IsInstall = false
		want := helm(t, "", "template", "web", archive, "-n", "apps", "--is-upgrade")
		if diff := cmp.Diff(want, asHelmTemplate(mustRender(t, pool, request))); diff != "" {
			t.Errorf("-helm +ours:\n%s", diff)
		}
	})
}

func TestRenderAsHelm3MatchesHelm3(t *testing.T) {
	const show = "kind: ConfigMap\nvalues: |+\n  {{ toJson .Values }}\n\n"
	request := requestFor(files{
		"Chart.yaml": "apiVersion: v2\nname: demo\nversion: 1.0.0\ndependencies: [{name: listed, version: 1.0.0}]",
		"values.yaml": "blank:\nsize: 1\nprobe: {delay: null, period: 5}\nglobal: {zone: null}\n" +
			"listed: {size: null, extra: null}\nunlisted: {size: null}",
		"templates/show.yaml":         show,
		"charts/listed/Chart.yaml":    "apiVersion: v2\nname: listed\nversion: 1.0.0",
		"charts/listed/values.yaml":   "blank:\nsize: 2\nprobe: {delay: null, period: 6}",
		"charts/unlisted/Chart.yaml":  "apiVersion: v2\nname: unlisted\nversion: 1.0.0",
		"charts/unlisted/values.yaml": "blank:\nsize: 3",
	})
	request.AsHelm3 = true
	archive := filepath.Join(t.TempDir(), "demo.tgz")
	must(0, os.WriteFile(archive, request.Chart.Data, 0o600))
	pool := newPool(t, Options{Workers: 1})
	for _, values := range []string{
		"",
		"size: null\nblank: null\nunknown: null\nprobe: {period: null, unknown: null}",
		"probe: {delay: null}\nlisted: {size: 9, probe: {period: null}, unknown: null}",
		"blank: {key: null}\nglobal: {zone: north}\nunlisted: {blank: 1}",
	} {
		request.Values = must(loader.LoadValues(strings.NewReader(values)))
		want := runHelm(t, tools.Helm3, values, "template", "web", archive, "-f", "-")
		if diff := cmp.Diff(want, asHelmTemplate(mustRender(t, pool, request))); diff != "" {
			t.Errorf("with values %q (-helm +ours):\n%s", values, diff)
		}
	}
}

func corpus(t testing.TB) []string {
	dir := os.Getenv(corpusVariable)
	if dir == "" {
		t.Skipf("set %s to a folder of packaged charts to run this", corpusVariable)
	}
	archives := must(filepath.Glob(filepath.Join(dir, "*.tgz")))
	if len(archives) == 0 {
		t.Fatalf("%s holds no *.tgz", dir)
	}
	return archives
}

// corpusValues returns the values that a chart needs, if any.
func corpusValues(archive string) string {
	text, err := os.ReadFile(filepath.Join(filepath.Dir(archive), must(loader.Load(archive)).Name(), "values.yaml"))
	if errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	return string(must(text, err))
}

// corpusRequest has the capabilities of helm template, which ignores crds/.
func corpusRequest(archive string) Request {
	request := requestFor(nil)
	request.Chart = Archive{Data: must(os.ReadFile(archive))}.withDigest()
	request.Values = must(loader.LoadValues(strings.NewReader(corpusValues(archive))))
	request.Capabilities.APIVersions, request.SkipCRDs = common.DefaultVersionSet, true
	return request
}

func TestCorpusMatchesHelm(t *testing.T) {
	pool := newPool(t, Options{})
	for _, archive := range corpus(t) {
		t.Run(filepath.Base(archive), func(t *testing.T) {
			template := func() []string {
				return strings.Split(helm(t, corpusValues(archive),
					"template", "web", archive, "-n", "apps", "-f", "-", "--kube-version", cluster.KubeVersion), "\n")
			}
			want, again := template(), template()
			request := corpusRequest(archive)
			got := strings.Split(asHelmTemplate(mustRender(t, pool, request)), "\n")
			// A line on which Helm disagrees with itself is random.
			for i := range min(len(want), len(again), len(got)) {
				if want[i] != again[i] {
					got[i] = want[i]
				}
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("-helm +ours:\n%s", diff)
			}

			request.SkipCRDs = false
			mustRender(t, pool, request)
		})
	}
}

// Each template is a random run of separators, whitespace and content.
func TestDocumentsAreCutAsHelmCutsThem(t *testing.T) {
	piece := rapid.SampledFrom([]string{
		"\n---\n", "\r\n---\r\n", "\n---  \n", "\n--- # note\n", "\n", "  \n", "\n# note", "\nkey: value",
	})
	pieces := rapid.SliceOfN(piece, 0, 12)
	chart := files{}
	for seed := range 300 {
		chart[fmt.Sprintf("templates/%d.yaml", seed)] = strings.Join(pieces.Example(seed), "")
	}
	request := requestFor(chart)
	archive := filepath.Join(t.TempDir(), "demo.tgz")
	must(0, os.WriteFile(archive, request.Chart.Data, 0o600))
	rendered := asHelmTemplate(mustRender(t, newPool(t, Options{}), request))
	if diff := cmp.Diff(helm(t, "", "template", "web", archive), rendered); diff != "" {
		t.Errorf("-helm +ours:\n%s", diff)
	}
}
