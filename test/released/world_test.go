package released

import (
	"cmp"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/chart/source/sourcetest"
	"pawl.dev/pawl/internal/devcluster/child"
	"pawl.dev/pawl/internal/devcluster/node"
	h "pawl.dev/pawl/test/internal/harness"
)

const (
	namespace = "released"
	compat    = "--compat=k3s,k0s,fleet"
)

// world is the scenes' namespace, with the sources of their charts.
type world struct {
	*h.Env
	git *sourcetest.Git
}

// newWorld serves the sources as a proxy. A stamp holds a digest of their URL, so that cannot have this run's port in it.
func newWorld(t *testing.T) world {
	w := world{&h.Env{T: t, Namespace: namespace, Repo: sourcetest.NewRepository(t)}, sourcetest.NewGit(t)}
	sources := http.NewServeMux()
	sources.Handle("/", w.Repo)
	sources.Handle("/repo.git/", w.git)
	proxy := httptest.NewServer(sources)
	t.Cleanup(proxy.Close)
	w.Variables = []string{"HTTP_PROXY=" + proxy.URL}
	w.publish("1.0.0")
	return w
}

// publish puts the charts in the repository and in Git. The same files give the same commit.
func (w world) publish(version string) {
	committed := map[string]string{}
	for _, name := range []string{"app", "db"} {
		folder, files := os.DirFS("testdata/charts/"+name), map[string]string{}
		w.Must(fs.WalkDir(folder, ".", func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			text, err := fs.ReadFile(folder, path)
			files[path] = strings.ReplaceAll(string(text), "1.0.0", version)
			committed[name+"/"+path] = files[path]
			return err
		}))
		w.Repo.Add(name, version, sourcetest.Archive(w.T, files))
	}
	w.git.Commit(committed)
}

// play runs one act of every scene at once, and ends the test if any fails.
func (w world) play(act string, part func(scene) func(world)) {
	passed := w.T.(*testing.T).Run(act, func(t *testing.T) {
		for _, s := range scenes {
			t.Run(s.name, func(t *testing.T) {
				t.Parallel()
				own := *w.Env
				own.T = t
				part(s)(world{&own, w.git})
			})
		}
	})
	if !passed {
		w.T.FailNow()
	}
}

func (w world) installCRDs() {
	crds := w.Pawl("manifests", "--crds-only", compat)
	w.Kubectl(crds, "apply", "--server-side", "-f", "-")
	w.Kubectl(crds, "wait", "--for=condition=Established", "-f", "-")
}

func (w world) declareAll() {
	text, err := os.ReadFile("testdata/declarations.yaml")
	w.Must(err)
	for document := range strings.SplitSeq(string(text), "---\n") {
		object := &unstructured.Unstructured{}
		w.Must(yaml.Unmarshal([]byte(document), object))
		object.SetNamespace(cmp.Or(object.GetNamespace(), namespace))
		w.Create(object)
	}
}

var controllerFlags = []string{compat, "--shard-selector=", "--fleet-cluster=" + namespace + "/local"}

func (w world) startController() { w.StartController(controllerFlags...) }

// startReleasedController goes without the harness, which passes flags that the released binary lacks.
func (w world) startReleasedController() *child.Process {
	own := []string{
		"controller", "--leader-elect=false", "--metrics-bind-address=0", "--health-probe-bind-address=0",
		"--trusted-namespaces=" + w.Namespace,
	}
	cmd := h.Command(releasedBinary, append(own, controllerFlags...)...)
	cmd.Env = append(cmd.Env, w.Variables...)
	cmd.Stderr = os.Stderr
	process, err := child.Start(cmd)
	w.Must(err)
	w.T.Cleanup(process.Kill)
	return process
}

// pawl runs a command that can reach the sources.
func (w world) pawl(stdin string, args ...string) (output string, err error) {
	cmd := h.Command(h.Pawl, append(args, "--namespace="+namespace)...)
	cmd.Stdin, cmd.Env = strings.NewReader(stdin), append(cmd.Env, w.Variables...)
	printed, err := cmd.CombinedOutput()
	return string(printed), err
}

