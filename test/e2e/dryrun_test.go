package e2e

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	h "pawl.dev/pawl/test/internal/harness"
)

var (
	migration      = h.Job("migrate", h.Hook("pre-install,pre-upgrade"))
	invalidService = plain("v1", "Service", "spec: {ports: [{port: 70000}]}")
)

// lastNodePort counts down from the top of the range that the API server leaves to those who choose.
var lastNodePort atomic.Int32

func freeNodePort() int32 { return 30085 - lastNodePort.Add(1) }

func nodePortService(name string, port int32) h.Files {
	return h.Files{name + ".yaml": fmt.Sprintf(
		"apiVersion: v1\nkind: Service\nmetadata: {name: %s}\nspec: {type: NodePort, ports: [{name: web, port: 80, nodePort: %d}]}\n",
		name, port)}
}

func withHook(document, events string) string {
	return strings.Replace(document, "{name: it}", `{name: it, annotations: {helm.sh/hook: "`+events+`"}}`, 1)
}

func TestWhatTheServerWillRefuseCostsNoRevisionAndNoHook(t *testing.T) {
	t.Parallel()
	badMemory := workload("", "", ", resources: {limits: {memory: 512MB}}")
	for name, c := range map[string]struct{ before, after, says string }{
		"a quantity in a new object":     {after: badMemory, says: "containers[0].resources.limits.memory"},
		"a quantity in a changed object": {workload("", "", ""), badMemory, "containers[0].resources.limits.memory"},
		"a quantity in a later hook":     {after: withHook(badMemory, "post-upgrade"), says: "quantities must match"},
		"data that is not base64":        {after: plain("v1", "Secret", "data: {password: not-base64}"), says: "data.password"},
		"a number for a text":            {after: workload("", "", ", env: [{name: PORT, value: 80}]"), says: "env[0].value"},
		"an invalid value":               {after: invalidService, says: "between 1 and 65535"},
		"both members of a union": {
			workload("", "", ""), workload(", strategy: {type: Recreate, rollingUpdate: {maxSurge: 1}}", "", ""), "rollingUpdate",
		},
		"one node port twice": {
			after: nodePortService("a", 30001)["a.yaml"] + "---\n" + nodePortService("b", 30001)["b.yaml"], says: "both ask for 30001",
		},
		"an object of a new CRD": {after: gadget("v1", "{size: large}"), says: "spec.size"},
	} {
		t.Run(name, func(t *testing.T) {
			e, _ := start(t)
			publish(e, "1.0.0", c.before, h.ConfigMap("settings"))
			publish(e, "2.0.0", c.after, h.ConfigMap("settings"), migration)
			web := e.Declare("web", "").AwaitReady()
			e.WantText(web.Edit("{chart: {version: 2.0.0}, values: {value: changed}}").AwaitStalled("ObjectRejected"), c.says)
			web.WantHistory("1 deployed")
			e.WantStarted("")
			h.Want(e, "value", e.Value("settings"), "none")
		})
	}
}

func TestAnInvalidObjectInANamespaceThatIsYetToComeCostsNoRevision(t *testing.T) {
	t.Parallel()
	t.Run("the release's", func(t *testing.T) {
		e, _ := start(t)
		publish(e, "1.0.0", invalidService, migration)
		web := e.Declare("web", "{createNamespace: true, targetNamespace: "+e.Namespace+"-new}")
		e.WantText(web.AwaitStalled("ObjectRejected"), "between 1 and 65535")
		web.WantHistory("")
	})
	t.Run("the chart's", func(t *testing.T) {
		e, _ := start(t)
		name := e.Namespace + "-new"
		publish(e, "1.0.0", strings.Replace(invalidService, "{name: it}", "{name: it, namespace: "+name+"}", 1), migration,
			h.Files{"namespace.yaml": "apiVersion: v1\nkind: Namespace\nmetadata: {name: " + name + "}"})
		web := e.Declare("web", "")
		e.WantText(web.AwaitStalled("ObjectRejected"), "Service "+name+"/it", "between 1 and 65535")
		web.WantHistory("")
	})
}

func TestAMissingNamespaceIsAwaitedBeforeAnyRevision(t *testing.T) {
	e, _ := start(t)
	name := e.Namespace + "-other"
	publish(e, "1.0.0", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: it, namespace: "+name+"}", migration)
	web := e.Declare("web", "")
	h.Want(e, "reason", web.AwaitMessage("namespace "+name+", which does not exist").Reason, "NamespaceMissing")
	web.WantHistory("")
	e.CreateNamespace(name)
	web.AwaitReady().WantHistory("1 deployed")
}

