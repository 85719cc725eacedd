package drift

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl.dev/pawl/test/internal/faultproxy"
	h "pawl.dev/pawl/test/internal/harness"
)

func TestDriftIsReportedOnceAndSurvivesARestart(t *testing.T) {
	s := start(t)
	s.Publish("1.0.0", h.ConfigMap("settings"), h.Deployment("web"))
	web := s.Declare("web", "values: {value: one}").AwaitReady()
	awaitNoDrift(web)

	s.Kubectl("", "set", "image", "deployment/web", "main=other")
	report := "Deployment " + s.Namespace + "/web: /spec/template/spec/containers/0/image was changed by kubectl-set"
	h.Want(s.Env, "report", awaitChanged(web), report)
	web.AwaitReady().WantHistory("1 deployed")

	mark := s.settle()
	s.restart()
	s.Eventually("a comparison", func() bool {
		return len(s.since(mark, func(r faultproxy.Request) bool { return r.DryRun })) > 0
	})
	s.settle()
	s.wantNone("writes after a restart", s.since(mark, faultproxy.Request.IsWrite))
	h.Want(s.Env, "events", fmt.Sprint(eventsOf(web, "DriftDetected")), "[DriftDetected: "+report+"]")
	h.Want(s.Env, "image", h.Read[appsv1.Deployment](s.Env, "web").Spec.Template.Spec.Containers[0].Image, "other")

	s.Kubectl("", "set", "image", "deployment/web", "main=server")
	awaitNoDrift(web)
	s.controller.Kill()
	s.setValue("settings", "two", "night-shift")
	s.restart()
	awaitChanged(web, "/settings: /data/value was changed by night-shift")

	// The field is no longer Helm's, and is still watched.
	s.setValue("settings", "one", "night-shift")
	awaitNoDrift(web)
	s.setValue("settings", "three", "night-shift")
	awaitChanged(web, "night-shift")
	web.Edit("values: {value: four}").AwaitReady()
	awaitNoDrift(web)
}

func TestObjectsAreSeenWithoutTheirLabels(t *testing.T) {
	s := start(t)
	s.Publish("1.0.0", h.ConfigMap("settings"))
	web := s.Declare("web", "values: {value: one}").AwaitReady()
	s.Kubectl("", "label", "configmap/settings", "app.kubernetes.io/managed-by-")
	awaitChanged(web, "/metadata/labels/app.kubernetes.io~1managed-by was removed")
	s.setValue("settings", "two", "someone")
	awaitChanged(web, "/data/value was changed by someone")
	s.Kubectl("", "delete", "configmap/settings")
	awaitChanged(web, "/settings is missing")
	s.Kubectl("", "create", "configmap", "settings", "--from-literal=value=three")
	awaitChanged(web, "/data/value was changed by kubectl-create")

	web.Edit("drift: {mode: Correct}")
	awaitNoDrift(web)
	h.Want(s.Env, "value", s.Value("settings"), "one")
	s.WantText(s.Kubectl("", "get", "configmap/settings", "--show-labels"), "managed-by=Helm")
}

func TestSubtleEditsAreSeen(t *testing.T) {
	s := start(t)
	s.Publish("1.0.0", h.ConfigMap("settings"), password, h.Files{"policy.yaml": `apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: deny}
spec: {podSelector: {}}
`})
	web := s.Declare("web", "values: {value: one}").AwaitReady()
	// Neither of these moves a field from one manager to another.
	s.Kubectl(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, data: {value: two},
  metadata: {name: settings, labels: {app.kubernetes.io/managed-by: Helm},
    annotations: {meta.helm.sh/release-name: web, meta.helm.sh/release-namespace: %s}}}`, s.Namespace)+"\n",
		"apply", "--server-side", "--field-manager=helm", "-f", "-")
	awaitChanged(web, "/settings: /data/value was changed")
	s.Kubectl("", "patch", "secret/password", "-p", `{"data":{"password":null}}`)
	awaitChanged(web, "/password: /data/password was removed")
	// All that the chart says is still there.
	s.Kubectl("", "patch", "networkpolicy/deny", "-p", `{"spec":{"podSelector":{"matchLabels":{"a":"b"}}}}`)
	awaitChanged(web, "/deny: /spec/podSelector/matchLabels was added by kubectl-patch")
}

// filledByOthers holds objects that are never quite as they were rendered.
var filledByOthers = h.Files{"objects.yaml": `apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, creationTimestamp: null, annotations: {}}
spec:
  replicas: 1
  serviceName: db
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      hostNetwork: false
      volumes: [{name: tmp, emptyDir: {sizeLimit: 1024Mi}}]
      containers:
        - name: main
          image: server
          args: []
          env: [{name: EMPTY, value: ""}]
          ports: [{containerPort: 80}]
          resources: {requests: {cpu: 1000m, memory: 1000M}, limits: {cpu: 2}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}}
status: {replicas: 0}
---
apiVersion: v1
kind: Service
metadata: {name: db}
spec: {type: NodePort, clusterIP: "", ports: [{port: 80}], selector: {app: db}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, minReplicas: 1, maxReplicas: 10}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ .Release.Namespace }}}
aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}}]}
rules: []
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: {{ .Release.Namespace }}}
webhooks:
  {{- range $name, $bundle := dict "empty" "" "placeholder" "Cg==" }}
  - name: {{ $name }}.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {namespace: {{ $.Release.Namespace }}, name: db}, caBundle: {{ quote $bundle }}}
  {{- end }}
