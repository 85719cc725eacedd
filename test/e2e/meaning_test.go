package e2e

import (
	"fmt"
	"strings"
	"testing"

	"pawl.dev/pawl/api/v1alpha1"
	h "pawl.dev/pawl/test/internal/harness"
)

// workload is a Deployment. Its parts are more fields of the spec, the pod and the container, each in flow style with a comma first.
func workload(spec, pod, container string) string {
	return plain("apps/v1", "Deployment", fmt.Sprintf(`spec: {selector: {matchLabels: {app: it}} %s,
  template: {metadata: {labels: {app: it}}, spec: {containers: [{name: main, image: server %s}] %s}}}`, spec, container, pod))
}

// plain is an object named "it" with more fields.
func plain(apiVersion, kind, fields string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: it}\n%s\n", apiVersion, kind, fields)
}

func gadget(version, spec string) string { return plain("GROUP/"+version, "Gadget", "spec: "+spec) }

// gadgets is a CRD whose later version has a field with a default.
const gadgets = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.GROUP}
spec:
  group: GROUP
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  versions:
    - name: v1beta1
      served: true
      storage: false
      schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer}}}}}}
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-validations: [{rule: "!(has(self.disk) && has(self.bucket))", message: one store is enough}]
              properties:
                size: {type: integer}
                mode: {type: string, default: fast}
                token: {type: string}
                disk: {type: object, properties: {path: {type: string}}}
                bucket: {type: object, properties: {name: {type: string}}}
                tags: {type: array, items: {type: string}}
                free: {type: object, x-kubernetes-preserve-unknown-fields: true}
