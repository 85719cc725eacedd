package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"pawl.dev/pawl/internal/chart/source/sourcetest"
	h "pawl.dev/pawl/test/internal/harness"
)

// versioned shows the chart's version as a value, and as a label in the way that most charts do.
var versioned = h.Files{"version.yaml": `apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  labels: {version: {{ .Chart.Version | replace "+" "_" | quote }}}
data: {value: {{ .Chart.Version | quote }}}
`}

func digestOf(archive []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(archive)) }

func TestBuildMetadataIsFoundInARegistry(t *testing.T) {
	e, _ := start(t)
	registry := sourcetest.NewRegistry(t)
	registry.Push("app", "1.0.0+b1", e.Archive("1.0.0+b1", versioned))
	for name, version := range map[string]string{"exact": "1.0.0+b1", "tag": "1.0.0_b1", "range": "1.x"} {
		release := e.Declare(name, fmt.Sprintf("chart: {repo: %q, version: %q, plainHTTP: true}", registry.URL, version)).
			AwaitReady()
		h.Want(e, name, e.Value(name), "1.0.0+b1")
		h.Want(e, name, release.Get().Status.Chart.Version, "1.0.0+b1")
	}
}

func TestRegistryChartKeepsItsMetadataAndShowsItsDigest(t *testing.T) {
	e, _ := start(t)
	registry := sourcetest.NewRegistry(t)
	archive := e.Archive("1.2.3", h.Files{
		"label.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: web, labels: {version: {{ .Chart.Version }}}}}",
	})
	registry.Push("app", "1.2.3", archive)
	web := e.Declare("web", fmt.Sprintf("chart: {url: %q, plainHTTP: true}", registry.URL+"/app:1.2.3")).AwaitReady()
	h.Want(e, "label", h.Read[corev1.ConfigMap](e, "web").Labels["version"], "1.2.3")
	h.Want(e, "digest", web.Get().Status.Chart.Digest, digestOf(archive))
}

func TestSameChartFromAnotherSourceAddsNoRevision(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", versioned)
	archive := e.Archive("1.0.0", versioned)
	web := e.Declare("web", "chart: {content: "+base64.StdEncoding.EncodeToString(archive)+"}").AwaitReady()
	web.Edit(fmt.Sprintf("chart: {content: null, repo: %q, name: app, version: 1.0.0, digest: %q}",
		e.Repo.URL, digestOf(archive))).AwaitReady()
	requests := e.Repo.Requests()
	web.Edit(fmt.Sprintf("chart: {repo: null, name: null, version: null, url: %q}", e.Repo.URL+requests[len(requests)-1])).
		AwaitReady()
	web.WantHistory("1 deployed")
}

func TestRangeMovesOnlyAtItsInterval(t *testing.T) {
	e, controller := start(t)
	e.Publish("1.0.0", versioned)
	web := e.Declare("web", "chart: {version: 1.x, interval: 1h}").AwaitReady()
	e.Publish("1.1.0", versioned)
	e.Publish("2.0.0", versioned)
	controller.Kill()
	e.StartController()
	web.Edit("values: {value: two}").AwaitReady()
	h.Want(e, "version after a restart and a change of values", e.Value("web"), "1.0.0")

	web.Edit("chart: {interval: 1s}").AwaitRevision(3)
	h.Want(e, "version", e.Value("web"), "1.1.0")
	e.Repo.SetDown(true)
	web.AwaitEvent("PollFailed")
	h.Want(e, "Ready after a failed poll", string(h.Current(web.Get(), "Ready").Status), "True")
	web.WantHistory("1 superseded, 2 superseded, 3 deployed")
}

func TestNewVersionThatFailsIsTriedOnce(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", versioned)
	web := e.Declare("web", "{chart: {version: 1.x, interval: 1s}, onFailure: {action: Rollback}}").AwaitReady()
	fail(e, "migrate")
	e.Publish("1.1.0", versioned, h.Job("migrate", h.Hook("pre-upgrade")))
	web.AwaitMessage("rolled back")
	polls := len(e.Repo.Requests())
	e.Eventually("more polls", func() bool { return len(e.Repo.Requests()) >= polls+2 })
	e.Publish("1.1.1", versioned)
	web.AwaitRevision(4).WantHistory("1 superseded, 2 failed, 3 superseded, 4 deployed")
	e.WantStarted("migrate")
}

func TestCorrectedCredentialsAreUsedAtOnce(t *testing.T) {
	e, _ := start(t)
	e.Publish("1.0.0", versioned)
	e.Repo.RequireBasicAuth("reader", "the-right-password")
	web := e.Declare("web", "chart: {secretRef: {name: repo}}")
	web.AwaitStalled("ReferenceMissing")
	secret := &corev1.Secret{
		ObjectMeta: e.Meta("repo"), StringData: map[string]string{"username": "reader", "password": "a-wrong-password"},
	}
	e.Create(secret)
	web.AwaitCondition("Reconciling", "AuthenticationFailed")
	web.WantHistory("")
	e.Patch(secret, `{"stringData": {"password": "the-right-password"}}`)
	web.AwaitReady().WantHistory("1 deployed")
}

func TestKeepVersionsHoldsOnlyAVersionInItsRange(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	for _, version := range []string{"1.0.0", "1.1.0", "2.0.0", "2.1.0"} {
		e.Publish(version, h.ConfigMap("settings"))
	}
	e.Publish("2.2.0", h.ConfigMap("settings"), h.Deployment("server"))
	e.StartController()
	web := e.Declare("web", "").AwaitReady()
	for _, step := range []struct{ chart, want string }{
		{"{version: 1.1.0, keepVersions: 1.x}", "1.0.0@1"},
		{"{version: 2.0.0, keepVersions: 1.0.0}", "1.0.0@1"},
		{"{keepVersions: 1.1.x}", "2.0.0@2"},
		{"{version: 2.1.0}", "2.1.0@3"},
		{"{version: 1.1.0, keepVersions: 2.x}", "2.1.0@3"},
		{"{keepVersions: null}", "1.1.0@4"},
	} {
		status := web.Edit("chart: " + step.chart).AwaitReady().Get().Status
		h.Want(e, "the chart after "+step.chart, fmt.Sprint(status.Chart.Version, "@", status.Revision), step.want)
	}

	// A version that failed is not kept.
	web.Edit("{chart: {version: 2.2.0, keepVersions: 2.x}, timeout: 1s, values: {image: broken}}").AwaitStalled("Timeout")
	h.Want(e, "the corrected chart", web.Edit("chart: {version: 2.1.0}").AwaitReady().Get().Status.Chart.Version, "2.1.0")
}
