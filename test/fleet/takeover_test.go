package fleet_test

import (
	"context"
	"crypto/sha1"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/test/internal/harness"
)

func deployment(name string) string {
	return strings.ReplaceAll(`apiVersion: apps/v1
kind: Deployment
metadata: {name: NAME}
spec:
  selector: {matchLabels: {app: NAME}}
  template:
    metadata: {labels: {app: NAME}, annotations: {for: pods}}
    spec: {containers: [{name: main, image: server}]}
`, "NAME", name)
}

// installAsFleet makes the release that Fleet would: with its annotations on the chart, and its marks on each object.
func (w *world) installAsFleet(s site, helm, bundle, name, version string, objects []string, args ...string) {
	w.T.Helper()
	id := "default-" + bundle
	content := harness.Files{"Chart.yaml": fmt.Sprintf(`apiVersion: v2
name: %s
version: %s
annotations: {fleet.cattle.io/bundle-id: %s,
  fleet.cattle.io/agent-namespace: cattle-fleet-system, fleet.cattle.io/keep-resources: "false"}
`, name, version, bundle)}
	for i, object := range objects {
		annotations := "objectset.rio.cattle.io/id: " + id
		if strings.Contains(object, "kind: CustomResourceDefinition") {
			annotations += ", helm.sh/resource-policy: keep"
		}
		content[fmt.Sprint(i, ".yaml")] = strings.Replace(w.expand(object), "\nmetadata: {",
			fmt.Sprintf("\nmetadata: {labels: {objectset.rio.cattle.io/hash: %x}, annotations: {%s}, ",
				sha1.Sum([]byte(id)), annotations), 1)
	}
	path := w.T.TempDir() + "/chart.tgz"
	w.Must(os.WriteFile(path, w.Archive(version, content), 0o600))
	_, err := harness.Run("", helm, append(
		[]string{"upgrade", "--install", bundle, path, "-n", w.Namespace, "--kubeconfig", s.cluster.Kubeconfig}, args...)...)
	w.Must(err)
}

// giveToFleet renames Helm's field manager to the one that Fleet's agent has.
func (s site) giveToFleet(name string, object client.Object) {
	s.e.T.Helper()
	s.get(name, object)
	entries := object.GetManagedFields()
	for i := range entries {
		entries[i].Manager = strings.Replace(entries[i].Manager, "helm", "fleetagent", 1)
	}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"managedFields": entries}})
	s.e.Must(err)
	s.e.Must(s.client.Patch(context.Background(), object, client.RawPatch(types.MergePatchType, patch)))
}

