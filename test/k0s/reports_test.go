package k0s

import (
	"fmt"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	h "pawl.dev/pawl/test/internal/harness"
)

func TestEditsDuringTheFirstInstallEndAtTheLastValues(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Deployment("web"), h.Job("setup", h.Hook("pre-install")))
	release := hold(e, "setup")
	web := declare(e, "web", "values: 'value: v0'")
	e.AwaitStart("setup", 1)
	for i := 1; i <= 5; i++ {
		web.edit(fmt.Sprintf("values: 'value: v%d'", i))
	}
	h.Want(e, "the release name before success", web.awaitReport("waiting for pre-install hook").ReleaseName, "")
	release()
	web.ready().wantHistory("1 failed, 2 deployed")
	h.Want(e, "value", e.Value("settings"), "v5")
	e.WantStarted("setup")
}

func TestOneChangeGivesOneRevisionAndOneJobDespiteAKill(t *testing.T) {
	e, controller := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Job("job-{{ .Release.Revision }}", nil))
	web := declare(e, "web", "").ready()
	release := hold(e, "job-2")
	web.edit("values: 'value: changed'")
	e.AwaitStart("job-2", 1)
	controller.Kill()
	web.patchStatus("null")
	e.StartController(compat)
	web.awaitReport("job-2")
	release()
	web.ready().wantHistory("1 superseded, 2 deployed")
	e.WantStarted("job-1 job-2")
	h.Want(e, "the first Job is pruned", h.Read[batchv1.Job](e, "job-1") == nil, true)
}

func TestEachDeletionOfANameUninstalls(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"), h.Job("backup", h.Hook("pre-delete")))
	for cycle := 1; cycle <= 3; cycle++ {
		web := create(e, withFinalizer(draft(e, "web", ""))).ready().wantHistory("1 deployed")
		web.remove()
		web.wantHistory("")
		h.Want(e, "runs of the hook", len(e.Started()), cycle)
		h.Want(e, "value", e.Value("settings"), "absent")
	}
}

var service = h.Files{"service.yaml": `apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  type: NodePort
  selector: {app: web}
  ports: [{name: http, port: 80}]
`}

func TestUpgradeKeepsWhatTheServerAssigned(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		spec           string
		keepsAdditions bool
	}{
		"unset": {},
		"true":  {spec: "forceUpgrade: true"},
		"false": {spec: "forceUpgrade: false", keepsAdditions: true},
	} {
		t.Run(name, func(t *testing.T) {
			e, _ := start(t)
			e.Publish("1.0.0", h.ConfigMap("settings"), h.Claim("data"), h.Deployment("web"), service)
			web := declare(e, "web", c.spec).ready()
			claim, address := h.Read[corev1.PersistentVolumeClaim](e, "data"), h.Read[corev1.Service](e, "web")
			h.Want(e, "the claim's phase", claim.Status.Phase, corev1.ClaimBound)
			e.Patch(&corev1.ConfigMap{ObjectMeta: e.Meta("settings")},
				`{"metadata":{"labels":{"extra":"yes"}},"data":{"value":"by hand","extra":"yes"}}`)
			e.Patch(address.DeepCopy(), `{"spec":{"selector":{"app":"other"},"publishNotReadyAddresses":true}}`)
			e.Patch(claim.DeepCopy(), `{"metadata":{"annotations":{"extra":"yes"}}}`)
			e.Kubectl("", "set", "env", "deployment/web", "EXTRA=yes")

			web.edit("values: 'value: changed'").ready().wantHistory("1 superseded, 2 deployed")

			settings := h.Read[corev1.ConfigMap](e, "settings")
			claimNow := h.Read[corev1.PersistentVolumeClaim](e, "data")
			addressNow := h.Read[corev1.Service](e, "web")
			h.Want(e, "a field in conflict", settings.Data["value"], "changed")
			h.Want(e, "the selector", addressNow.Spec.Selector["app"], "web")
			for what, kept := range map[string]bool{
				"key": settings.Data["extra"] != "", "label": settings.Labels["extra"] != "",
				"annotation":    claimNow.Annotations["extra"] != "",
				"Service field": addressNow.Spec.PublishNotReadyAddresses,
				"variable":      e.Kubectl("", "get", "deployment/web", "-o=jsonpath={..env}") != "",
			} {
				h.Want(e, "the added "+what+" is kept", kept, c.keepsAdditions)
			}
			h.Want(e, "the claim's UID", claimNow.UID, claim.UID)
			h.Want(e, "the volume", claimNow.Spec.VolumeName, claim.Spec.VolumeName)
			h.Want(e, "the claim's finalizers", fmt.Sprint(claimNow.Finalizers), fmt.Sprint(claim.Finalizers))
			h.Want(e, "the cluster IP", addressNow.Spec.ClusterIP, address.Spec.ClusterIP)
			h.Want(e, "the node port", addressNow.Spec.Ports[0].NodePort, address.Spec.Ports[0].NodePort)
		})
	}
}

func TestWhatClientSideHelmForgivesIsInstalledAndUpgraded(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.Job("setup", h.Hook("pre-install,pre-upgrade"), "misplaced: true"),
		h.Job("seed-{{ .Release.Revision }}", nil, "misplaced: true"), h.Files{"web.yaml": `apiVersion: apps/v1
kind: Deployment
metadata: {name: web, misplaced: true}
spec:
  example.com/misplaced: {a: b}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: main
          image: server
          misplaced: 1
          ports: [{containerPort: 80}, {containerPort: 80, protocol: TCP}, {containerPort: 80, protocol: UDP}]
          env: [{name: MODE, value: first}, {name: MODE, value: {{ .Values.value | default "last" }}}, {name: OTHER, value: kept}]
`})
	variables := func() string { return e.Kubectl("", "get", "deployment/web", "-o=jsonpath={..env[*].value}") }
	web := declare(e, "web", "").ready()
	h.Want(e, "variables", variables(), "last kept")
	web.edit("values: 'value: changed'").ready().wantHistory("1 superseded, 2 deployed")
	h.Want(e, "variables", variables(), "changed kept")
	e.WantStarted("setup seed-1 setup seed-2")
}

func TestRepeatsThatK0sWroteKeepTheirMeaningInAnUpgrade(t *testing.T) {
	e, _ := start(t)
	archive := e.Publish("1.0.0", h.ConfigMap("settings"), h.Files{"web.yaml": `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      hostAliases: [{ip: 127.0.0.2, hostnames: [one]}, {ip: 127.0.0.2, hostnames: [two]}]
      containers:
        - name: main
          image: server
          env: [{name: HOST, value: db}, {name: URL, value: "tcp://$(HOST)"}, {name: HOST, value: db}]
          args: [{{ .Values.value | default "none" }}]
`})
	asK0s(e, "install", "web", archive)
	declare(e, "web", "").ready().wantHistory("1 deployed").
		edit("values: 'value: changed'").ready().wantHistory("1 superseded, 2 deployed")
	h.Want(e, "variables, of which one refers to another",
		e.Kubectl("", "get", "deployment/web", "-o=jsonpath={..env[*].name}"), "HOST URL")
	h.Want(e, "host names", e.Kubectl("", "get", "deployment/web", "-o=jsonpath={..hostnames[*]}"), "one two")
}