`

// A change takes one object through an install, perhaps someone's patch, and an upgrade.
type change struct {
	before, patch, after string
	// object is its kind for kubectl. path is a JSONPath, and want what that gives in the end.
	object, path, want string
}

const containerPatch = `{"spec":{"template":{"spec":{"containers":[{"name":"main",%s}]}}}}`

var changes = map[string]change{
	"the default strategy gives way to Recreate": {
		before: workload("", "", ""), after: workload(", strategy: {type: Recreate}", "", ""),
		object: "deployment", path: "{.spec.strategy}", want: `{"type":"Recreate"}`,
	},
	"a default partition gives way to OnDelete": {
		before: strings.Replace(workload("", "", ""), "Deployment", "StatefulSet", 1),
		after:  strings.Replace(workload(", updateStrategy: {type: OnDelete}", "", ""), "Deployment", "StatefulSet", 1),
		object: "statefulset", path: "{.spec.updateStrategy}", want: `{"type":"OnDelete"}`,
	},
	"someone's value gives way to valueFrom, and their other variable stays": {
		before: workload("", "", ""), patch: fmt.Sprintf(containerPatch, `"env":[{"name":"A","value":"1"},{"name":"B","value":"2"}]`),
		after:  workload("", "", ", env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]"),
		object: "deployment", path: "{..env[*].name} {..env[*].value} {..fieldPath}", want: "A B 2 metadata.name",
	},
	"someone's probe gives way to another kind of probe": {
		before: workload("", "", ""),
		patch:  fmt.Sprintf(containerPatch, `"livenessProbe":{"tcpSocket":{"port":80},"periodSeconds":7}`),
		after:  workload("", "", ", livenessProbe: {httpGet: {port: 80}}"),
		object: "deployment", path: "{..tcpSocket.port}/{..httpGet.port}/{..periodSeconds}", want: "/80/7",
	},
	"someone's port gives way to one of its name": {
		before: plain("v1", "Service", "spec: {ports: [{name: web, port: 80}]}"),
		patch:  `{"spec":{"ports":[{"name":"admin","port":81},{"name":"debug","port":82}]}}`,
		after:  plain("v1", "Service", "spec: {ports: [{name: web, port: 80}, {name: admin, port: 9000}]}"),
		object: "service", path: `{.spec.ports[?(@.name=="admin")].port} {.spec.ports[?(@.name=="debug")].port}`, want: "9000 82",
	},
	"someone's member of a custom union gives way": {
		before: gadget("v1", "{size: 1}"), patch: `{"spec":{"disk":{"path":"/"},"token":"theirs"}}`,
		after:  gadget("v1", "{size: 1, bucket: {name: b}}"),
		object: "gadgets.GROUP", path: "{.spec}", want: `{"bucket":{"name":"b"},"mode":"fast","size":1,"token":"theirs"}`,
	},
	"a blank key of a custom resource is absent, unless null is a value there": {
		before: gadget("v1", "{size: 1, disk: null, tags: [a]}"),
		after:  gadget("v1", "{size: 2, disk: null, tags: null, token: null, free: {kept: null}}"),
		object: "gadgets.GROUP", path: "{.spec}", want: `{"free":{"kept":null},"mode":"fast","size":2}`,
	},
	"someone's field goes with the map that the chart drops, if it cannot stand alone": {
		before: workload("", "", ", livenessProbe: {httpGet: {port: 80}}"),
		patch:  fmt.Sprintf(containerPatch, `"livenessProbe":{"periodSeconds":7}`), after: workload("", "", ""),
		object: "deployment", path: "<{..livenessProbe}>", want: "<>",
	},
	"a map that is emptied stays a map": {
		before: gadget("v1", "{disk: {path: /}}"), after: gadget("v1", "{disk: {}}"),
		object: "gadgets.GROUP", path: "{.spec}", want: `{"disk":{},"mode":"fast"}`,
	},
	"an object moves to a version with a new default": {
		before: gadget("v1beta1", "{size: 1}"), after: gadget("v1", "{size: 2, token: new}"),
		object: "gadgets.GROUP", path: "{.spec}", want: `{"mode":"fast","size":2,"token":"new"}`,
	},
	"an object moves back to an earlier version": {
		before: gadget("v1", "{size: 1, token: old}"), after: gadget("v1beta1", "{size: 2}"),
		object: "gadgets.GROUP", path: "{.spec}", want: `{"mode":"fast","size":2}`,
	},
	"an empty key of a Secret is left to whoever fills it": {
		before: plain("v1", "Secret", `stringData: {cert: "", other: a}`), patch: `{"data":{"cert":"ZmlsbGVk"}}`,
		after:  plain("v1", "Secret", `stringData: {cert: "", other: b}`),
		object: "secret", path: "{.data}", want: `{"cert":"ZmlsbGVk","other":"Yg=="}`,
	},
	"an empty list is left to whoever fills it": {
		before: plain("v1", "ServiceAccount", "imagePullSecrets: []"), patch: `{"imagePullSecrets":[{"name":"theirs"}]}`,
		after:  plain("v1", "ServiceAccount", "imagePullSecrets: []\nautomountServiceAccountToken: false"),
		object: "serviceaccount", path: "{.imagePullSecrets[*].name}", want: "theirs",
	},
	"an empty node selector is left to whoever fills it": {
		before: workload("", ", nodeSelector: {}", ""),
		patch:  `{"spec":{"template":{"spec":{"nodeSelector":{"kubernetes.io/os":"linux"}}}}}`,
		after:  workload("", ", nodeSelector: {}", ", args: [new]"),
		object: "deployment", path: "{..nodeSelector.*} {..args[0]}", want: "linux new",
	},
	"a value that the chart empties is emptied": {
		before: plain("v1", "ConfigMap", "data: {a: full, b: full}"), after: plain("v1", "ConfigMap", `data: {a: "", b: null}`),
		object: "configmap", path: "{.data}", want: `{"a":"","b":""}`,
	},
	"a blank storage class is left to admission": {
		before: plain("v1", "PersistentVolumeClaim",
			`spec: {storageClassName: null, volumeName: "", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`),
		after: strings.Replace(plain("v1", "PersistentVolumeClaim",
			`spec: {storageClassName: null, volumeName: "", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`),
			"{name: it}", "{name: it, labels: {new: label}}", 1),
		object: "pvc", path: "{.metadata.labels.new} {.status.phase}", want: "label Bound",
	},
	"misplaced fields are left out": {
		before: workload("", "", ", securityContext: {fsGroup: 1, runAsUser: 1}"),
		after:  workload(", example.com/misplaced: {a: b}", "", ", securityContext: {fsGroup: 1, runAsUser: 2}"),
		object: "deployment", path: "{..containers[0].securityContext}", want: `{"runAsUser":2}`,
	},
	"a port keeps both of its names": {
		before: workload("", "", ", ports: [{name: web, containerPort: 80}, {name: metrics, containerPort: 80}], args: [old]"),
		after:  workload("", "", ", ports: [{name: web, containerPort: 80}, {name: probe, containerPort: 80}]"),
		object: "deployment", path: "{..ports[*].name}{..args}", want: "web probe",
	},
	"a port loses its second name": {
		before: workload("", "", ", ports: [{name: web, containerPort: 80}, {name: metrics, containerPort: 80}], args: [old]"),
		after:  workload("", "", ", ports: [{name: web, containerPort: 80}]"),
		object: "deployment", path: "{..ports[*].name}{..args}", want: "web",
	},
	"blank and repeated pull secrets count once": {
		before: workload("", ", imagePullSecrets: [{name: null}]", ""),
		after:  workload("", ", imagePullSecrets: [{name: a}, null, {name: a}]", ""),
		object: "deployment", path: "{..imagePullSecrets}", want: `[{"name":"a"}]`,
	},
	"a dropped service account is gone": {
		before: workload("", ", serviceAccountName: default", ""), after: workload("", "", ""),
		object: "deployment", path: "<{..serviceAccountName}{..serviceAccount}>", want: "<>",
	},
}

// publish makes a chart version of one document, with a CRD of the test's own if it needs one.
func publish(e *h.Env, version, document string, more ...h.Files) string {
	files := h.Files{"it.yaml": ownGroup(e, document)}
	if strings.Contains(document, "GROUP") {
		files["crds/gadgets.yaml"] = ownGroup(e, gadgets)
	}
	return e.Publish(version, append(more, files)...)
}

func ownGroup(e *h.Env, text string) string {
	return strings.ReplaceAll(text, "GROUP", e.Namespace+".example.com")
}

func (c change) check(e *h.Env, web *h.Release) {
	object := ownGroup(e, c.object) + "/it"
	if c.patch != "" {
		how := "strategic"
		if strings.Contains(c.object, "GROUP") {
			how = "merge"
		}
		e.Kubectl("", "patch", object, "--type", how, "--patch", c.patch)
	}
	web.Edit("chart: {version: 2.0.0}").AwaitReady().WantHistory("1 superseded, 2 deployed")
	h.Want(e, c.path, e.Kubectl("", "get", object, "-o=jsonpath="+c.path), c.want)
	writers := e.Kubectl("", "get", object, "--show-managed-fields", `-o=jsonpath={..managedFields[?(@.manager=="helm")].operation}`)
	h.Want(e, "how Helm has written", writers, "Apply")
	web.Await("no drift", func(release *v1alpha1.Release) bool {
		drifted := h.Current(release, v1alpha1.ConditionDrifted)
		return drifted != nil && drifted.Status == "False"
	})
}

func TestAnUpgradeDoesWhatTheChartsAuthorMeant(t *testing.T) {
	t.Parallel()
	for name, c := range changes {
		t.Run(name, func(t *testing.T) {
			e, _ := start(t)
			publish(e, "1.0.0", c.before)
			publish(e, "2.0.0", c.after)
			c.check(e, e.Declare("web", "").AwaitReady())
		})
	}
}

func TestWhatHelm3InstalledIsUpgradedAsItsAuthorMeant(t *testing.T) {
	t.Parallel()
	for _, name := range []string{
		"misplaced fields are left out", "the default strategy gives way to Recreate", "a port keeps both of its names",
		"an object moves to a version with a new default", "an empty key of a Secret is left to whoever fills it",
	} {
		t.Run(name, func(t *testing.T) {
			e, _ := start(t)
			c := changes[name]
			e.Helm3("install", "web", publish(e, "1.0.0", c.before))
			publish(e, "2.0.0", c.after)
			c.check(e, e.Declare("web", "").AwaitReady().WantHistory("1 deployed"))
		})
	}
}

func TestAFieldThatIsLeftOutIsToldOf(t *testing.T) {
	e, _ := start(t)
	publish(e, "1.0.0", changes["misplaced fields are left out"].before)
	e.WantText(e.Declare("web", "").AwaitReady().AwaitEvent("InputWarning"),
		"Deployment", "spec.template.spec.containers[0].securityContext.fsGroup", "does not know")
}

func TestSomeonesFieldGivesWayOnlyWithForceConflicts(t *testing.T) {
	e, _ := start(t)
	c := changes["someone's probe gives way to another kind of probe"]
	publish(e, "1.0.0", c.before)
	publish(e, "2.0.0", c.after)
	web := e.Declare("web", "{forceConflicts: false}").AwaitReady()
	e.Kubectl("", "patch", "deployment/it", "--patch", c.patch)
	e.WantText(web.Edit("chart: {version: 2.0.0}").AwaitStalled("FieldConflict"), "kubectl-patch", "tcpSocket")
	web.WantHistory("1 deployed")
}

func TestSomeonesFieldThatIsNoAlternativeStaysAndTheChartIsRefused(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]change{
		"a limit": {
			before: workload("", "", ""), patch: fmt.Sprintf(containerPatch, `"resources":{"limits":{"memory":"1Gi"}}`),
			after: workload("", "", ", resources: {requests: {memory: 2Gi}}"), want: "memory limit",
		},
		"a container that needs a dropped volume": {
			before: workload("", ", volumes: [{name: old, emptyDir: {}}]", ""), after: workload("", "", ""), want: `Not found: "old"`,
			patch: `{"spec":{"template":{"spec":{"initContainers":[` +
				`{"name":"theirs","image":"job","volumeMounts":[{"name":"old","mountPath":"/old"}]}]}}}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			e, _ := start(t)
			publish(e, "1.0.0", c.before)
			publish(e, "2.0.0", c.after)
			web := e.Declare("web", "").AwaitReady()
			e.Kubectl("", "patch", "deployment/it", "--patch", c.patch)
			e.WantText(web.Edit("chart: {version: 2.0.0}").AwaitStalled("ObjectRejected"), c.want)
			web.WantHistory("1 deployed")
		})
	}
}

