package ui

import (
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	h "pawl.dev/pawl/test/internal/harness"
)

func TestWhatWasMadeFromASecretReachesNoReport(t *testing.T) {
	e := prepare(t)
	controller := e.StartController()
	e.Publish("1.0.0", h.Transforming)
	e.Publish("2.0.0", h.Transforming, h.Job("check-{{ sha1sum .Values.auth.word | trunc 10 }}", h.Hook("pre-upgrade")))
	valuesOf := func(tag string, pin int) map[string]string {
		text, err := json.Marshal(map[string]any{"auth": h.TransformedValues(tag, pin)})
		e.Must(err)
		return map[string]string{"values.yaml": string(text)}
	}
	e.Create(&corev1.Secret{ObjectMeta: e.Meta("old"), StringData: valuesOf("old", 41)})
	e.Create(&corev1.Secret{ObjectMeta: e.Meta("new"), StringData: valuesOf("new", 7)})
	web := e.Declare("web", "{valuesFrom: [{kind: Secret, name: old}], values: {value: first}}").AwaitReady()
	hidden := e.Transformed("old")
	web.Edit("{valuesFrom: [{kind: Secret, name: new}], values: {value: second}}").AwaitRevision(2)
	hidden = append(hidden, e.Transformed("new")...)
	e.Kubectl("", "delete", "secret", "old")

	page, address := serve(e, "-n", e.Namespace), "/api/releases/Release/"+e.Namespace+"/web"
	look := func() string {
		_, detail := page.ask(address, nil)
		_, diff := page.ask(address+"/diff?from=1&to=2", nil)
		status, err := json.Marshal(web.Get().Status)
		e.Must(err)
		return detail + diff + string(status) + strings.Join(web.Events(), "\n") +
			e.Pawl("why", "web") + e.Pawl("why", "web", "-o=json") + e.Pawl("history", "web", "-o=json")
	}
	e.Patch(&corev1.ConfigMap{ObjectMeta: e.Meta("made")}, `{"data": {"key-ZQNEWHUNTER": "edited"}}`)
	drift := web.AwaitEvent("DriftDetected")
	shown := look()
	failure := web.Edit("values: {fail: true}").AwaitStalled("TemplateFailed")
	shown += look()
	defer h.Cluster.Node.Fail(e.Namespace, "check-")()
	web.Edit("{chart: {version: 2.0.0}, values: {fail: null}}").AwaitStalled("HookFailed")
	shown += look()
	controller.Kill()
	restarted := e.StartController()
	web.WipeStatus().AwaitStalled("HookFailed")
	shown += look() + controller.Log() + restarted.Log()

	for _, secret := range hidden {
		if at := strings.Index(shown, secret); at >= 0 {
			t.Errorf("%s shows in: %s", secret, shown[max(0, at-200):at+len(secret)])
		}
	}
	e.WantText(drift, "/data/key-[redacted] was changed")
	e.WantText(failure, "refusing [redacted]")
	e.WantText(shown, "Level second, word [redacted]", "-    level: first", "+    level: second", "check-[redacted]")
}