// awaitAdmission waits until admission has caught up with a new rule.
func awaitAdmission(e *h.Env, document string) {
	e.Eventually("admission to refuse", func() bool {
		_, err := h.Run(document, h.Cluster.Tools.Kubectl, "create", "--dry-run=server", "--namespace", e.Namespace, "--filename=-")
		return err != nil
	})
}

func TestAPolicysRefusalIsShownAsItIs(t *testing.T) {
	t.Parallel()
	for _, reason := range []string{"Forbidden", "Invalid"} {
		t.Run(reason, func(t *testing.T) {
			e, _ := start(t)
			e.Kubectl(strings.NewReplacer("NAME", e.Namespace, "REASON", reason).Replace(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: NAME}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments]}]
  validations: [{expression: "false", reason: REASON, message: 'User "app" cannot run as root; that is immutable'}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: NAME}
spec:
  policyName: NAME
  validationActions: [Deny]
  matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NAME}}}
`), "apply", "--filename=-")
			awaitAdmission(e, workload("", "", ""))
			publish(e, "1.0.0", workload("", "", ""), migration, h.ConfigMap("it"))
			web := e.Declare("web", "")
			message := web.AwaitStalled("ObjectRejected")
			e.WantText(message, "cannot run as root")
			h.Want(e, "it advises to grant rights", strings.Contains(message, "grant"), false)
			web.WantHistory("")
		})
	}
}

// denyServices has a webhook deny the namespace's new Services while there is no ConfigMap "licence".
func denyServices(e *h.Env, code int32) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		_ = json.NewDecoder(r.Body).Decode(&review) // The API server sent it.
		review.Response = &admissionv1.AdmissionResponse{
			UID:     review.Request.UID,
			Allowed: h.Client.Get(r.Context(), e.Key("licence"), &corev1.ConfigMap{}) == nil,
			Result:  &metav1.Status{Code: code, Message: "there is no licence"},
		}
		_ = json.NewEncoder(w).Encode(review)
	}))
	e.T.Cleanup(server.Close)
	authority, _ := json.Marshal(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	e.Kubectl(fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %s}
webhooks:
  - name: licence.example.com
    sideEffects: None
    admissionReviewVersions: [v1]
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [services]}]
    clientConfig: {url: %q, caBundle: %s}
`, e.Namespace, server.URL, authority), "apply", "--filename=-")
}

func TestAWebhooksDenialStopsARevisionUnlessThatBringsWhatItAsksFor(t *testing.T) {
	t.Parallel()
	for _, code := range []int32{http.StatusForbidden, http.StatusConflict, http.StatusInternalServerError} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			e, _ := start(t)
			service := plain("v1", "Service", "spec: {ports: [{port: 80}]}")
			denyServices(e, code)
			awaitAdmission(e, service)
			publish(e, "1.0.0", service, migration, h.ConfigMap("settings"))
			publish(e, "2.0.0", service, migration, h.ConfigMap("licence"))
			web := e.Declare("web", "")
			e.WantText(web.AwaitStalled("ObjectRejected"), "there is no licence")
			web.WantHistory("").Edit("chart: {version: 2.0.0}").AwaitReady().WantHistory("1 deployed")
		})
	}
}

func TestOneUpgradeRaisesALimitAndUsesIt(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Files{
		"values.yaml": "{limit: 1Gi, size: 1Gi}",
		"limits.yaml": plain("v1", "LimitRange",
			"spec: {limits: [{type: PersistentVolumeClaim, max: {storage: {{ .Values.limit }}}}]}"),
		"claim.yaml": plain("v1", "PersistentVolumeClaim",
			"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: {{ .Values.size }}}}}"),
	})
	web := e.Declare("web", "").AwaitReady()
	awaitAdmission(e, "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: probe}, "+
		"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}}")
	e.WantText(web.Edit("values: {size: 2Gi}").AwaitStalled("ObjectRejected"), "maximum storage usage")
	web.Edit("values: {limit: 2Gi}").AwaitReady().WantHistory("1 superseded, 2 deployed")
	h.Want(e, "the size", e.Kubectl("", "get", "pvc/it", "-o=jsonpath={.spec.resources.requests.storage}"), "2Gi")
}

