package e2e

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"pawl.dev/pawl/test/internal/faultproxy"
	h "pawl.dev/pawl/test/internal/harness"
)

// widgetOperator is all that one needs but its CRD. The tests do its work.
var widgetOperator = h.Files{"operator.yaml": h.Deployment("operator")["deployment-operator.yaml"] + `---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: operator},
  rules: [{apiGroups: [{{ .Release.Namespace }}.example], resources: [widgets], verbs: [update]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: operator},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: operator}, subjects: [{kind: ServiceAccount, name: default}]}
`}

func setFinalizers(e *h.Env, finalizers string) {
	e.Kubectl("", "patch", widgetResource(e), "one", "--type=merge", "-p", `{"metadata":{"finalizers":`+finalizers+`}}`)
}

func wantOperator(e *h.Env, present bool) {
	e.T.Helper()
	h.Want(e, "the operator exists", h.Read[appsv1.Deployment](e, "operator") != nil, present)
	h.Want(e, "its binding exists", h.Read[rbacv1.RoleBinding](e, "operator") != nil, present)
}

func plainWidgetCRD(e *h.Env, path string) h.Files {
	return h.Files{path: h.CRD(e.Namespace+".example", "v1")}
}

func plainWidget(e *h.Env) h.Files {
	return h.Files{"widget.yaml": "{apiVersion: " + e.Namespace + ".example/v1, kind: Widget, metadata: {name: one}}"}
}

func TestOperatorOutlivesItsFinalizedObjectInAnUninstall(t *testing.T) {
	e, controller := start(t)
	e.Publish("1.0.0", plainWidgetCRD(e, "crds/widgets.yaml"), plainWidget(e), widgetOperator)
	web := e.Declare("web", "").AwaitReady()
	setFinalizers(e, `["example.com/cleanup"]`)
	web.Delete().AwaitMessage("example.com/cleanup")
	wantOperator(e, true)

	controller.Kill()
	e.StartController()
	e.WantText(web.Edit("timeout: 1s").AwaitStalled("DeletionBlocked"), "Deployment "+e.Namespace+"/operator stays until then")
	wantOperator(e, true)
	setFinalizers(e, "null")
	web.AwaitGone()
	wantOperator(e, false)
}

func TestAPostDeleteHookFindsNoWorkloadEvenIfAnObjectIsStuck(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", plainWidgetCRD(e, "crds/widgets.yaml"), plainWidget(e), widgetOperator, h.Job("wipe", h.Hook("post-delete")))
	web := e.Declare("web", "").AwaitReady()
	setFinalizers(e, `["example.com/cleanup"]`)
	web.Delete().AwaitMessage("example.com/cleanup")
	web.Edit("timeout: 1s")
	e.AwaitStart("wipe", 1)
	wantOperator(e, false)
	setFinalizers(e, "null")
	web.AwaitGone()
}

func TestOperatorOutlivesTheObjectsThatAPrunedCRDTakesAlong(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", plainWidgetCRD(e, "widgets.yaml"), widgetOperator)
	e.Publish("2.0.0", h.ConfigMap("settings"))
	web := e.Declare("web", "deleteCRDsInUse: true").AwaitReady()
	e.Kubectl(plainWidget(e)["widget.yaml"], "create", "-f", "-")
	setFinalizers(e, `["example.com/cleanup"]`)
	web.Edit("chart: {version: 2.0.0}").AwaitMessage("waiting for CustomResourceDefinition " + widgetResource(e))
	wantOperator(e, true)
	setFinalizers(e, "null")
	web.AwaitReady().WantHistory("1 superseded, 2 deployed")
	wantOperator(e, false)
}

func TestPruneGoesOnPastAFinalizerThatIsAnothersBusiness(t *testing.T) {
	e, _ := start(t)
	crd := plainWidgetCRD(e, "crds/widgets.yaml")
	e.Publish("1.0.0", crd, plainWidget(e), h.Deployment("app"))
	e.Publish("2.0.0", crd, h.ConfigMap("settings"))
	web := e.Declare("web", "").AwaitReady()
	setFinalizers(e, `["example.com/in-use"]`)
	web.Edit("{timeout: 1s, chart: {version: 2.0.0}}").AwaitReady().WantHistory("1 superseded, 2 deployed")
	h.Want(e, "the Deployment exists", h.Read[appsv1.Deployment](e, "app") != nil, false)
}

