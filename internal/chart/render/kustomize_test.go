package render

import (
	"strings"
	"testing"
)

var objectAndHook = files{
	"templates/a.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a, namespace: other}\nimmutable: no\ndata:\n" +
		"  text: |\n    line\n",
	"templates/h.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: h, annotations: {helm.sh/hook: pre-install}}\n",
}

func TestKustomizationRunsBeforePatchesAndTheNamespaceLast(t *testing.T) {
	pool := newPool(t, Options{})
	for _, resources := range []string{"[../b.yaml]", "[fleet-manifests.yaml, ../b.yaml]"} {
		request := requestFor(objectAndHook)
		request.Namespace, request.ForceNamespace = "forced", true
		request.Kustomization = &Kustomization{Dir: "./k/", Files: map[string]string{
			"k/kustomization.yaml": "\ufeffnamePrefix: k-\r\nresources: " + resources,
			"b.yaml":               "{apiVersion: v1, kind: ConfigMap, metadata: {name: b}}",
		}}
		request.Patches = []Patch{
			{
				Target: &Target{Name: "k-b"},
				Patch:  "[{op: add, path: /metadata/namespace, value: patched}, {op: add, path: /data, value: {}}]",
			},
		}
		result := mustRender(t, pool, request)
		const start = "---\n# Source: demo/kustomized.yaml\napiVersion: v1\n"
		want := start + "data:\n  text: |\n    line\nimmutable: false\nkind: ConfigMap\nmetadata:\n  name: k-a\n" +
			"  namespace: forced\n" +
			start + "data: {}\nkind: ConfigMap\nmetadata:\n  name: k-b\n  namespace: forced\n"
		if result.Manifest != want {
			t.Errorf("got\n%s\nwant\n%s", result.Manifest, want)
		}
		if len(result.Hooks) != 1 || !strings.Contains(result.Hooks[0].Manifest, "name: k-h\n  namespace: forced") {
			t.Errorf("the hooks are %+v", result.Hooks)
		}
	}
}

func TestBadKustomization(t *testing.T) {
	pool := newPool(t, Options{})
	for phrase, given := range map[string]map[string]string{
		"has no kustomization.yaml": {"other.yaml": ""},
		"leaves the repository":     {"kustomization.yaml": "resources: [../a.yaml]"},
		"namePrefixx":               {"kustomization.yaml": "namePrefixx: a"},
	} {
		request := requestFor(objectAndHook)
		request.Kustomization = &Kustomization{Files: given}
		_, err := pool.Render(t.Context(), request)
		wantPermanent(t, err, ReasonKustomizeFailed, phrase)
	}
}

func TestOverlayMergesListsOfBuiltInKindsByKey(t *testing.T) {
	got, err := newPool(t, Options{}).ReadYAML(t.Context(), PlainYAML{
		Files: []File{
			{"p.yaml", []byte("{apiVersion: v1, kind: Pod, spec: {containers: [{name: a, image: one}, {name: b, image: one}]}}")},
		},
		Overlays: []Overlay{{Files: []File{{"p_patch.yaml", []byte("spec: {containers: [{name: b, image: two}]}")}}}},
	})
	if err != nil || !strings.Contains(string(got[0].Data), "- image: one\n    name: a\n  - image: two\n    name: b") {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestKustomizationKeepsGeneratedNamesAndTheHooksInAList(t *testing.T) {
	const job = "{apiVersion: batch/v1, kind: Job, metadata: {generateName: migrate-}}"
	request := requestFor(files{"templates/a.yaml": "apiVersion: v1\nkind: List\n" +
		"metadata: {annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: '3'}}\nitems: [" + job + ", " + job + "]"})
	request.Kustomization = &Kustomization{Files: map[string]string{"kustomization.yaml": "namePrefix: k-"}}
	hooks := mustRender(t, newPool(t, Options{}), request).Hooks
	if len(hooks) != 2 || hooks[1].Name != "" || hooks[1].Weight != 3 ||
		!strings.Contains(hooks[1].Manifest, "generateName: k-migrate-\n") {
		t.Errorf("the hooks are %+v", hooks)
	}
}
