package e2e

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	h "pawl.dev/pawl/test/internal/harness"
)

func TestUpgradeKeepsABoundClaim(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Claim("data", "example.com/value: v{{ .Values.value }}"))
	web := e.Declare("web", "{onImmutable: Recreate, values: {value: one}}").AwaitReady()
	before := h.Read[corev1.PersistentVolumeClaim](e, "data")
	h.Want(e, "phase", before.Status.Phase, corev1.ClaimBound)

	web.Edit("values: {value: two}").AwaitReady()
	e.WantText(web.Edit("values: {access: ReadWriteMany}").AwaitStalled("ImmutableField"),
		"PersistentVolumeClaim", "move the data")
	web.WantHistory("1 superseded, 2 deployed")
	after := h.Read[corev1.PersistentVolumeClaim](e, "data")
	h.Want(e, "UID", after.UID, before.UID)
	h.Want(e, "volume", after.Spec.VolumeName, before.Spec.VolumeName)
	h.Want(e, "annotation", after.Annotations["example.com/value"], "vtwo")
}

func TestPruneCoversFailedRevisionsAndSparesWhatIsNotOurs(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("dropped"), h.ConfigMap("kept", "helm.sh/resource-policy: keep"), h.ConfigMap("given-away"))
	e.Publish("2.0.0", h.ConfigMap("from-failure"), keyed)
	e.Publish("3.0.0", h.ConfigMap("last"))
	web := e.Declare("web", "{preflight: false, values: {key: 'not a key'}}").AwaitReady()
	e.Patch(h.Read[corev1.ConfigMap](e, "given-away"), `{"metadata":{"annotations":{"meta.helm.sh/release-name":"other"}}}`)
	web.Edit("chart: {version: 2.0.0}").AwaitStalled("ObjectRejected")
	h.Want(e, "the failed revision's object", e.Value("from-failure"), "none")
	web.Edit("chart: {version: 3.0.0}").AwaitReady()
	h.Want(e, "ConfigMaps", e.Kubectl("", "get", "configmaps", "-o=jsonpath={.items[*].metadata.name}"),
		"given-away kept kube-root-ca.crt last")
}

func TestExistingObjectIsTakenOnlyWithConsent(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	e.Create(&corev1.ConfigMap{ObjectMeta: e.Meta("settings"), Data: map[string]string{"value": "theirs"}})
	web := e.Declare("web", "values: {value: ours}")
	e.WantText(web.AwaitStalled("OwnershipConflict"), "ConfigMap "+e.Namespace+"/settings", "takeOwnership")
	web.WantHistory("")
	h.Want(e, "value", e.Value("settings"), "theirs")
	web.Edit("takeOwnership: true").AwaitReady()
	h.Want(e, "value", e.Value("settings"), "ours")
}

func TestFieldThatSomeoneChangedIsWonOnlyWithForce(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	web := e.Declare("web", "forceConflicts: false").AwaitReady()
	e.Patch(h.Read[corev1.ConfigMap](e, "settings"), `{"data":{"value":"by hand"}}`)
	e.WantText(web.Edit("values: {value: two}").AwaitStalled("FieldConflict"), ".data.value", "forceConflicts")
	web.Edit("forceConflicts: true").AwaitReady().WantHistory("1 superseded, 2 deployed")
	h.Want(e, "value", e.Value("settings"), "two")
}

func TestReplicasAreLeftToAnAutoscaler(t *testing.T) {
	autoscaler := h.Files{"hpa.yaml": `apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, minReplicas: 1, maxReplicas: 10}
`}
	replicas := func(e *h.Env) int32 { return *h.Read[appsv1.Deployment](e, "web").Spec.Replicas }

	t.Run("that the chart adds", func(t *testing.T) {
		e, _ := start(t)
		e.Publish("1.0.0", h.Deployment("web", "replicas: 5"))
		e.Publish("2.0.0", h.Deployment("web"), autoscaler)
		web := e.Declare("web", "{forceConflicts: false, wait: false}").AwaitReady()
		web.Edit("chart: {version: 2.0.0}").AwaitReady()
		h.Want(e, "replicas", replicas(e), 5)
		e.Kubectl("", "scale", "deployment/web", "--replicas=3")
		web.Edit("values: {image: next}").AwaitReady()
		h.Want(e, "replicas", replicas(e), 3)
		h.Want(e, "Drifted", string(h.Current(web.Get(), "Drifted").Status), "False")
	})
	t.Run("that someone else adds", func(t *testing.T) {
		e, _ := start(t)
		e.Publish("1.0.0", h.Deployment("web", "replicas: 2"))
		web := e.Declare("web", "wait: false").AwaitReady()
		e.Kubectl("", "scale", "deployment/web", "--replicas=4")
		web.Edit("values: {image: second}").AwaitReady()
		h.Want(e, "replicas with no autoscaler", replicas(e), 2)

		e.Kubectl(autoscaler["hpa.yaml"], "apply", "-f", "-")
		e.Kubectl("", "scale", "deployment/web", "--replicas=3")
		web.Edit("{forceConflicts: false, values: {image: third}}").AwaitReady()
		h.Want(e, "replicas", replicas(e), 3)
	})
}