// chartWebhook is the template of a webhook for each write of a resource in the test's namespace. It answers only while serving.
func chartWebhook(e *h.Env, group, resource string, serving func() bool) h.Files {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil || !serving() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review)
	}))
	e.T.Cleanup(server.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return h.Files{"webhook.yaml": fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
  metadata: {name: %s}, webhooks: [{name: check.example.com, admissionReviewVersions: [v1], sideEffects: None,
    clientConfig: {url: %q, caBundle: %s}, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
    rules: [{apiGroups: [%[4]q], apiVersions: [v1], resources: [%s], operations: [CREATE, UPDATE, DELETE]}]}]}`,
		e.Namespace, server.URL, base64.StdEncoding.EncodeToString(authority), group, resource)}
}

// awaitRefusal waits until the API server heeds a webhook that is down.
func awaitRefusal(e *h.Env, object string) {
	e.Eventually("the webhook to be used", func() bool {
		_, err := h.Run(object, h.Cluster.Tools.Kubectl, "--namespace="+e.Namespace, "create", "--dry-run=server", "-f", "-")
		return err != nil && strings.Contains(err.Error(), "failed calling webhook")
	})
}

func TestCustomResourceWaitsForAWebhookThatNeedsALaterObject(t *testing.T) {
	e, _ := start(t)
	group := e.Namespace + ".example"
	var certified atomic.Bool
	base := h.Files{
		"crds/widgets.yaml": h.CRD(group, "v1"),
		"crds/zones.yaml":   strings.NewReplacer("widgets", "zones", "Widget", "Zone").Replace(h.CRD(group, "v1")),
	}
	webhook := chartWebhook(e, group, "widgets", certified.Load)
	e.Publish("1.0.0", base, webhook)
	e.Publish("2.0.0", base, webhook, plainWidget(e),
		h.Files{"zone.yaml": "{apiVersion: " + group + "/v1, kind: Zone, metadata: {name: a}}"})
	web := e.Declare("web", "").AwaitReady()
	awaitRefusal(e, plainWidget(e)["widget.yaml"])
	web.Edit("chart: {version: 2.0.0}").AwaitMessage("failed calling webhook")
	h.Want(e, "the later object", e.Kubectl("", "get", "zones."+group, "-o=jsonpath={.items[*].metadata.name}"), "a")
	certified.Store(true)
	web.AwaitReady().WantHistory("1 superseded, 2 deployed")
}

func TestWebhookThatIsDownBlocksNeitherItsOwnRemovalNorAnUninstall(t *testing.T) {
	e, _ := start(t)
	var down atomic.Bool
	chart := []h.Files{h.ConfigMap("settings"), h.Claim("data")}
	e.Publish("2.0.0", chart...)
	webhook := chartWebhook(e, "", "configmaps, persistentvolumeclaims", func() bool { return !down.Load() })
	e.Publish("1.0.0", append(chart, webhook)...)
	const probe = "{apiVersion: v1, kind: ConfigMap, metadata: {name: probe}}"
	web := e.Declare("web", "").AwaitReady()
	down.Store(true)
	awaitRefusal(e, probe)
	web.Edit("{chart: {version: 2.0.0}, values: {value: two}}").AwaitReady().WantHistory("1 superseded, 2 deployed")
	h.Want(e, "value", e.Value("settings"), "two")

	web.Edit("chart: {version: 1.0.0}").AwaitReady()
	awaitRefusal(e, probe)
	web.Delete().AwaitGone()
	h.Want(e, "value", e.Value("settings"), "absent")
	h.Want(e, "the claim is marked as kept", h.Read[corev1.PersistentVolumeClaim](e, "data").Labels["pawl.dev/kept"] != "", true)
}

func TestConversionWebhookThatIsDownSticksNeitherAnUpgradeNorAnUninstall(t *testing.T) {
	e, _ := start(t)
	// The kind is cluster-wide, so that no other test's namespace depends on it. v2 is preferred, and v1 is stored.
	const schema = "served: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}"
	e.Publish("1.0.0", h.Files{"widgets.yaml": `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: ` + widgetResource(e) + `}, spec: {group: {{ .Release.Namespace }}.example, scope: Cluster,
    names: {kind: Widget, plural: widgets},
    versions: [{name: v1, storage: true, ` + schema + `}, {name: v2, storage: false, ` + schema + `}],
    conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1],
      clientConfig: {service: {namespace: {{ .Release.Namespace }}, name: absent}}}}}}
{{- range .Values.names }}
---
{apiVersion: {{ $.Release.Namespace }}.example/v1, kind: Widget, metadata: {name: {{ . }}}, spec: {size: {{ len $.Values.names }} }}
{{- end }}`})
	web := e.Declare("web", "values: {names: [one, two]}").AwaitReady()
	web.Edit("values: {names: [one]}").AwaitReady().WantHistory("1 superseded, 2 deployed")
	h.Want(e, "the objects", e.Kubectl("", "get", "widgets.v1."+e.Namespace+".example",
		"-o=jsonpath={.items[*].metadata.name} {.items[*].spec.size}"), "one 1")
	web.Delete().AwaitGone()
	h.Want(e, "the CRD", e.Kubectl("", "get", "crd", widgetResource(e), "--ignore-not-found"), "")
}

// It is not parallel, since an APIService that is down spoils discovery for all.
func TestAggregatedAPIThatIsDownDoesNotStickAnUninstall(t *testing.T) {
	e := h.New(t)
	group := e.Namespace + ".example"
	e.Publish("1.0.0", plainWidgetCRD(e, "crds/widgets.yaml"), plainWidget(e), h.Files{"api.yaml": `
{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1alpha1.` + group + `}, spec: {group: ` + group + `,
  version: v1alpha1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: {{ .Release.Namespace }}, name: absent}}}`})
	proxy, _ := startBehindProxy(e)
	web := e.Declare("web", "wait: false").AwaitReady()
	e.WantText(web.AwaitHealth("False"), "APIService v1alpha1."+group)
	proxy.SetPolicy(func(request faultproxy.Request) faultproxy.Fault {
		if request.Resource == "widgets" {
			return faultproxy.Status(http.StatusServiceUnavailable)
		}
		return nil
	})
	web.Delete().AwaitGone()
	h.Want(e, "the APIService", e.Kubectl("", "get", "apiservice", "v1alpha1."+group, "--ignore-not-found"), "")
}
