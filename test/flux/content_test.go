package flux

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	h "pawl.dev/pawl/test/internal/harness"
)

func TestValuesFromMergeInOrderUnderTheInlineOnes(t *testing.T) {
	w, _ := start(t)
	w.push("1.0.0", h.Files{"all.yaml": `apiVersion: v1
kind: ConfigMap
metadata: {name: all}
data: {value: {{ toJson .Values | quote }} }
`})
	base := &corev1.ConfigMap{ObjectMeta: w.Meta("base"), Data: map[string]string{
		"values.yaml": "{a: base, b: base, c: base}", "more.yaml": "\ufeffb: more\r\n",
	}}
	w.Create(base)
	r := w.declare("app", `
values: {c: inline, db: {user: app}}
valuesFrom:
  - {kind: ConfigMap, name: base}
  - {kind: ConfigMap, name: base, valuesKey: more.yaml}
  - {kind: ConfigMap, name: absent, optional: true}
  - {kind: Secret, name: db, valuesKey: port, targetPath: db.port}
  - {kind: Secret, name: db, valuesKey: password, targetPath: db.password, literal: true}
`)
	r.awaitCondition("Ready=False ValuesError", "Secret", "db")
	w.Create(&corev1.Secret{ObjectMeta: w.Meta("db"), StringData: map[string]string{"port": "5432", "password": "a,b=c"}})
	r.ready(1)
	const rest = `"b":"more","c":"inline","db":{"password":"a,b=c","port":5432,"user":"app"}}`
	h.Want(w.Env, "the values", w.Value("all"), `{"a":"base",`+rest)
	w.Patch(base, `{"data": {"values.yaml": "a: edited"}}`)
	r.ready(2)
	h.Want(w.Env, "the values", w.Value("all"), `{"a":"edited",`+rest)
}

func TestPostRenderersShapeObjectsAndHooks(t *testing.T) {
	w, _ := start(t)
	w.push("1.0.0", h.Deployment("web"), h.ConfigMap("settings"), hook("migrate", "pre-install,pre-upgrade"))
	r := w.declare("app", `
commonMetadata: {labels: {team: a}, annotations: {note: b}}
postRenderers:
  - kustomize:
      images: [{name: server, newTag: "2"}, {name: job, newName: mirror/job}]
      patches: [{patch: "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {value: first}}"}]
  - kustomize:
      patches:
        - target: {kind: ConfigMap}
          patch: |
            - {op: test, path: /data/value, value: first}
            - {op: replace, path: /data/value, value: second}
`).ready(1)
	hookImage := func() string { return h.Read[batchv1.Job](w.Env, "migrate").Spec.Template.Spec.Containers[0].Image }
	web := h.Read[appsv1.Deployment](w.Env, "web")
	h.Want(w.Env, "the images", web.Spec.Template.Spec.Containers[0].Image+" "+hookImage(), "server:2 mirror/job")
	h.Want(w.Env, "the common metadata", web.Labels["team"]+web.Annotations["note"]+web.Spec.Template.Labels["team"], "ab")
	h.Want(w.Env, "the patched value", w.Value("settings"), "second")
	w.WantText(r.get().Status.ObservedPostRenderersDigest, "sha256:")

	r.edit("{postRenderStrategy: nohooks, commonMetadata: null}").ready(2)
	h.Want(w.Env, "the hook's image", hookImage(), "job")
	h.Want(w.Env, "the dropped label", h.Read[appsv1.Deployment](w.Env, "web").Labels["team"], "")

	r.edit(`postRenderers: [{kustomize: {patches: [{target: {kind: ConfigMap}, patch: "[{op: add, path: /a, value: b}]"}]}}]`)
	r.awaitCondition("Ready=False UpgradeFailed", "postRenderers[0]", "unable to parse")
	r.wantHistory("1 superseded, 2 deployed")
}