func TestTakeover(t *testing.T) {
	w := newWorld(t)
	edge, tools := w.edge(0, "env: test", ""), harness.Cluster.Tools
	const wrapper = "v0.0.0+git-0123456789ab"
	templated := configMap("chart", "v: {{ .Values.value }}, dropped: one")
	job := `apiVersion: batch/v1
kind: Job
metadata: {name: 'migrate-{{ .Release.Revision }}'}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: job}]}}}
`
	crd := harness.CRD("$NS.example.com", "v1", "size")
	raw := configMap("raw", "v: one, dropped: one")
	for _, value := range []string{"zero", "one"} {
		w.installAsFleet(edge, tools.Helm4, "apps-chart", "app", "1.0.0",
			[]string{templated, job, deployment("server")}, "--set=value="+value, "--wait", "--wait-for-jobs")
	}
	w.installAsFleet(edge, tools.Helm3, "apps-raw", "apps-raw", wrapper, []string{raw, crd})
	w.installAsFleet(edge, tools.Helm4, "apps-kustom", "apps-kustom", wrapper,
		[]string{strings.Replace(configMap("kustom-built", "v: one"), "name:", "namespace: $NS, name:", 1)})
	w.installAsFleet(edge, tools.Helm4, "apps-behind", "apps-behind", wrapper, []string{configMap("behind", "v: zero")})
	versioned := configMap("ranged", "v: '{{ .Chart.Version }}'")
	w.installAsFleet(edge, tools.Helm4, "apps-ranged", "app", "1.0.0", []string{versioned})
	for _, version := range []string{"1.0.0", "1.1.0"} {
		w.Publish(version, harness.Files{"0.yaml": versioned})
	}
	for _, name := range []string{"chart", "raw", "kustom-built", "behind"} {
		edge.giveToFleet(name, &corev1.ConfigMap{})
	}
	edge.giveToFleet("server", &appsv1.Deployment{})
	starts := len(edge.cluster.Node.Starts(w.Namespace))

	commit := w.commit(
		chart("chart", "helm: {waitForJobs: true, values: {value: one}}",
			harness.Files{"map.yaml": templated, "job.yaml": job, "server.yaml": deployment("server")}),
		plain("raw", "one, dropped: one"), plain("behind", "one"),
		files{
			"raw/crd.yaml": crd, "kustom/fleet.yaml": "namespace: $NS\n", "kustom/map.yaml": configMap("kustom", "v: one"),
			"kustom/kustomization.yaml": "resources: [map.yaml]\nnameSuffix: -built\n",
			"ranged/fleet.yaml":         "defaultNamespace: $NS\nhelm: {repo: '" + w.Repo.URL + "', chart: app, version: 1.x}\n",
		})
	apps, gone := w.gitRepo("apps", "forceSyncGeneration: 7, correctDrift: {enabled: true}"), w.gitRepo("gone", "")
	for _, r := range []*repo{apps, gone} {
		w.Patch(r.object, `{"metadata":{"finalizers":["`+fleetv1.GitRepoFinalizer+`"]}}`)
	}
	w.Delete(gone.object)
	w.Must(harness.Client.Status().Patch(context.Background(), apps.object, client.RawPatch(types.MergePatchType,
		[]byte(`{"status":{"observedGeneration":1,"updateGeneration":7,`+
			`"resourceCounts":{"ready":6},"conditions":[{"type":"Reconciling","status":"False"}]}}`))))
	w.start()
	apps.awaitReady(commit, 5)
	for release, revision := range map[string]int{
		"apps-chart": 2, "apps-raw": 1, "apps-kustom": 1, "apps-behind": 2, "apps-ranged": 1,
	} {
		edge.wantRevision(release, revision)
	}
	edge.wantData("behind", "v=one")
	harness.Want(w.Env, "pod starts", len(edge.cluster.Node.Starts(w.Namespace)), starts)
	harness.Want(w.Env, "what a returning Fleet reads",
		w.Kubectl("", "get", "gitrepo", "apps", "-o=jsonpath={.status.updateGeneration}{.status.resourceCounts}"), "6")

	// The first upgrade owns what Fleet wrote, server-side or client-side. It starts the Job and no other pod.
	apps.awaitReady(w.commit(plain("raw", "two"), files{"chart/templates/map.yaml": configMap("chart", "v: two")}), 5)
	// As in Fleet, any commit resolves a range again.
	edge.wantData("ranged", "v=1.1.0")
	edge.wantRevision("apps-ranged", 2)
	for _, name := range []string{"chart", "raw"} {
		edge.wantData(name, "v=two")
		var upgraded corev1.ConfigMap
		edge.get(name, &upgraded)
		text := fmt.Sprint(upgraded.Labels, upgraded.Annotations, upgraded.ManagedFields)
		if strings.Contains(text, "objectset") || strings.Contains(text, "fleetagent") {
			t.Errorf("%s still has Fleet's marks: %s", name, text)
		}
	}
	harness.Want(w.Env, "pod starts", len(edge.cluster.Node.Starts(w.Namespace)), starts+1)

	apps.deleteAndWait()
	edge.wantData("kustom-built", "absent")
	w.Eventually("the GitRepo that was deleted under Fleet to go", func() bool { return gone.get() == nil })
	_, err := harness.Run("", tools.Kubectl, "get", "crd",
		w.expand("widgets.$NS.example.com"), "--kubeconfig", edge.cluster.Kubeconfig)
	w.Must(err)
}