func TestANodePortMovesBetweenTheReleasesServices(t *testing.T) {
	t.Parallel()
	// Each gives the ports of a second version by their numbers, where the first has a on 0 and b on 1.
	for name, after := range map[string]map[string]int{
		"to a later one": {"a": 2, "b": 0}, "to an earlier one": {"a": 1, "b": 2},
		"in a swap": {"a": 1, "b": 0}, "in a rename": {"c": 0, "b": 1},
	} {
		t.Run(name, func(t *testing.T) {
			e, _ := start(t)
			ports := []int32{freeNodePort(), freeNodePort(), freeNodePort()}
			e.Publish("1.0.0", nodePortService("a", ports[0]), nodePortService("b", ports[1]))
			var services []h.Files
			for service, port := range after {
				services = append(services, nodePortService(service, ports[port]))
			}
			e.Publish("2.0.0", services...)
			web := e.Declare("web", "").AwaitReady()
			uid := h.Read[corev1.Service](e, "b").UID
			web.Edit("chart: {version: 2.0.0}").AwaitReady().WantHistory("1 superseded, 2 deployed")
			for service, port := range after {
				got := e.Kubectl("", "get", "service", service, "-o=jsonpath={.spec.ports[*].name} {..nodePort}")
				h.Want(e, "the ports of "+service, got, fmt.Sprint("web ", ports[port]))
			}
			h.Want(e, "the UID of the one that stays", h.Read[corev1.Service](e, "b").UID, uid)
		})
	}
}

func TestANodePortIsTakenFromAServiceThatNoLongerAsksForIt(t *testing.T) {
	e, _ := start(t)
	port := freeNodePort()
	e.Publish("1.0.0", nodePortService("b", port))
	e.Publish("2.0.0", nodePortService("a", port),
		h.Files{"b.yaml": strings.Replace(nodePortService("b", 0)["b.yaml"], ", nodePort: 0", "", 1)})
	e.Declare("web", "").AwaitReady().Edit("chart: {version: 2.0.0}").AwaitReady().WantHistory("1 superseded, 2 deployed")
	h.Want(e, "the node port", h.Read[corev1.Service](e, "a").Spec.Ports[0].NodePort, port)
	h.Want(e, "the other's name for its port", h.Read[corev1.Service](e, "b").Spec.Ports[0].Name, "web")
}

func TestAClusterIPMovesInARenameAndAnothersIsRefused(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Files{"service.yaml": `apiVersion: v1
kind: Service
metadata: {name: {{ .Values.name }} }
spec: {clusterIP: "{{ .Values.address }}", ports: [{port: 80}]}`})
	e.Kubectl("", "create", "service", "clusterip", "theirs", "--tcp=80")
	web := e.Declare("web", "{onImmutable: Recreate, values: {name: old}}").AwaitReady()
	ours, theirs := h.Read[corev1.Service](e, "old").Spec.ClusterIP, h.Read[corev1.Service](e, "theirs").Spec.ClusterIP
	e.WantText(web.Edit("values: {address: "+theirs+"}").AwaitStalled("ObjectRejected"), theirs, "already allocated")
	web.Edit("values: {name: new, address: " + ours + "}").AwaitReady().WantHistory("1 superseded, 2 deployed")
	h.Want(e, "the address", h.Read[corev1.Service](e, "new").Spec.ClusterIP, ours)
}

func TestASkippedHookIsNotTried(t *testing.T) {
	e, _ := start(t)
	publish(e, "1.0.0", withHook(invalidService, "pre-install"))
	web := e.Declare("web", "")
	web.AwaitStalled("ObjectRejected")
	e.Pawl("retry", "web", "--skip-hook=it")
	web.AwaitReady().WantHistory("1 deployed")
}

func TestAnothersNodePortIsRefusedBeforeAnyRevision(t *testing.T) {
	e, _ := start(t)
	port := freeNodePort()
	e.Kubectl(nodePortService("theirs", port)["theirs.yaml"], "create", "--filename=-")
	e.Publish("1.0.0", nodePortService("ours", port), migration)
	web := e.Declare("web", "")
	e.WantText(web.AwaitStalled("ObjectRejected"), "already allocated")
	web.WantHistory("")
}

func TestAHookThatMayDeleteAnObjectClearsTheWayForItsImmutableChange(t *testing.T) {
	e, _ := start(t)
	const hook = `metadata: {name: clear, annotations: {helm.sh/hook: pre-upgrade, helm.sh/hook-weight: "-1"}}`
	publish(e, "1.0.0", workload("", "", ""))
	publish(e, "2.0.0", strings.ReplaceAll(workload("", "", ""), "app: it", "app: other"), migration, h.Files{"rights.yaml": `
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
` + hook + `
rules: [{apiGroups: [apps], resources: [deployments], verbs: [delete]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
` + hook + `
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: clear}
subjects: [{kind: ServiceAccount, name: default}]
`})
	web := e.Declare("web", "")
	finish := hold(e, "migrate")
	web.AwaitReady().Edit("chart: {version: 2.0.0}")
	e.AwaitStart("migrate", 1)
	e.Kubectl("", "delete", "deployment/it")
	finish()
	web.AwaitReady().WantHistory("1 superseded, 2 deployed")
}
