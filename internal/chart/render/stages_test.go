package render

import (
	"strings"
	"testing"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"

	"pawl.dev/pawl/internal/kube/manifest"
)

var workloadAndHook = files{
	"templates/web.yaml": `apiVersion: apps/v1
kind: Deployment
metadata: {name: web, annotations: null, labels: {team: chart}}
spec:
  template:
    metadata: {labels: {version: "{{ .Chart.Version }}"}}
    spec: {containers: [{name: web, image: "web:1", env: [{name: DEBUG, value: no}]}]}
`,
	"templates/hook.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: hook, annotations: {helm.sh/hook: pre-install}}\n",
}

func postRendered(t *testing.T, chart files, how PostRender) (objects, hooks []*manifest.Object) {
	t.Helper()
	request := requestFor(chart)
	request.PostRender = &how
	result := mustRender(t, newPool(t, Options{}), request)
	objects = must(manifest.Parse(result.Manifest, "manifest"))
	for _, hook := range result.Hooks {
		hooks = append(hooks, must(manifest.ParseHook(hook.Manifest, hook.Path))...)
	}
	if strings.Contains(result.Manifest, documentAnnotation) || strings.Contains(result.Manifest, kustomizeOutput) {
		t.Errorf("the manifest has a mark of post-rendering, or has lost its templates' names:\n%s", result.Manifest)
	}
	return objects, hooks
}

func ofKind(kind string) *types.Selector {
	return &types.Selector{ResId: resid.ResId{Gvk: resid.Gvk{Kind: kind}}}
}

func TestStagesRunInOrderAndLabelsLast(t *testing.T) {
	objects, _ := postRendered(t, workloadAndHook, PostRender{
		Stages: []Stage{
			{Images: []types.Image{{Name: "web", NewName: "mirror/web"}}},
			{
				Images: []types.Image{{Name: "mirror/web", NewTag: "2"}},
				Patches: []types.Patch{
					{Target: ofKind("Deployment"), Patch: "- {op: add, path: /metadata/labels/origin, value: patch}"},
				},
			},
		},
		Labels: map[string]string{"team": "007", "origin": "common"}, OriginLabels: map[string]string{"origin": "true"},
	})
	web := objects[0]
	container := manifest.Items(web, "spec", "template", "spec", "containers")[0]
	if labels := web.GetLabels(); labels["team"] != "007" || labels["origin"] != "true" {
		t.Errorf("the labels are %v", labels)
	}
	if image := manifest.Text(container, "image"); image != "mirror/web:2" {
		t.Errorf("the image is %s", image)
	}
	if value := manifest.Field(manifest.Items(container, "env")[0], "value"); value != "no" {
		t.Errorf("no is read as %#v, where Kustomize has a string", value)
	}
	if labels := manifest.Field(web, "spec", "template", "metadata", "labels").(map[string]any); len(labels) != 1 {
		t.Errorf("the pod template's labels became %v, which would restart its pods", labels)
	}
	if _, has := web.Object["metadata"].(map[string]any)["annotations"]; has {
		t.Error("empty annotations have stayed, which Kustomize drops")
	}
}

func TestHooksArePostRenderedAsAsked(t *testing.T) {
	for handling, want := range map[HookHandling]string{WithHooks: "yes", HooksApart: "yes", WithoutHooks: ""} {
		objects, hooks := postRendered(t, workloadAndHook, PostRender{Hooks: handling, Annotations: map[string]string{"seen": "yes"}})
		if manifest.Annotation(objects[0], "seen") != "yes" || len(hooks) != 1 || manifest.Annotation(hooks[0], "seen") != want {
			t.Errorf("%q: the objects are %v, and the hooks %v", handling, objects, hooks)
		}
	}
}

func TestAHookMayShareAnObjectsNameWhenHooksAreApart(t *testing.T) {
	twins := files{"templates/hook.yaml": workloadAndHook["templates/hook.yaml"],
		"templates/twin.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: hook}\n"}
	add := Stage{Patches: []types.Patch{{Target: ofKind("ConfigMap"), Patch: "- {op: add, path: /immutable, value: true}"}}}
	objects, hooks := postRendered(t, twins, PostRender{Hooks: HooksApart, Stages: []Stage{add}})
	if objects[0].Object["immutable"] != true || hooks[0].Object["immutable"] != true {
		t.Errorf("the objects are %v, and the hooks %v", objects, hooks)
	}
}

func TestPostRenderingKeepsListsAndGeneratedNames(t *testing.T) {
	const item = "{apiVersion: batch/v1, kind: Job, metadata: {generateName: migrate-}}"
	chart := files{
		"templates/list.yaml":  "apiVersion: v1\nkind: List\nitems: [" + item + ", " + item + "]\n",
		"templates/typed.yaml": "apiVersion: v1\nkind: ConfigMapList\nitems: [{metadata: {name: typed}}]\n",
		"templates/hooks.yaml": "apiVersion: v1\nkind: List\nmetadata: {annotations: {helm.sh/hook: post-install}}\n" +
			"items: [{apiVersion: v1, kind: Secret, metadata: {name: listed}}]\n",
		"templates/empty.yaml": "# Nothing.\n---\napiVersion: v1\nkind: List\nitems: []\n",
	}
	objects, hooks := postRendered(t, chart, PostRender{Stages: []Stage{{}}, OriginLabels: map[string]string{"origin": "here"}})
	var names []string
	for _, object := range append(objects, hooks...) {
		names = append(names, object.GetKind()+" "+object.GetName()+object.GetGenerateName()+" "+object.GetLabels()["origin"])
	}
	if got := strings.Join(names, ", "); got != "ConfigMap typed here, Job migrate- here, Job migrate- here, Secret listed here" ||
		len(hooks) != 1 {
		t.Errorf("got %s, of which %d are hooks", got, len(hooks))
	}
}

func TestABadStageIsNamedAndQuotesNoObject(t *testing.T) {
	request := requestFor(files{"templates/s.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {key: hunter2}\n"})
	for cause, patch := range map[string]types.Patch{
		"/absent/key":     {Target: ofKind("Secret"), Patch: "- {op: replace, path: /absent/key, value: 1}"},
		"other":           {Patch: "{apiVersion: v1, kind: Secret, metadata: {name: other}}"},
		"unable to parse": {Patch: "not: [yaml"},
	} {
		request.PostRender = &PostRender{Stages: []Stage{{}, {Patches: []types.Patch{patch}}}}
		_, err := newPool(t, Options{}).Render(t.Context(), request)
		if wantPermanent(t, err, ReasonPatchFailed, "postRenderers[1]", cause); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error quotes the Secret: %v", err)
		}
	}
}

func TestAnArchivesVersionReplacesTheChartsOwnForOneRender(t *testing.T) {
	pool, request := newPool(t, Options{}), notesRequest("{{ .Chart.Version }}")
	relabelled := request
	relabelled.Chart.Version = "9.0.0+abc"
	result := mustRender(t, pool, relabelled)
	if result.Notes != "9.0.0+abc" || !strings.Contains(string(result.StoredChart), "9.0.0+abc") {
		t.Errorf("the notes are %q, and the stored chart is %s", result.Notes, result.StoredChart)
	}
	if notes := mustRender(t, pool, request).Notes; notes == "9.0.0+abc" {
		t.Error("the version has stuck to the cached chart")
	}
}
