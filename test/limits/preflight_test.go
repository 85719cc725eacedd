package limits

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	h "pawl.dev/pawl/test/internal/harness"
)

// Each of these has an immutable field that follows .Values.step.
const (
	statefulSet = `apiVersion: apps/v1
kind: StatefulSet
metadata: {name: work}
spec:
  selector: {matchLabels: {app: work}}
  template:
    metadata: {labels: {app: work}}
    spec: {containers: [{name: main, image: server}]}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: {{ .Values.step }}Gi}}}
`
	job = `apiVersion: batch/v1
kind: Job
metadata: {name: work}
spec:
  template:
    spec: {restartPolicy: Never, containers: [{name: main, image: "job:{{ .Values.step }}"}]}
`
	deployment = `apiVersion: apps/v1
kind: Deployment
metadata: {name: work}
spec:
  selector: {matchLabels: {step: "{{ .Values.step }}"}}
  template:
    metadata: {labels: {step: "{{ .Values.step }}"}}
    spec: {containers: [{name: main, image: server}]}
`
)

func TestImmutableChangeStallsBeforeAnyHookUnlessRecreated(t *testing.T) {
	t.Parallel()
	for kind, c := range map[string]struct {
		template, field, path, want string
		survivors                   []string
		starts                      string
	}{
		"StatefulSet": {
			statefulSet, "volumeClaimTemplates", ".spec.volumeClaimTemplates[0].spec.resources.requests.storage", "2Gi",
			[]string{"pod/work-0", "pvc/data-work-0"}, "migrate",
		},
		"Job":        {job, "spec.template", ".spec.template.spec.containers[0].image", "job:2", nil, "work migrate work"},
		"Deployment": {deployment, "spec.selector", ".spec.selector.matchLabels.step", "2", nil, "migrate"},
	} {
		t.Run(kind, func(t *testing.T) {
			e, _ := start(t)
			e.Publish("1.0.0", h.Files{"work.yaml": c.template}, h.ConfigMap("settings"), h.Job("migrate", h.Hook("pre-upgrade")))
			web := e.Declare("web", "{values: {step: 1}, waitForJobs: true}").AwaitReady()
			object, survivors := kind+"/work", append(c.survivors, "configmap/settings")
			old, kept, started := uids(e, object), uids(e, survivors...), strings.Join(e.Started(), " ")

			refusal := web.Edit("values: {step: 2, value: changed}").AwaitStalled("ImmutableField")
			web.WantHistory("1 deployed")
			e.WantStarted(started)
			h.Want(e, "value", e.Value("settings"), "none")
			h.Want(e, "UID", uids(e, object), old)

			web.Edit("onImmutable: Recreate").AwaitReady().WantHistory("1 superseded, 2 deployed")
			h.Want(e, "the object is new", uids(e, object) != old, true)
			h.Want(e, c.field, e.Kubectl("", "get", object, "-o=jsonpath={"+c.path+"}"), c.want)
			h.Want(e, "UIDs of what must survive", uids(e, survivors...), kept)
			e.WantStarted(c.starts)
			e.WantText(refusal, kind, c.field, "set onImmutable to Recreate")
		})
	}
}

func TestOversizedRecordIsRefusedBeforeAnyChange(t *testing.T) {
	t.Parallel()
	const textBytes = 400_000
	noise := rand.NewChaCha8([32]byte{})
	stored, generated := h.Files{}, h.Files{}
	names := []string{"first", "second", "third"}
	for _, name := range names {
		random := make([]byte, base64.StdEncoding.DecodedLen(textBytes))
		_, _ = noise.Read(random) // It never fails.
		const template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\ndata:\n  value: \"%s\"\n"
		stored[name+".yaml"] = fmt.Sprintf(template, name, base64.StdEncoding.EncodeToString(random))
		generated[name+".yaml"] = fmt.Sprintf(template, name, fmt.Sprintf("{{ randBytes %d }}", len(random)))
	}
	for name, large := range map[string]h.Files{"text in the chart": stored, "text that templates make": generated} {
		t.Run(name, func(t *testing.T) {
			e, _ := start(t)
			w := newWidgets(e)
			e.Publish("1.0.0", h.ConfigMap("settings"))
			e.Publish("2.0.0", large, h.ConfigMap("settings"), h.Job("setup", h.Hook("pre-install,pre-upgrade")),
				h.Files{"crds/widget.yaml": h.CRD(w.group, "v1")})
			web := e.Declare("web", "{chart: {version: 2.0.0}}")
			wantRefusal := func(history, value string) {
				t.Helper()
				e.WantText(web.AwaitStalled("RecordTooLarge"),
					"1 MiB", "first.yaml", "second.yaml", "third.yaml", "split the chart")
				web.WantHistory(history)
				e.WantStarted("")
				h.Want(e, "value", e.Value("settings"), value)
				h.Want(e, "something was written",
					exists(e, w.crd(), "configmap/first", "configmap/second", "configmap/third"), false)
			}
			wantRefusal("", "absent")

			web.Edit("chart: {version: 1.0.0}").AwaitReady()
			web.Edit("{chart: {version: 2.0.0}, values: {value: changed}}")
			wantRefusal("1 deployed", "none")
		})
	}
}

// withEnvironment lists MODE once for each of .Values.modes.
var withEnvironment = h.Files{"values.yaml": "modes: [old, new]", "web.yaml": `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: main
          image: server
          env:
            - {name: OTHER, value: same}
            {{- range .Values.modes }}
            - {name: MODE, value: {{ . }}}
            {{- end }}
`}

func wantEnvironment(e *h.Env, want string) {
	e.T.Helper()
	var live []string
	for _, variable := range h.Read[appsv1.Deployment](e, "web").Spec.Template.Spec.Containers[0].Env {
		live = append(live, variable.Name+"="+variable.Value)
	}
	h.Want(e, "the live environment", strings.Join(live, " "), want)
}

func TestTheLastOfARepeatedVariableCounts(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", withEnvironment)
	web := e.Declare("web", "").AwaitReady()
	wantEnvironment(e, "OTHER=same MODE=new")

	web.Edit("values: {modes: [new, newer]}").AwaitReady().WantHistory("1 superseded, 2 deployed")
	wantEnvironment(e, "OTHER=same MODE=newer")
}

// Only a client-side install can put a duplicate into the cluster.
func TestDuplicateVariableThatHelmInstalledBecomesOne(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		install func(e *h.Env, chart string)
		keep    string
	}{
		"Helm 3, keeping the first": {func(e *h.Env, chart string) { e.Helm3("install", "web", chart) }, "old"},
		"Helm 4, keeping the last": {func(e *h.Env, chart string) {
			e.Helm("install", "web", chart, "--server-side=false")
		}, "new"},
	} {
		t.Run(name, func(t *testing.T) {
			e, _ := start(t)
			c.install(e, e.Publish("1.0.0", withEnvironment))
			wantEnvironment(e, "OTHER=same MODE=old MODE=new")
			web := e.Declare("web", "").AwaitReady().WantHistory("1 deployed")

			web.Edit("values: {modes: [" + c.keep + "]}").AwaitReady().WantHistory("1 superseded, 2 deployed")
			wantEnvironment(e, "OTHER=same MODE="+c.keep)
		})
	}
}
