// Package git tests Releases whose chart is in a real Git repository.
package git

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/source/sourcetest"
	h "pawl.dev/pawl/test/internal/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

type files = map[string]string

// start gives a parallel test its namespace, controller and repository.
func start(t *testing.T, flags ...string) (*h.Env, *h.Controller, *sourcetest.Git) {
	t.Helper()
	t.Parallel()
	e := h.New(t)
	return e, e.StartController(flags...), sourcetest.NewGit(t)
}

// follow declares a release that polls often, and hold one that in effect never does. git holds more fields.
func follow(e *h.Env, name, url, git string) *h.Release {
	return e.Declare(name, fmt.Sprintf("chart: {interval: 1s, git: {url: %q, %s}}", url, git))
}

func hold(e *h.Env, name, url, git string) *h.Release {
	return e.Declare(name, fmt.Sprintf("chart: {interval: 1h, git: {url: %q, %s}}", url, git))
}

func configMap(name, value string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %q}\ndata: {value: %q}\n", name, value)
}

// chartWith is a chart whose ConfigMap has the release's name, and holds text and then .Values.value.
func chartWith(text string) files {
	return files{
		"Chart.yaml":       "{apiVersion: v2, name: app, version: 1.0.0}",
		"templates/a.yaml": configMap("{{ .Release.Name }}", text+"{{ .Values.value }}"),
	}
}

func createSecret(e *h.Env, name string, data files) {
	e.Create(&corev1.Secret{ObjectMeta: e.Meta(name), StringData: data})
}

// awaitCommit waits until the release is Ready at a commit.
func awaitCommit(release *h.Release, commit string) *h.Release {
	release.Await("Ready at commit "+commit, func(object *v1alpha1.Release) bool {
		ready := h.Current(object, v1alpha1.ConditionReady)
		return ready != nil && ready.Status == "True" && object.Status.Chart.Commit == commit
	})
	return release
}

const (
	one   = "1 deployed"
	two   = "1 superseded, 2 deployed"
	three = "1 superseded, 2 superseded, 3 deployed"
)