func TestAPodThatHelm3GaveARepeatedVariableOutlivesAnUpgrade(t *testing.T) {
	e, _ := start(t)
	pod := plain("v1", "Pod", "spec: {containers: [{name: main, image: server, env: [{name: A, value: a}, {name: A, value: b}]}]}")
	e.Helm3("install", "web", publish(e, "1.0.0", pod, h.ConfigMap("settings")))
	e.Declare("web", "").AwaitReady().Edit("values: {value: changed}").AwaitReady().WantHistory("1 superseded, 2 deployed")
	h.Want(e, "the values", e.Kubectl("", "get", "pod/it", "-o=jsonpath={..env[*].value}"), "a b")
}

func TestAnInjectedAuthorityOutlivesAnUpgrade(t *testing.T) {
	t.Parallel()
	for name, blank := range map[string]string{"empty": `""`, "null": "null", "a newline": "Cg=="} {
		t.Run(name, func(t *testing.T) {
			e, _ := start(t)
			e.Publish("1.0.0", h.Files{"webhook.yaml": `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: {{ .Release.Namespace }}}
webhooks:
  - name: unused.example.com
    timeoutSeconds: {{ .Values.timeout | default 1 }}
    sideEffects: None
    admissionReviewVersions: [v1]
    clientConfig: {caBundle: ` + blank + `, service: {namespace: {{ .Release.Namespace }}, name: unused}}
`})
			web, object := e.Declare("web", "").AwaitReady(), "validatingwebhookconfiguration/"+e.Namespace
			e.Kubectl("", "patch", object, "--field-manager=injector",
				"--patch", `{"webhooks":[{"name":"unused.example.com","clientConfig":{"caBundle":"aW5qZWN0ZWQ="}}]}`)
			web.Edit("values: {timeout: 2}").AwaitReady()
			h.Want(e, "the webhook", e.Kubectl("", "get", object, "-o=jsonpath={..timeoutSeconds} {..caBundle}"), "2 aW5qZWN0ZWQ=")
		})
	}
}

func TestAServiceThatStopsBeingHeadlessIsAnImmutableChange(t *testing.T) {
	t.Parallel()
	for name, byHelm3 := range map[string]bool{"installed by Pawl": false, "installed by Helm 3": true} {
		t.Run(name, func(t *testing.T) {
			e, _ := start(t)
			if chart := publish(e, "1.0.0", plain("v1", "Service", "spec: {clusterIP: None, ports: [{port: 80}]}")); byHelm3 {
				e.Helm3("install", "web", chart)
			}
			publish(e, "2.0.0", plain("v1", "Service", "spec: {ports: [{port: 80}]}"))
			web := e.Declare("web", "").AwaitReady()
			e.WantText(web.Edit("chart: {version: 2.0.0}").AwaitStalled("ImmutableField"), "spec.clusterIP", "onImmutable")
			web.WantHistory("1 deployed").Edit("onImmutable: Recreate").AwaitReady()
			h.Want(e, "it is headless", e.Kubectl("", "get", "service/it", "-o=jsonpath={.spec.clusterIP}") == "None", false)
		})
	}
}
