package gitchart

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/render"
	"pawl.dev/pawl/internal/chart/source"
	"pawl.dev/pawl/internal/chart/source/sourcetest"
	"pawl.dev/pawl/internal/fault"
)

var builder Builder

func TestMain(m *testing.M) {
	render.ServeIfChild()
	builder = Builder{Fetcher: source.NewFetcher(source.Options{}), Renderer: render.NewPool(render.Options{Workers: 2})}
	code := m.Run()
	builder.Renderer.Close()
	os.Exit(code)
}

type files = map[string]string

func configMap(name, value string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\ndata:\n  value: %s\n", name, value)
}

func chartYAML(name, version string, dependencies ...string) string {
	return fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %s\ndependencies: [%s]\n", name, version,
		strings.Join(dependencies, ", "))
}

// buildOf commits content, and builds it by spec, which is YAML.
func buildOf(t *testing.T, content files, spec string, creds source.Credentials) (render.Archive, error) {
	t.Helper()
	g := sourcetest.NewGit(t)
	git := v1alpha1.GitSource{URL: g.URL, ChartName: "app"}
	if err := yaml.UnmarshalStrict([]byte(spec), &git); err != nil {
		t.Fatal(err)
	}
	tree, err := builder.Fetcher.Checkout(t.Context(), source.Ref{Git: &git}, source.Credentials{}, g.Commit(content))
	if err != nil {
		t.Fatal(err)
	}
	built, err := builder.Build(t.Context(), tree, git, creds, "")
	return built.Archive, err
}

// outcomeOf gives "NAME=VALUE" for each object and "hook NAME" for each hook, or the fault.
func outcomeOf(t *testing.T, content files, spec string, creds source.Credentials) string {
	t.Helper()
	archive, err := buildOf(t, content, spec, creds)
	var result *render.Result
	if err == nil {
		result, err = builder.Renderer.Render(t.Context(), render.Request{
			Chart: archive, ReleaseName: "web", Namespace: "apps", Revision: 1,
			Capabilities: render.Capabilities{KubeVersion: "v1.34.0"},
		})
	}
	if err != nil {
		return fmt.Sprintf("%s: %v", fault.ReasonOf(err), err)
	}
	var parts []string
	for _, document := range strings.Split("\n"+result.Manifest, "\n---\n")[1:] {
		var object struct {
			Metadata struct{ Name string }
			Data     struct{ Value string }
		}
		if err := yaml.Unmarshal([]byte(document), &object); err != nil {
			t.Fatal(err)
		}
		parts = append(parts, object.Metadata.Name+"="+object.Data.Value)
	}
	for _, hook := range result.Hooks {
		parts = append(parts, "hook "+hook.Name)
	}
	slices.Sort(parts)
	return strings.Join(parts, ", ")
}