`}

func TestWhatOthersAreMeantToFillInIsNoDrift(t *testing.T) {
	s := start(t)
	s.Publish("1.0.0", filledByOthers, password, h.Deployment("web", "replicas: 2"), h.Claim("data"))
	web := s.Declare("web", "{wait: false, drift: {mode: Correct, strict: true}}").AwaitReady()
	mark := s.mark()
	s.Kubectl("", "scale", "deployment/web", "--replicas=3")
	s.Kubectl("", "patch", "validatingwebhookconfiguration", s.Namespace, "--field-manager=injector", "--type=json", "-p",
		`[{"op":"add","path":"/webhooks/0/clientConfig/caBundle","value":"Y2E="},`+
			`{"op":"add","path":"/webhooks/1/clientConfig/caBundle","value":"Y2E="}]`)
	s.Eventually("the control plane's additions", func() bool {
		return strings.Contains(s.Kubectl("", "get", "clusterrole", s.Namespace, "-o=yaml"), "configmaps") &&
			h.Read[appsv1.Deployment](s.Env, "web").Annotations["deployment.kubernetes.io/revision"] != "" &&
			strings.Contains(s.Kubectl("", "get", "pvc/data"), "Bound")
	})
	h.Want(s.Env, "verdict", compareAll(web), "NoDrift")
	s.wantNone("writes", s.since(mark, writesObjects))

	// A repair of something else keeps the bundles.
	s.Kubectl("", "patch", "validatingwebhookconfiguration", s.Namespace,
		"--type=json", "-p", `[{"op":"replace","path":"/webhooks/0/sideEffects","value":"NoneOnDryRun"}]`)
	s.WantText(web.AwaitEvent("DriftCorrected"), "/webhooks/0/sideEffects was changed by kubectl-patch")
	h.Want(s.Env, "webhooks", s.Kubectl("", "get", "validatingwebhookconfiguration", s.Namespace,
		"-o=jsonpath={.webhooks[0].sideEffects} {.webhooks[*].clientConfig.caBundle}"), "None Y2E= Y2E=")
	h.Want(s.Env, "replicas", *h.Read[appsv1.Deployment](s.Env, "web").Spec.Replicas, 3)
}

func TestJobsHooksAndCRDFilesAreLeftAlone(t *testing.T) {
	s := start(t)
	group := s.Namespace + ".example.com"
	s.Publish("1.0.0", h.Job("seed", nil), h.Pod("once", nil), h.ConfigMap("hook", h.Hook("pre-install")...),
		h.Files{"crds/widget.yaml": h.CRD(group, "v1")})
	web := s.Declare("web", "{wait: false, waitForJobs: true, drift: {mode: Correct}}").AwaitReady()
	s.AwaitStart("once", 1)
	mark := s.mark()
	s.Kubectl("", "delete", "job/seed", "pod/once", "configmap/hook", "crd/widgets."+group)
	h.Want(s.Env, "verdict", compareAll(web), "NoDrift")
	s.wantNone("writes", s.since(mark, writesObjects))
	h.Want(s.Env, "starts", len(s.Started()), 2)
}

func TestHelm3sReleaseHasNoDriftAndIsRepaired(t *testing.T) {
	s := start(t)
	s.Helm3("install", "web", s.Publish("1.0.0", h.ConfigMap("settings"), h.Deployment("web"), password), "--set=value=one")
	mark := s.mark()
	web := s.Declare("web", "{values: {value: one}, drift: {mode: Correct, strict: true}}").AwaitReady()
	awaitNoDrift(web)
	s.wantNone("writes", s.since(mark, writesObjects))
	s.setValue("settings", "two", "someone")
	s.awaitValue("settings", "one")
	web.WantHistory("1 deployed")
}

func TestABadRuleStopsRepairsAndSaysWhich(t *testing.T) {
	s := start(t)
	s.Publish("1.0.0", h.ConfigMap("settings"))
	web := s.Declare("web", `drift: {mode: Correct, ignore: [{missing: true}, {target: {name: "set("}}]}`).AwaitReady()
	s.setValue("settings", "two", "someone")
	s.WantText(compareAll(web), "NotCompared: correct spec.drift.ignore[1]", "set(")
	awaitDrift(web, metav1.ConditionUnknown, "NotCompared")
	h.Want(s.Env, "value", s.Value("settings"), "two")

	for rule, want := range map[string]string{`{}`: "set target, paths or missing", `{"paths":["spec.replicas"]}`: "paths[0]"} {
		_, err := h.Run("", h.Cluster.Tools.Kubectl, "patch", "-n", s.Namespace,
			"release/web", "--type=merge", "-p", `{"spec":{"drift":{"ignore":[`+rule+`]}}}`)
		s.WantText(fmt.Sprint(err), want)
	}

	web.Edit(`drift: {mode: "Off"}`).AwaitReady()
	awaitDrift(web, metav1.ConditionUnknown, "NoForeignRevision")
	mark := s.settle()
	s.setValue("settings", "three", "someone")
	s.settle()
	s.wantNone("requests with drift off", s.since(mark, func(r faultproxy.Request) bool { return r.Name == "settings" }))
}