// ref names an object of a scene.
type ref struct {
	kind schema.GroupVersionKind
	name string
}

func refOf(object *unstructured.Unstructured) ref {
	return ref{object.GroupVersionKind(), object.GetName()}
}

func (r ref) String() string { return r.kind.Kind + " " + r.name }

func (r ref) stub() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(r.kind)
	object.SetName(r.name)
	object.SetNamespace(namespace)
	if r.kind == k0sChartKind {
		object.SetNamespace("kube-system")
	}
	return object
}

func (w world) get(r ref) *unstructured.Unstructured {
	w.T.Helper()
	object := r.stub()
	w.Must(h.Client.Get(w.T.Context(), client.ObjectKeyFromObject(object), object))
	return object
}

func (w world) text(r ref) string { return string(lineOf(w.get(r))) }

// patch merges YAML into an object.
func (w world) patch(r ref, text string) {
	w.T.Helper()
	patch, err := yaml.YAMLToJSON([]byte(text))
	w.Must(err)
	w.Patch(r.stub(), string(patch))
}

// forgetReport removes a declaration's conditions, so that any which it has later are the work of today's controller.
func (w world) forgetReport(object *unstructured.Unstructured) {
	if slices.Contains(declarationKinds, object.GroupVersionKind()) {
		patch := client.RawPatch(types.MergePatchType, []byte(`{"status":{"conditions":null}}`))
		w.Must(h.Client.Status().Patch(w.T.Context(), refOf(object).stub(), patch))
	}
}

// readyCondition returns nil if there is none about the present generation.
func readyCondition(object *unstructured.Unstructured) map[string]any {
	conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
	for _, item := range conditions {
		condition, _ := item.(map[string]any)
		generation, has := condition["observedGeneration"]
		if condition["type"] == "Ready" && (!has || generation == object.GetGeneration()) {
			return condition
		}
	}
	return nil
}

func (w world) awaitReady(r ref) {
	w.T.Helper()
	if !h.Poll(func() bool { return readyCondition(w.get(r))["status"] == "True" }) {
		w.T.Fatalf("gave up waiting for %s to be Ready: %v", r, w.get(r).Object["status"])
	}
}

// want checks a release's history, and the value in its ConfigMap.
func (w world) want(release, history, value string) {
	w.T.Helper()
	w.Release(release).WantHistory(history)
	h.Want(w.Env, "value", w.Value(release), value)
}

func (w world) await(release, history, value string) {
	w.T.Helper()
	w.Release(release).AwaitHistory(history)
	w.want(release, history, value)
}

// wantPollToFindNothing compares the digest of a chart's files with the stamp's. The record notes the token if they are equal.
func (w world) wantPollToFindNothing(name string) {
	w.T.Helper()
	release := w.Release(name).Annotate(v1alpha1.RefreshAnnotation, "unchanged")
	w.Eventually("a poll", func() bool {
		records := release.Records()
		return len(records) > 1 || strings.Contains(records[0].Annotations["pawl.dev/operation"], `"refresh"`)
	})
	release.WantHistory("1 deployed")
}

// awaitRunningHook returns the pod of a release's hook, once it runs and the controller waits for it.
func (w world) awaitRunningHook(release string) *corev1.Pod {
	w.T.Helper()
	w.Release(release).AwaitMessage(release + "-migrate")
	pods := &corev1.PodList{}
	w.Eventually("the hook to run", func() bool {
		w.Must(h.Client.List(w.T.Context(), pods, client.MatchingLabels{batchv1.JobNameLabel: release + "-migrate"},
			client.MatchingFields{"status.phase": string(corev1.PodRunning)}))
		return len(pods.Items) == 1
	})
	return &pods.Items[0]
}

func (w world) finishHook(release string) {
	w.T.Helper()
	w.patch(ref{podKind, w.awaitRunningHook(release).Name}, "metadata: {annotations: {"+node.BehaviorAnnotation+": null}}")
}