func TestFolders(t *testing.T) {
	link, a := sourcetest.Link, configMap("a", "one")
	const hook = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: h, annotations: {helm.sh/hook: pre-install}}\n"
	for name, c := range map[string]struct {
		files files
		spec  string
		// want is the whole outcome. Each * stands for any text.
		want string
	}{
		"plain": {files{
			"x/_a.yaml":     configMap("a", `"{{ .Values.x }} <no value>"`) + "---\n# nothing\n---\n" + hook,
			"x/values.yaml": "replicas: 1", "x/README.md": "{{",
			"x/deep/b.JSON": "{\n\t\"apiVersion\": \"v1\", \"kind\": \"ConfigMap\", \"metadata\": {\"name\": \"b\"}, " +
				"\"data\": {\"value\": \"a\\/b\"}}",
			"x/templates/c.yml": configMap("c", `"{{ .Release.Name }}"`), "other.yaml": configMap("other", "x"),
		}, "path: ./x/", "a={{ .Values.x }} <no value>, b=a/b, c={{ .Release.Name }}, hook h"},
		"templates": {
			files{
				"a.yaml": a, "templates/_h.tpl": `{{ define "n" }}{{ .Release.Name }}{{ end }}`,
				"templates/c.yaml": configMap("c", `{{ include "n" . }}`),
			},
			"renderTemplates: true", "a=one, c=web",
		},
		"broken YAML": {files{"x/a.yaml": a + "---\na: b\n c: hunter2\n"}, "path: x", "YAMLInvalid: x/a.yaml: line 9: *"},
		"no kind": {
			files{"a.yaml": strings.Replace(a, "kind", "knd", 1)}, "",
			"YAMLInvalid: a.yaml: document 1 has apiVersion and metadata but no kind*",
		},
		"stray documents": {
			files{"a.yaml": a, "values.yaml": "kind: Deployment", "b.yaml": "{kind: Cluster, nodes: []}"}, "", "a=one",
		},
		"no apiVersion": {
			files{"a.yaml": a, "b.yaml": "{kind: A, metadata: {name: b}}"}, "", "YAMLInvalid: b.yaml: *but no apiVersion*",
		},
		"no apiVersion, for Fleet": {files{"a.yaml": a, "b.yaml": "{kind: A, metadata: {name: b}}"}, "fleetRules: true", "a=one"},
		"misspelt apiVersion, for Fleet": {
			files{"a.yaml": strings.Replace(a, "apiVersion", "apiversion", 1)}, "fleetRules: true", "YAMLInvalid: *no apiVersion*",
		},
		"no separator": {
			files{"a.yaml": a + configMap("b", "two")}, "", "YAMLInvalid: a.yaml: a document has apiVersion twice*",
		},
		"LFS pointer": {
			files{"a.yaml": a, "b.yaml": "version https://git-lfs.example/spec/v1\n"}, "",
			"YAMLInvalid: b.yaml is a Git LFS pointer*",
		},
		"submodule":          {files{"a.yaml": a, "db": sourcetest.Submodule()}, "", "PathRefused: db is a submodule*"},
		"excluded submodule": {files{"a.yaml": a, "db": sourcetest.Submodule()}, "exclude: {paths: [db]}", "a=one"},
		"kustomize nothing":  {files{"kustomization.yaml": "resources: []"}, "", "ContentInvalid: *builds no object*"},
		"no objects":         {files{"README.md": ""}, "", "ContentInvalid: . holds no chart*"},
		"meant empty":        {files{"README.md": ""}, "format: YAML", ""},
		"no folder":          {files{"a.yaml": a}, "path: a.yaml", "ContentInvalid: there is no folder a.yaml*"},
		"forced format":      {files{"a.yaml": a, "Chart.yaml": chartYAML("c", "1.0.0")}, "format: YAML", "a=one"},
		"overlays": {files{
			"a.yaml": a + "---\n" + configMap("second", "kept"), "p/b.yaml": configMap("b", "one"),
			"c.yaml":                  configMap("c", "one"),
			"w.yaml":                  "{apiVersion: x.example/v1, kind: Widget, metadata: {name: w}, data: {value: one}}",
			"overlays/1/w_patch.yaml": "data: {value: json}",
			"overlays/1/a_patch.yaml": "data: {value: merged}", "overlays/1/p/b.yaml": configMap("b", "replaced"),
			"overlays/1/d.yaml":       configMap("d", "added"),
			"overlays/2/d_patch.yaml": "- {op: replace, path: /data/value, value: later}",
			"overlays/3/c.yaml":       configMap("c", "unused"),
		}, "{overlays: [overlays/1, overlays/2], exclude: {paths: [overlays]}}",
			"a=merged, b=replaced, c=one, d=later, second=kept, w=json"},
		"patch of nothing": {
			files{"a.yaml": a, "o/b_patch.yaml": "{}"}, "overlays: [o]",
			"PatchFailed: o/b_patch.yaml patches b.yaml, which does not exist*",
		},

		"links inside": {
			files{"x/a.yaml": link("../shared/a"), "shared/a": a, "x/more": link("../y"), "y/b.yaml": configMap("b", "two")},
			"path: x", "a=one, b=two",
		},
		"link out": {files{"a.yaml": a, "etc": link("/etc")}, "", "PathRefused: the link etc leaves the repository*"},
		"link out of root": {
			files{"x/a.yaml": link("../a"), "a": a}, "root: x", "PathRefused: the link a.yaml leaves the folder x*",
		},
		"link out elsewhere": {files{"x/a.yaml": a, "etc": link("/etc")}, "path: x", "a=one"},
		"link to its parent": {files{"x/self": link("..")}, "", "PathRefused: the link x/self leads to a folder that holds it*"},
		"path out":           {files{"x/a.yaml": a}, "{root: x, path: ../x}", "PathRefused: the path \"../x\" leaves*"},

		"kustomize": {files{
			"base/kustomization.yaml": "resources: [a.yaml, h.yaml]", "base/a.yaml": configMap("a", `"{{ x }}"`),
			"base/h.yaml": hook, "env/value": "text",
			"env/prod/kustomization.yml": "namePrefix: p-\nbases: [../../base]\n" +
				"configMapGenerator: [{name: g, files: [../value]}]",
		}, "path: env/prod", "hook p-h, p-a={{ x }}, p-g-*=text"},
		"kustomize a missing file": {files{"kustomization.yaml": "resources: [gone.yaml]"}, "", "KustomizeFailed: *gone.yaml*"},
		"kustomize a typo": {
			files{"k/kustomization.yaml": "resourcez: []"}, "path: k", "KustomizeFailed: k/kustomization.yaml: *resourcez*",
		},
		"kustomize out of root": {
			files{"x/kustomization.yaml": "resources: [../a.yaml]", "a.yaml": a}, "root: x",
			"KustomizeFailed: *leaves the repository*",
		},
		"kustomize a link out": {
			files{"kustomization.yaml": "resources: [a.yaml]", "a.yaml": link("../a.yaml")}, "", "PathRefused: the link a.yaml*",
		},
		"kustomize helm": {files{"kustomization.yaml": "helmCharts: [{name: x}]"}, "", "KustomizeFailed: *helmCharts*"},
		"kustomize a plugin": {files{
			"kustomization.yaml": "generators: [g.yaml]", "run": "",
			"g.yaml": "{apiVersion: x/v1, kind: G, metadata: {name: g, " +
				"annotations: {config.kubernetes.io/function: 'exec: {path: ./run}'}}}",
		}, "", "KustomizeFailed: *external plugins disabled*"},
		"kustomize a bad literal": {
			files{"kustomization.yaml": "secretGenerator: [{name: s, literals: [hunter2]}]"}, "",
			"KustomizeFailed: *not KEY=VALUE*",
		},

		"chart": {files{
			"c/Chart.yaml":  chartYAML("c", "1.0.0", "{name: lib, version: 1.x, repository: 'file://../lib'}"),
			"c/.helmignore": "skip.yaml\nout\n", "c/out": link("/etc"),
			"c/templates/a.yaml": configMap("a", "{{ .Release.Name }}"), "c/templates/skip.yaml": configMap("skip", "x"),
			"c/charts/lib/Chart.yaml": chartYAML("lib", "0.1.0"), "c/charts/lib/templates/old.yaml": configMap("old", "x"),
			"lib/Chart.yaml":       chartYAML("lib", "1.2.0", "{name: leaf, version: 1.0.0, repository: 'file://leaf'}"),
			"lib/templates/b.yaml": configMap("b", "lib"),
			"lib/leaf/Chart.yaml":  chartYAML("leaf", "1.0.0"), "lib/leaf/templates/c.yaml": configMap("c", "leaf"),
		}, "path: c", "a=web, b=lib, c=leaf"},
		"dependency outside": {
			files{"Chart.yaml": chartYAML("c", "1.0.0", "{name: x, repository: 'file://../x'}")}, "",
			"PathRefused: dependency x of Chart.yaml: file://../x leaves*",
		},
		"dependency in a loop": {
			files{"Chart.yaml": chartYAML("c", "1.0.0", "{name: c, repository: 'file://.'}")}, "",
			"ContentInvalid: *leads in a circle",
		},
		"dependency by alias": {
			files{"Chart.yaml": chartYAML("c", "1.0.0", "{name: x, repository: '@mine'}")}, "",
			"ContentInvalid: *write the address",
		},
		"dependency outside the root, for Fleet": {files{
			"apps/web/Chart.yaml": chartYAML("web", "1.0.0", "{name: c, repository: 'file://../_shared/c'}",
				"{name: hidden, repository: 'file://.hidden'}"),
			"apps/web/.hidden/Chart.yaml": chartYAML("hidden", "1.0.0"), "apps/web/.hidden/templates/h.yaml": configMap("h", "hidden"),
			"apps/_shared/c/Chart.yaml":       chartYAML("c", "1.0.0", "{name: leaf, repository: 'file://../../../leaf'}"),
			"apps/_shared/c/templates/a.yaml": a,
			"leaf/Chart.yaml":                 chartYAML("leaf", "1.0.0"), "leaf/templates/b.yaml": configMap("b", "leaf"),
		}, "{root: apps/web, fleetRules: true, exclude: {hidden: true}}", "a=one, b=leaf, h=hidden"},
		"dependency outside the repository, for Fleet": {
			files{"x/Chart.yaml": chartYAML("c", "1.0.0", "{name: x, repository: 'file://../../x'}")}, "{root: x, fleetRules: true}",
			"PathRefused: *leaves*",
		},
		"dependency of a subchart, for Fleet": {files{
			"x/Chart.yaml":           chartYAML("c", "1.0.0"),
			"x/charts/db/Chart.yaml": chartYAML("db", "1.0.0", "{name: lib, repository: 'file://../../../lib'}"),
			"lib/Chart.yaml":         chartYAML("lib", "1.0.0"), "lib/templates/a.yaml": a,
		}, "{root: x, fleetRules: true}", "a=one"},
		"dependency skipped, for Fleet": {
			files{"Chart.yaml": chartYAML("c", "1.0.0", "{name: x, repository: '@mine'}"), "templates/a.yaml": a},
			"{dependencies: {skip: true}, fleetRules: true}", "a=one",
		},
		"dependency skipped": {
			files{"Chart.yaml": chartYAML("c", "1.0.0", "{name: x, repository: '@mine'}")}, "dependencies: {skip: true}",
			"ChartInvalid: chart c depends on x*",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantOutcome(t, outcomeOf(t, c.files, c.spec, source.Credentials{}), c.want)
		})
	}
}

