package e2e

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"pawl.dev/pawl/api/v1alpha1"
	h "pawl.dev/pawl/test/internal/harness"
)

var helms = map[string]func(*h.Env, ...string) string{"Helm 3": (*h.Env).Helm3, "Helm 4": (*h.Env).Helm}

func TestUnchangedHelmReleaseIsAdoptedWithoutARevision(t *testing.T) {
	unstable := h.Files{"unstable.yaml": `apiVersion: v1
kind: ConfigMap
metadata: {name: unstable}
data:
  year: {{ now | date "2006" | quote }}
  second: {{ now | unixEpoch | quote }}
  revision: {{ .Release.Revision | quote }}
  install: {{ .Release.IsInstall | quote }}
`}
	for name, helm := range helms {
		t.Run(name, func(t *testing.T) {
			e, _ := start(t)
			chart := e.Publish("1.0.0", randomSecret, unstable, h.ConfigMap("settings"),
				h.Pod("test-{{ randAlpha 5 | lower }}", h.Hook("test")))
			e.Publish("1.1.0", h.ConfigMap("settings"))
			for _, c := range []struct {
				steps   [][]string
				history string
			}{
				{[][]string{{"install", "web", chart, "--set=value=one"}}, "1 deployed"},
				{[][]string{{"upgrade", "web", chart, "--set=value=one"}}, "1 superseded, 2 deployed"},
				{[][]string{{"rollback", "web", "1"}}, "1 superseded, 2 superseded, 3 deployed"},
			} {
				for _, step := range c.steps {
					helm(e, step...)
				}
				password := h.Read[corev1.Secret](e, "password").ResourceVersion
				web := e.Declare("web", "{chart: {version: 1.x}, values: {value: one}, deletionPolicy: Orphan}").
					AwaitReady().WantHistory(c.history)
				h.Want(e, "the Secret's version", h.Read[corev1.Secret](e, "password").ResourceVersion, password)
				h.Want(e, "chart", web.Get().Status.Chart.Version, "1.0.0")
				web.Delete().AwaitGone()
			}
		})
	}
}

func TestAdoptionWithOtherValuesUpgradesAndTakesOverTheFields(t *testing.T) {
	for name, helm := range helms {
		t.Run(name, func(t *testing.T) {
			e, _ := start(t)
			chart := e.Publish("1.0.0", randomSecret, h.Files{
				"data.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {{ toJson .Values.data }}}",
			})
			helm(e, "install", "web", chart, "--set=data.value=one,data.dropped=x")
			e.Declare("web", "{forceConflicts: false, values: {data: {value: two}}}").
				AwaitReady().WantHistory("1 superseded, 2 deployed")
			h.Want(e, "data", e.Kubectl("", "get", "configmap", "settings", "-o=jsonpath={.data}"), `{"value":"two"}`)
		})
	}
}

func TestLookupPasswordSurvivesAdoptionAndACrash(t *testing.T) {
	e, controller := start(t)
	chart := e.Publish("1.0.0", randomSecret, h.ConfigMap("settings"),
		h.Job("migrate", h.Hook("pre-upgrade")), h.Files{"kept.yaml": `
{{- $old := lookup "v1" "Secret" .Release.Namespace "kept" }}
apiVersion: v1
kind: Secret
metadata: {name: kept}
data: {password: {{ dig "data" "password" (randAlphaNum 24 | b64enc) $old }}}
`})
	e.Helm("install", "web", chart)
	password := func(name string) string { return string(h.Read[corev1.Secret](e, name).Data["password"]) }
	kept := password("kept")
	web := e.Declare("web", "").AwaitReady().WipeStatus().AwaitReady().WantHistory("1 deployed")
	web.AwaitEvent("Adopted")

	release := hold(e, "migrate")
	web.Edit("values: {value: two}")
	e.AwaitStart("migrate", 1)
	controller.Kill()
	stored := e.Helm("get", "manifest", "web", "--revision=2")
	e.Repo.SetDown(true)
	e.StartController()
	release()
	web.AwaitReady().WantHistory("1 superseded, 2 deployed")
	h.Want(e, "the kept password", password("kept"), kept)
	e.WantText(stored, password("password"))
}

func TestHelmCommandsWorkOnPawlsReleases(t *testing.T) {
	for name, helm := range helms {
		t.Run(name, func(t *testing.T) {
			e, controller := start(t)
			chart := e.Publish("1.0.0", h.ConfigMap("settings"), h.Deployment("web"), h.Job("seed", nil),
				h.Job("migrate", h.Hook("pre-install,pre-upgrade")), h.Pod("check", h.Hook("test")),
				h.Files{"NOTES.txt": "Serving {{ .Values.value }}."})
			web := e.Declare("web", "values: {value: one}").AwaitReady()
			web.Edit("values: {value: two, image: next}").AwaitReady()

			e.WantText(helm(e, "list"), "web", "deployed", "app-1.0.0")
			e.WantText(helm(e, "history", "web"), "Install complete", "Upgrade complete")
			e.WantText(helm(e, "get", "all", "web"), "value: two", "kind: Deployment", "name: migrate", "Serving two.")
			helm(e, "test", "web")
			web.WipeStatus().AwaitReady().WantHistory("1 superseded, 2 deployed")

			helm(e, "upgrade", "web", chart, "--set=value=manual,image=manual")
			e.WantText(web.AwaitCondition(v1alpha1.ConditionDrifted, "ForeignRevision"), "revision 3")
			h.Want(e, "value", e.Value("settings"), "manual")
			helm(e, "rollback", "web", "1")
			web.AwaitRevision(4)
			h.Want(e, "value", e.Value("settings"), "one")

			web.Edit("{values: {value: three}, forceConflicts: false}").AwaitRevision(5)
			h.Want(e, "Drifted", string(h.Current(web.Get(), v1alpha1.ConditionDrifted).Status), "False")
			h.Want(e, "value", e.Value("settings"), "three")

			controller.Kill()
			helm(e, "uninstall", "web")
			web.WantHistory("")
			h.Want(e, "the Deployment is gone", h.Read[appsv1.Deployment](e, "web") == nil, true)
			e.StartController()
			web.AwaitRevision(1)
			h.Want(e, "value", e.Value("settings"), "three")
		})
	}
}

func TestHistoryIsPruned(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", h.ConfigMap("settings"))
	web := e.Declare("web", "maxHistory: 2").AwaitReady()
	for _, value := range strings.Fields("a b c") {
		web.Edit("values: {value: " + value + "}").AwaitReady()
	}
	web.WantHistory("3 superseded, 4 deployed")
}
