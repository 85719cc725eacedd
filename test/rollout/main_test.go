// Package rollout tests ReleaseSets across three API servers, from a real Git server.
package rollout

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/source/sourcetest"
	"pawl.dev/pawl/test/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// scene has a repository with a chart, and Clusters that take turns on the three servers.
type scene struct {
	*harness.Env
	git *sourcetest.Git
	// servers is keyed by cluster.
	servers map[string]client.Client
	names   []string
}

// The chart fails to render with the value "bad", and never becomes healthy with "stuck".
var chart = map[string]string{
	"Chart.yaml":  "apiVersion: v2\nname: app\nversion: 1.0.0\n",
	"values.yaml": "value: one\n",
	"templates/all.yaml": `{{ if eq .Values.value "bad" }}{{ fail "the value is bad" }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data: {value: {{ quote .Values.value }}, all: {{ toJson .Values | quote }}}
{{- if eq .Values.value "stuck" }}
---
apiVersion: v1
kind: Pod
metadata: {name: {{ .Release.Name }}, annotations: {devcluster.pawl.dev/behavior: hold}}
spec: {containers: [{name: main, image: server}]}
{{- end }}
`,
}

// newScene makes the Clusters. The first is the local one. Each has the label wave, with its name's first letter.
func newScene(t *testing.T, clusters ...string) *scene {
	t.Parallel()
	var starting sync.WaitGroup
	for i := range 2 {
		starting.Go(func() { harness.Remote(t, i) })
	}
	starting.Wait()
	s := &scene{Env: harness.New(t), git: sourcetest.NewGit(t), servers: map[string]client.Client{}, names: clusters}
	s.git.Commit(chart)
	for i, name := range clusters {
		cluster := &v1alpha1.Cluster{ObjectMeta: s.Meta(name)}
		cluster.Labels = map[string]string{harness.ShardLabel: s.Namespace, "wave": name[:1]}
		if s.servers[name] = harness.Client; i%3 > 0 {
			s.servers[name] = harness.Remote(t, i%3-1).Join(s.Env, name).Client
			cluster.Spec.KubeConfig = &v1alpha1.KubeConfig{SecretRef: v1alpha1.SecretKeyRef{Name: name}}
		}
		s.Create(cluster)
	}
	return s
}

// set is a handle on a ReleaseSet.
type set struct {
	*scene
	name string
}

// declare creates a paused set for every Cluster, and then merges spec into it.
// A cluster that shares its server has its own release name.
func (s *scene) declare(name, spec string) set {
	s.T.Helper()
	var overrides []string
	for _, cluster := range s.names[min(3, len(s.names)):] {
		overrides = append(overrides, fmt.Sprintf("{clusters: [{names: [%s]}], spec: {releaseName: %s-%[1]s}}", cluster, name))
	}
	s.Kubectl(fmt.Sprintf(`
apiVersion: pawl.dev/v1alpha1
kind: ReleaseSet
metadata: {name: %s, labels: {%s: %s}}
spec:
  paused: true
  clusters: [{selector: {}}]
  overrides: [%s]
  template: {spec: {timeout: 1h, chart: {interval: 1h, git: {url: %q}}}}
`, name, harness.ShardLabel, s.Namespace, strings.Join(overrides, ", "), s.git.URL), "create", "-f", "-")
	return set{s, name}.edit("paused: false\n" + spec)
}

func (s *scene) merge(object client.Object, text string) {
	s.T.Helper()
	patch, err := yaml.YAMLToJSON([]byte(text))
	s.Must(err)
	s.Patch(object, string(patch))
}

func (s *scene) editCluster(name, text string) {
	s.T.Helper()
	s.merge(&v1alpha1.Cluster{ObjectMeta: s.Meta(name)}, text)
}

func (s set) stub() *v1alpha1.ReleaseSet { return &v1alpha1.ReleaseSet{ObjectMeta: s.Meta(s.name)} }