func wantOutcome(t *testing.T, got, want string) {
	t.Helper()
	pattern := "(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(want), `\*`, ".*") + "$"
	if !regexp.MustCompile(pattern).MatchString(got) || strings.Contains(got, "hunter2") {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestKustomizeFetchesNothing(t *testing.T) {
	t.Parallel()
	server := sourcetest.NewRepository(t)
	for text, want := range map[string]string{
		"resources: ['URL/a.yaml']":            "KustomizeFailed: *remote base*",
		"resources: ['URL/a/b.git//c?ref=v1']": "KustomizeFailed: *remote base*",
		"patches: [{path: 'URL/a.yaml'}]":      "KustomizeFailed: *files are not fetched*",
	} {
		wantOutcome(t, outcomeOf(t, files{
			"kustomization.yaml": strings.Replace(text, "URL", server.URL, 1),
		}, "", source.Credentials{}), want)
	}
	if asked := server.Requests(); len(asked) > 0 {
		t.Errorf("the server was asked for %s", asked)
	}
}

func TestArchiveDependsOnlyOnTheObjects(t *testing.T) {
	t.Parallel()
	plain := configMap("a", "é")
	utf16 := "\xff\xfe"
	for _, letter := range plain {
		utf16 += string([]byte{byte(letter), 0})
	}
	digests := map[string]bool{}
	for _, content := range []files{
		{"a.yaml": plain},
		{
			"a.yaml": "\ufeff# A comment.\r\n---\r\n" + strings.ReplaceAll(plain, "\n", "\r\n") + "...\r\n", "README.md": "new",
			"values.yaml": "a: 1",
		},
		{"a.yaml": `{"kind": "ConfigMap", "data": {"value": "\u00e9"}, "metadata": {"name": "a"}, "apiVersion": "v1"}`},
		{"a.yaml": utf16},
	} {
		archive, err := buildOf(t, content, "", source.Credentials{})
		if digests[archive.Digest] = true; err != nil || len(digests) != 1 {
			t.Fatalf("%q gives another archive, or %v", content, err)
		}
	}
}

func TestRemoteDependencies(t *testing.T) {
	t.Parallel()
	archive := func(name, version string) []byte {
		return sourcetest.Archive(t, files{
			"Chart.yaml": chartYAML(name, version), "templates/a.yaml": configMap("{{ .Chart.Name }}", "v"+version),
		})
	}
	repo, registry := sourcetest.NewRepository(t), sourcetest.NewRegistry(t)
	repo.Add("db", "1.0.0", archive("db", "1.0.0"))
	repo.Add("db", "1.1.0", archive("db", "1.1.0"))
	registry.Push("cache", "2.0.0", archive("cache", "2.0.0"))
	entry := func(name, version, address string) string {
		return fmt.Sprintf("{name: %s, version: %s, repository: %q}", name, version, address)
	}
	content := files{
		"Chart.yaml": chartYAML("c", "1.0.0", entry("db", "1.x", repo.URL), entry("cache", "2.0.0", registry.URL),
			entry("own", "3.0.0", repo.URL)),
		"charts/own-3.0.0.tgz": string(archive("own", "3.0.0")),
	}
	wantOutcome(t, outcomeOf(t, content, "dependencies: {plainHTTP: true}", source.Credentials{}),
		"cache=v2.0.0, db=v1.1.0, own=v3.0.0")
	content["Chart.lock"] = "dependencies: [" + entry("db", "1.0.0", repo.URL) + "]"
	wantOutcome(t, outcomeOf(t, content, "dependencies: {plainHTTP: true}", source.Credentials{}),
		"cache=v2.0.0, db=v1.0.0, own=v3.0.0")

	private := sourcetest.NewRepository(t)
	private.Add("db", "1.0.0", archive("db", "1.0.0"))
	private.RequireBasicAuth("ci", "hunter2")
	content = files{"Chart.yaml": chartYAML("c", "1.0.0", entry("db", "1.0.0", private.URL))}
	for _, c := range []struct{ keyPrefix, pattern, want string }{
		{"", private.URL, "AuthenticationFailed: dependency db*git.dependencies.secretRef*"},
		{source.DependencyKeyPrefix, repo.URL + "/", "AuthenticationFailed: *"},
		{source.DependencyKeyPrefix, "127", "AuthenticationFailed: *"},
		{source.DependencyKeyPrefix, private.URL + "/", "db=v1.0.0"},
	} {
		creds, err := source.CredentialsFromSecret(map[string][]byte{
			c.keyPrefix + "username": []byte("ci"), c.keyPrefix + "password": []byte("hunter2"),
		})
		if err != nil {
			t.Fatal(err)
		}
		wantOutcome(t, outcomeOf(t, content, fmt.Sprintf("dependencies: {urlPattern: %q}", c.pattern), creds), c.want)
	}
}