func TestAFieldThatCannotBeHonouredStopsTheRelease(t *testing.T) {
	w, _ := start(t)
	w.push("1.0.0", h.ConfigMap("settings"))
	r := w.declare("app", "").ready(1)
	const refused = "Stalled=True SpecInvalid"
	r.edit("{values: {value: two}, upgrade: {preserveValues: true}}").awaitCondition(refused, "spec.upgrade.preserveValues")
	if r.edit("upgrade: {novelty: true}"); len(r.get().Spec.Unknown) > 0 { // Flux's own CRD drops the field.
		r.edit("upgrade: {preserveValues: null}").awaitCondition(refused, "spec.upgrade.novelty")
		r.edit("upgrade: {novelty: null, crds: Merge}").awaitCondition(refused, `"Merge" for spec.upgrade.crds`)
	}
	h.Want(w.Env, "the value", w.Value("settings"), "none")
	r.wantHistory("1 deployed").remove().wantHistory("")

	r = w.declare("cloud", "kubeConfig: {configMapRef: {name: login}}")
	r.awaitCondition(refused, "spec.kubeConfig.configMapRef")
	r.wantHistory("").remove()
}

func TestDriftIsIgnoredReportedOrCorrected(t *testing.T) {
	w, _ := start(t)
	w.push("1.0.0", h.ConfigMap("settings"), h.ConfigMap("ignored"),
		h.ConfigMap("marked", "helm.toolkit.fluxcd.io/driftDetection: disabled"))
	r := w.declare("app", "").ready(1)
	for _, name := range []string{"settings", "ignored", "marked"} {
		w.Patch(&corev1.ConfigMap{ObjectMeta: w.Meta(name)}, `{"data": {"value": "edited"}}`)
	}
	values := func() string { return w.Value("settings") + " " + w.Value("ignored") + " " + w.Value("marked") }
	r.request("1").wantConditions("Ready=True InstallSucceeded, Released=True InstallSucceeded")

	r.edit("driftDetection: {mode: warn, ignore: [{paths: [/data/value], target: {name: ignored}}]}")
	r.awaitCondition("Drifted=True DriftDetected", "settings")
	h.Want(w.Env, "the values", values(), "edited edited edited")

	r.edit("driftDetection: {mode: enabled}").awaitCondition("Drifted=False NoDriftDetected")
	h.Want(w.Env, "the values", values(), "none edited edited")
	r.ready(1).awaitPosted("InstallSucceeded DriftDetected DriftCorrected")
}

func TestHealthCheckExprsDecideTheWait(t *testing.T) {
	w, _ := start(t)
	group := w.Namespace + ".test.pawl.dev"
	w.push("1.0.0", h.Files{
		"crds/widgets.yaml": h.CRD(group, "v1", "state"),
		"widget.yaml":       "{apiVersion: " + group + "/v1, kind: Widget, metadata: {name: db}, spec: {}}",
	})
	rule := func(current string) string {
		return "healthCheckExprs: [{apiVersion: " + group + `/v1, kind: Widget, current: "` + current + `"}]`
	}
	r := w.declare("app", rule("spec.state =="))
	r.awaitCondition("Stalled=True InvalidCELExpression", "spec.healthCheckExprs")
	r.edit(rule("has(spec.state) && spec.state == 'up'")).awaitCondition("Ready=Unknown Progressing", "Widget")
	r.wantHistory("1 pending-install")
	w.Kubectl("", "patch", "widgets."+group, "db", "--type=merge", `--patch={"spec": {"state": "up"}}`)
	r.ready(1)
}

func TestAnEditDoesNotPassAHookThatItsRuleHolds(t *testing.T) {
	w, _ := start(t)
	const gate = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: gate, annotations: {helm.sh/hook: pre-install}}\n"
	w.push("1.0.0", h.ConfigMap("settings"), h.Files{"gate.yaml": gate})
	r := w.declare("app", `healthCheckExprs: [{apiVersion: v1, kind: ConfigMap, current: "metadata.name != 'gate'"}]`)
	r.awaitCondition("Ready=Unknown Progressing", "waiting for hook")
	r.edit("{values: {value: two}, dependsOn: [{name: absent}]}").awaitCondition("Ready=False DependencyNotReady")
	r.wantHistory("1 pending-install")
	h.Want(w.Env, "the object behind the hook", w.Value("settings"), "absent")
}