func (s set) get() *v1alpha1.ReleaseSet { return harness.Read[v1alpha1.ReleaseSet](s.Env, s.name) }

func (s set) edit(spec string) set {
	s.T.Helper()
	s.merge(s.stub(), "spec:\n  "+strings.ReplaceAll(spec, "\n", "\n  "))
	return s
}

// push commits a value, and waits until the set has seen it.
func (s set) push(value string) string {
	s.T.Helper()
	commit := s.git.Commit(map[string]string{"values.yaml": "value: " + value + "\n"})
	harness.Want(s.Env, "the resolved commit", s.refresh(commit).Sources[0].Resolved, commit)
	return commit
}

func (s set) refresh(token string) v1alpha1.ReleaseSetStatus {
	s.T.Helper()
	s.merge(s.stub(), fmt.Sprintf("metadata: {annotations: {%s: %q}}", v1alpha1.RefreshAnnotation, token))
	return s.awaitStatus("the refresh", func(status v1alpha1.ReleaseSetStatus) bool { return status.ObservedRefresh == token })
}

func (s set) awaitStatus(what string, done func(v1alpha1.ReleaseSetStatus) bool) v1alpha1.ReleaseSetStatus {
	s.T.Helper()
	// A rollout is many operations in a row, so patience is renewed for as long as it advances.
	var last *v1alpha1.ReleaseSet
	reached := func() bool {
		last = s.get()
		return last.Status.ObservedGeneration == last.Generation && done(last.Status)
	}
	for progress := int32(-1); !harness.Poll(reached); progress = last.Status.Updated + last.Status.Ready {
		if last.Status.Updated+last.Status.Ready <= progress {
			text, _ := yaml.Marshal(last.Status)
			s.T.Fatalf("gave up waiting for %s; status:\n%s", what, text)
		}
	}
	return last.Status
}

// await waits for the reason of Ready and of each lagging cluster, as in "RollingOut a1=Upgrading b1=WaitingForWave".
func (s set) await(want string) v1alpha1.ReleaseSetStatus {
	s.T.Helper()
	return s.awaitStatus(want, func(status v1alpha1.ReleaseSetStatus) bool {
		words := []string{readyOf(status.Conditions).Reason}
		for _, lagging := range status.Lagging {
			words = append(words, lagging.Cluster+"="+lagging.Reason)
		}
		return strings.Join(words, " ") == want
	})
}

func readyOf(conditions []metav1.Condition) *metav1.Condition {
	return meta.FindStatusCondition(conditions, v1alpha1.ConditionReady)
}

func (s set) release(cluster string) *harness.Release { return s.Release(s.name + "." + cluster) }

func (s set) releaseName(cluster string) string {
	if slices.Index(s.names, cluster) >= 3 {
		return s.name + "-" + cluster
	}
	return s.name
}

// data reads a key of a ConfigMap in a cluster, or returns "-".
func (s *scene) data(cluster, name, key string) string {
	s.T.Helper()
	configMap := &corev1.ConfigMap{Data: map[string]string{key: "-"}}
	s.Must(client.IgnoreNotFound(s.servers[cluster].Get(context.Background(), s.Key(name), configMap)))
	return configMap.Data[key]
}

// wantRunning checks the value and the number of revisions in each cluster, as in "two@2 one@1".
func (s set) wantRunning(want string) {
	s.T.Helper()
	var got []string
	for _, cluster := range s.names {
		var records corev1.SecretList
		s.Must(s.servers[cluster].List(context.Background(), &records, client.InNamespace(s.Namespace),
			client.MatchingLabels{"owner": "helm", "name": s.releaseName(cluster)}))
		got = append(got, fmt.Sprintf("%s@%d", s.data(cluster, s.releaseName(cluster), "value"), len(records.Items)))
	}
	harness.Want(s.Env, "what runs", strings.Join(got, " "), want)
}