func TestCRDsAreCreatedAndUpdatedByPolicy(t *testing.T) {
	e, _ := start(t)
	first, second := "a."+e.Namespace+".example", "b."+e.Namespace+".example"
	widget := func(group, spec string) h.Files {
		return h.Files{"widget-" + group + ".yaml": `{{- if .Capabilities.APIVersions.Has "` + group + `/v1/Widget" }}
{apiVersion: ` + group + `/v1, kind: Widget, metadata: {name: main}, spec: {` + spec + `}}
{{- end }}`}
	}
	field := func(group, name string) string {
		return e.Kubectl("", "get", "widgets."+group, "main", "-o=jsonpath={.spec."+name+"}")
	}
	e.Publish("1.0.0", h.Files{"crds/a.yaml": h.CRD(first, "v1", "size")}, widget(first, "size: small"))
	e.Publish("2.0.0", h.Files{"crds/a.yaml": h.CRD(first, "v1", "size", "colour"), "crds/b.yaml": h.CRD(second, "v1", "size")},
		widget(first, "size: small, colour: red"), widget(second, "size: large"))
	e.Publish("3.0.0", h.Files{"crds/a.yaml": h.CRD(first, "v2", "size")})

	web := e.Declare("web", "crds: Create").AwaitReady()
	h.Want(e, "size", field(first, "size"), "small")
	e.WantText(web.Edit("chart: {version: 2.0.0}").AwaitStalled("ObjectRejected"), "colour")
	web.Edit("crds: CreateAndUpdate").AwaitReady().WantHistory("1 superseded, 2 deployed")
	h.Want(e, "the new field", field(first, "colour"), "red")
	h.Want(e, "the new kind", field(second, "size"), "large")

	e.WantText(web.Edit("chart: {version: 3.0.0}").AwaitStalled("CRDVersionInUse"), "drops version v1", "storedVersions")
	web.WantHistory("1 superseded, 2 deployed").Delete().AwaitGone()
	h.Want(e, "CRDs after the uninstall", strings.Count(e.Kubectl("", "get", "crds", "-o", "name"), e.Namespace), 2)
}

func TestTemplatedCRDIsEstablishedBeforeItsObjects(t *testing.T) {
	e, _ := start(t)
	group := e.Namespace + ".example"
	e.Publish("1.0.0", h.Files{
		"crd.yaml":    strings.Replace(h.CRD(group, "v1", "size"), "Namespaced", "Cluster", 1),
		"widget.yaml": "{apiVersion: " + group + "/v1, kind: Widget, metadata: {name: main}, spec: {size: {{ .Values.value }}}}",
	})
	web := e.Declare("web", "values: {value: small}").AwaitReady()
	web.Edit("values: {value: large}").AwaitReady().WantHistory("1 superseded, 2 deployed")
	h.Want(e, "size", e.Kubectl("", "get", "widgets."+group, "main", "-o=jsonpath={.spec.size}"), "large")
	web.Delete().AwaitGone()
	h.Want(e, "CRDs after the uninstall", strings.Count(e.Kubectl("", "get", "crds", "-o", "name"), e.Namespace), 0)
}

func TestMissingKindIsAwaitedWithoutARevision(t *testing.T) {
	e, _ := start(t)
	group := e.Namespace + ".example"
	e.Publish("1.0.0", h.Files{
		"crds/a.yaml": h.CRD(group, "v1"), "widget.yaml": "{apiVersion: " + group + "/v1, kind: Widget, metadata: {name: main}}",
	})
	web := e.Declare("web", "crds: Skip")
	h.Want(e, "reason", web.AwaitMessage("install its CRD").Reason, "KindMissing")
	e.Kubectl(h.CRD(group, "v1"), "apply", "-f", "-")
	web.AwaitReady().WantHistory("1 deployed")
}

func TestTargetNamespaceIsCreatedOnlyOnRequestAndNeverDeleted(t *testing.T) {
	e, _ := start(t)
	target := e.Namespace + "-target"
	e.Publish("1.0.0", h.ConfigMap("settings"))
	web := e.Declare("web", "targetNamespace: "+target)
	h.Want(e, "reason", web.AwaitMessage("createNamespace").Reason, "NamespaceMissing")
	web.Edit("createNamespace: true").AwaitReady().WantHistory("1 deployed")
	e.WantText(e.Kubectl("", "get", "configmaps", "--namespace", target), "settings")
	web.Delete().AwaitGone()
	h.Want(e, "phase", e.Kubectl("", "get", "namespace", target, "-o=jsonpath={.status.phase}"), "Active")
}

func TestPatchesChangeTheObjectsAndCountAsInput(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	web := e.Declare("web",
		`patches: [{patch: "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {value: merged}}"}]`).AwaitReady()
	h.Want(e, "value", e.Value("settings"), "merged")
	web.Edit(`patches: [{target: {kind: ConfigMap}, patch: "[{op: replace, path: /data/value, value: replaced}]"}]`).AwaitReady()
	web.Edit(`patches: [{target: {kind: ConfigMap}, patch: "# why\n- {value: replaced, op: replace, path: /data/value}"}]`).
		AwaitReady()
	web.WantHistory("1 superseded, 2 deployed")
	h.Want(e, "value", e.Value("settings"), "replaced")
}
