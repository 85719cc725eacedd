package render

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"
)

const (
	oddlySpaced = "apiVersion:   v1   # kept\nkind: Service\nmetadata: {name: web,   namespace: edge}\n"
	deployment  = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: &labels {tier: front}
spec:
  paused: no
  selector: {matchLabels: *labels}
  template:
    spec:
      containers:
      - {name: app, image: "app:1", args: [2020-01-01, "` + secret + `"]}
      - {name: proxy, image: old}
`
	hookJob = "apiVersion: batch/v1\nkind: Job\nmetadata:\n  name: migrate\n  annotations: {helm.sh/hook: pre-install}\n"
)

func patchRequest(patches ...Patch) Request {
	request := requestFor(files{"templates/all.yaml": oddlySpaced + "---\n# a comment\n---\n" + deployment + "---\n" + hookJob})
	request.Patches = patches
	return request
}

func TestPatchesChangeOnlyWhatTheyName(t *testing.T) {
	pool := newPool(t, Options{})
	untouched, _, _ := strings.Cut(mustRender(t, pool, patchRequest()).Manifest, "apiVersion: apps/v1")
	const merge = "spec: {template: {spec: {containers: [{name: app}, {name: proxy, image: \"yes\"}]}}}\n"
	const head = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web, labels: {tier: back}}\n"
	want := must(yaml.YAMLToJSON([]byte(strings.NewReplacer(
		"&labels {tier: front}", "{tier: back}", "*labels", "{tier: front}", "image: old", `image: "yes"`).Replace(deployment))))

	for name, patch := range map[string]Patch{
		"merge naming its object": {Patch: head + merge},
		"merge saved on Windows":  {Patch: "\ufeff# why\r\n---\r\n" + strings.ReplaceAll(head+merge, "\n", "\r\n") + "---\r\n"},
		"merge with a target": {
			Patch:  "kind: Any\nmetadata: {name: any, labels: {tier: back}}\n" + merge,
			Target: &Target{Group: "apps", Name: "w.*", Namespace: "apps"},
		},
		"JSON 6902 as YAML": {
			Patch: "- {op: replace, path: /metadata/labels/tier, value: back}\n" +
				"- {op: replace, path: /spec/template/spec/containers/1/image, value: 'yes'}",
			Target: &Target{LabelSelector: "tier in (front)"},
		},
		"JSON 6902 as JSON": {
			Patch: `[{"op": "add", "path": "/metadata/labels/tier", "value": "back"},` + "\n\t" +
				`{"op": "add", "path": "/spec/template/spec/containers/1/image", "value": "yes"}]`,
			Target: &Target{Kind: "Deployment"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			result := mustRender(t, pool, patchRequest(patch))
			patched, kept := strings.CutPrefix(result.Manifest, untouched)
			kept = kept && strings.HasSuffix(patched, "# a comment\n")
			if !kept || result.Hooks[0].Manifest != hookJob || len(result.Warnings) > 0 {
				t.Fatalf("another document changed, or there are warnings %q:\n%s", result.Warnings, result.Manifest)
			}
			if diff := cmp.Diff(string(want), string(must(yaml.YAMLToJSON([]byte(patched))))); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestPatchesReachHooksDeleteAndWarn(t *testing.T) {
	result := mustRender(t, newPool(t, Options{}), patchRequest(
		Patch{Patch: `metadata: {annotations: {helm.sh/hook-weight: "5"}}`, Target: &Target{AnnotationSelector: "helm.sh/hook"}},
		Patch{
			Patch: "$patch: delete\nkind: Deployment\nmetadata: {name: web}\n---\nkind: Service\n" +
				"metadata: {name: web, namespace: apps}",
		},
		Patch{Patch: "spec: {}", Target: &Target{Name: "we"}},
	))
	text := result.Manifest
	if result.Hooks[0].Weight != 5 || strings.Contains(text, "Deployment") || !strings.Contains(text, oddlySpaced) {
		t.Errorf("hook %+v and manifest:\n%s", result.Hooks[0], result.Manifest)
	}
	want := []string{
		"patches[1] changes nothing: no object matches {kind: Service, name: web, namespace: apps}",
		"patches[2] changes nothing: no object matches {name: we}",
	}
	if diff := cmp.Diff(want, result.Warnings); diff != "" {
		t.Error(diff)
	}
}

func TestPatchesReachItemsOfAList(t *testing.T) {
	request := requestFor(files{
		"templates/a.yaml": "kind: List\nitems:\n- {kind: Pod, metadata: {name: a}}\n- {kind: Pod, metadata: {name: b}}\n",
	})
	request.Patches = []Patch{{Patch: "$patch: delete", Target: &Target{Name: "a"}}}
	got := mustRender(t, newPool(t, Options{}), request).Manifest
	if !strings.HasSuffix(got, "items:\n- {kind: Pod, metadata: {name: b}}\n") {
		t.Error(got)
	}
}

func TestBadPatches(t *testing.T) {
	pool := newPool(t, Options{})
	target := &Target{Kind: "Deployment"}
	for phrase, patch := range map[string]Patch{
		"it is empty":          {Patch: "# nothing"},
		"line 1":               {Patch: "a: ["},
		"neither":              {Patch: secret},
		"needs a target":       {Patch: "- {op: remove, path: /spec}"},
		"metadata.name":        {Patch: "spec: {}"},
		"operation 0":          {Patch: "- {op: drop, path: /spec}", Target: target},
		"its target":           {Patch: "spec: {}", Target: &Target{Name: "("}},
		"its labelSelector":    {Patch: "spec: {}", Target: &Target{LabelSelector: "a in"}},
		"/spec/absent":         {Patch: "- {op: replace, path: /spec/absent/a, value: " + secret + "}", Target: target},
		"apply to Deployment ": {Patch: "spec: {template: [" + secret + "]}", Target: target},
	} {
		t.Run(phrase, func(t *testing.T) {
			_, err := pool.Render(t.Context(), patchRequest(patch))
			wantPermanent(t, err, ReasonPatchFailed, "patches[0]", phrase)
			if strings.Contains(err.Error(), secret) {
				t.Errorf("quotes a value: %v", err)
			}
		})
	}
}

func TestUnpatchedDocumentsKeepTheirBytes(t *testing.T) {
	pool := newPool(t, Options{})
	rapid.Check(t, func(t *rapid.T) {
		count := rapid.IntRange(2, 5).Draw(t, "documents")
		var text string
		for i := range count {
			text += rapid.SampledFrom([]string{"---\n", "---\r\n", "--- # next\n", "---\n---\n\n", "---"}).Draw(t, "separator")
			text += fmt.Sprintf("kind:  Pod\nmetadata: {name: p%d, annotations: {helm.sh/hook: test}}", i)
			text += rapid.SampledFrom([]string{"\n", "\r\n", "  \n\n", "\n# end\n", "\na: |+\n  text\n\n"}).Draw(t, "ending")
		}
		request := requestFor(files{"templates/a.yaml": text})
		before := must(pool.Render(t.Context(), request)).Hooks

		deleted := rapid.IntRange(0, count-1).Draw(t, "deleted")
		request.Patches = []Patch{{Patch: "$patch: delete", Target: &Target{Name: fmt.Sprint("p", deleted)}}}
		after := must(pool.Render(t.Context(), request)).Hooks
		if diff := cmp.Diff(slices.Delete(before, deleted, deleted+1), after); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestMergeKeepsTheTypeOfEveryScalar(t *testing.T) {
	pool := newPool(t, Options{})
	scalar := rapid.SampledFrom([]string{
		`1`, `"1"`, `0644`, `1.5`, `9007199254740993`, `true`, `"true"`, `no`, `"no"`, `text`, `""`, `"null"`,
		`2020-01-01`, `"1e3"`,
		`"a\nb\n"`, `" a\n\n"`, `"<é😀>"`, `"12:30"`,
	})
	rapid.Check(t, func(t *rapid.T) {
		const object = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\nspec:\n  kept: %s\n  replaced: %s\n"
		kept, old, replacement := scalar.Draw(t, "kept"), scalar.Draw(t, "old"), scalar.Draw(t, "replacement")
		request := requestFor(files{"templates/a.yaml": fmt.Sprintf(object, kept, old)})
		request.Patches = []Patch{{Patch: "spec:\n  replaced: " + replacement, Target: &Target{}}}
		got := must(yaml.YAMLToJSON([]byte(must(pool.Render(t.Context(), request)).Manifest)))
		if want := must(yaml.YAMLToJSON(fmt.Appendf(nil, object, kept, replacement))); string(got) != string(want) {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
}
