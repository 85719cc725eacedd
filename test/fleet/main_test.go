// Package fleet_test drives `pawl controller --compat=fleet` with a real Git server and three control planes.
package fleet_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	fleetv1 "pawl.dev/pawl/api/fleet/v1alpha1"
	"pawl.dev/pawl/internal/chart/source/sourcetest"
	"pawl.dev/pawl/internal/devcluster"
	"pawl.dev/pawl/test/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

var prepare = sync.OnceValue(func() error {
	if err := fleetv1.AddToScheme(harness.Client.Scheme()); err != nil {
		return err
	}
	return installCRDs(harness.Cluster)
})

// installCRDs lets PAWL_FLEET_CRDS name a file with Fleet's own definitions, to use instead of Pawl's.
func installCRDs(cluster *devcluster.Cluster) error {
	kubectl := func(stdin string, args ...string) error {
		_, err := harness.Run(stdin, cluster.Tools.Kubectl, append(args, "--kubeconfig="+cluster.Kubeconfig)...)
		return err
	}
	compat, theirs := "--compat=fleet", os.Getenv("PAWL_FLEET_CRDS")
	if theirs != "" {
		compat = "--compat="
		if err := kubectl("", "apply", "--server-side", "-f", theirs); err != nil {
			return err
		}
	}
	crds, err := harness.Run("", harness.Pawl, "manifests", "--crds-only", compat)
	if err == nil {
		err = kubectl(crds, "apply", "--server-side", "-f", "-")
	}
	if err == nil {
		err = kubectl("", "wait", "--for=condition=Established", "crd", "--all")
	}
	return err
}

type files = map[string]string

// world is a test's namespace with a Git repository. In every file and object, $NS stands for that namespace.
type world struct {
	*harness.Env
	git *sourcetest.Git
	// home holds the declarations, and is the Cluster named local.
	home site
}

func newWorld(t *testing.T) *world {
	t.Helper()
	t.Parallel()
	if err := prepare(); err != nil {
		t.Fatal(err)
	}
	e := harness.New(t)
	return &world{Env: e, git: sourcetest.NewGit(t), home: site{e, "local", harness.Client, harness.Cluster}}
}

func (w *world) start(flags ...string) *harness.Controller {
	w.T.Helper()
	// Any commit may move a release from one bundle to another.
	own := []string{"--compat=fleet", "--fleet-cluster=" + w.Namespace + "/local", harness.RealRenameWindow}
	return w.StartController(append(own, flags...)...)
}

func (w *world) expand(text string) string { return strings.ReplaceAll(text, "$NS", w.Namespace) }

func (w *world) commit(changes ...files) string {
	all := files{}
	for _, more := range changes {
		for name, text := range more {
			all[name] = w.expand(text)
		}
	}
	return w.git.Commit(all)
}

// declare creates one of Fleet's objects in the test's shard. name may begin with a namespace.
func (w *world) declare(kind, name, labels, spec string) client.Object {
	w.T.Helper()
	object := &unstructured.Unstructured{}
	w.Must(yaml.Unmarshal([]byte(w.expand(fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {labels: {%s: $NS, %s}}, spec: {%s}}",
		fleetv1.GroupVersion, kind, harness.ShardLabel, labels, spec))), object))
	namespace, name, elsewhere := strings.Cut(name, "/")
	if !elsewhere {
		namespace, name = w.Namespace, namespace
	}
	object.SetNamespace(namespace)
	object.SetName(name)
	w.Must(w.home.client.Create(context.Background(), object, client.FieldValidation(metav1.FieldValidationStrict)))
	return object
}

func (w *world) local(labels string) site {
	w.T.Helper()
	w.declare("Cluster", "local", labels, "")
	return w.home
}

// edge declares the Cluster edge-0 or edge-1.
func (w *world) edge(index int, labels, spec string) site {
	w.T.Helper()
	s := w.remote(index)
	w.declare("Cluster", s.name, labels, "kubeConfigSecret: "+s.name+", "+spec)
	return s
}

// remote stores a cluster's kubeconfig in a Secret of its name.
func (w *world) remote(index int) site {
	w.T.Helper()
	name := fmt.Sprint("edge-", index)
	remote := harness.Remote(w.T, index).Join(w.Env, name)
	return site{w.Env, name, remote.Client, remote.Cluster}
}

// gitRepo declares a GitRepo for the test's repository and all Clusters, unless spec says otherwise.
func (w *world) gitRepo(name, spec string) *repo {
	w.T.Helper()
	for field, value := range map[string]string{
		"repo": strconv.Quote(w.git.URL), "branch": "main", "pollingInterval": "1s", "targets": "[{clusterSelector: {}}]",
	} {
		if !strings.Contains(spec, field+":") {
			spec = field + ": " + value + ", " + spec
		}
	}
	return &repo{w, w.declare("GitRepo", name, "", spec)}
}

func (w *world) secret(name string, entries map[string]string) {
	w.T.Helper()
	w.Create(&corev1.Secret{ObjectMeta: w.Meta(name), StringData: entries})
}

// awaitCluster waits until a Fleet Cluster's Ready condition says something.
func (w *world) awaitUnreadyCluster(key client.ObjectKey, part string) *fleetv1.Cluster {
	w.T.Helper()
	cluster := &fleetv1.Cluster{}
	if !harness.Poll(func() bool {
		cluster = &fleetv1.Cluster{}
		ready := func() fleetv1.Condition { return condition(cluster.Status.Conditions, fleetv1.ConditionReady) }
		return w.Get(key, cluster) && ready().Status == metav1.ConditionFalse && strings.Contains(ready().Message, part)
	}) {
		w.T.Fatalf("gave up waiting for Cluster %s to say %q: %+v", key, part, cluster.Status)
	}
	return cluster
}

func condition(conditions []fleetv1.Condition, conditionType string) fleetv1.Condition {
	if i := slices.IndexFunc(conditions, func(c fleetv1.Condition) bool { return c.Type == conditionType }); i >= 0 {
		return conditions[i]
	}
	return fleetv1.Condition{}
}

// repo is a handle on a GitRepo.
type repo struct {
	w      *world
	object client.Object
}

func (r *repo) get() *fleetv1.GitRepo {
	r.w.T.Helper()
	object := &fleetv1.GitRepo{}
	if err := r.w.home.client.Get(context.Background(), client.ObjectKeyFromObject(r.object), object); err != nil {
		r.w.Must(client.IgnoreNotFound(err))
		return nil
	}
	return object
}

func (r *repo) edit(spec string) *repo {
	r.w.T.Helper()
	patch, err := yaml.YAMLToJSON([]byte("spec: {" + spec + "}"))
	r.w.Must(err)
	r.w.Patch(r.object, string(patch))
	return r
}

// await waits for a status about the present generation.
func (r *repo) await(what string, done func(fleetv1.GitRepoStatus) bool) fleetv1.GitRepoStatus {
	r.w.T.Helper()
	var last *fleetv1.GitRepo
	if !harness.Poll(func() bool {
		last = r.get()
		return last.Status.ObservedGeneration == last.Generation && done(last.Status)
	}) {
		status, _ := yaml.Marshal(last.Status)
		r.w.T.Fatalf("gave up waiting for GitRepo %s: %s; status:\n%s", last.Name, what, status)
	}
	return last.Status
}

// awaitReady waits until that many releases are as a commit declares them.
func (r *repo) awaitReady(commit string, releases int) fleetv1.GitRepoStatus {
	r.w.T.Helper()
	return r.await(fmt.Sprintf("%d releases to be ready at %s", releases, commit), func(status fleetv1.GitRepoStatus) bool {
		return status.Commit == commit && status.Summary.Ready == releases &&
			condition(status.Conditions, fleetv1.ConditionReady).Status == metav1.ConditionTrue
	})
}

// awaitMessage waits until a condition says something, and returns all that it says.
func (r *repo) awaitMessage(conditionType, part string) string {
	r.w.T.Helper()
	return condition(r.await(conditionType+" to say "+part, func(status fleetv1.GitRepoStatus) bool {
		return strings.Contains(condition(status.Conditions, conditionType).Message, part)
	}).Conditions, conditionType).Message
}

func (r *repo) deleteAndWait() {
	r.w.T.Helper()
	r.w.Delete(r.object)
	r.w.Eventually("the GitRepo to go", func() bool { return r.get() == nil })
}

func (r *repo) events() string {
	r.w.T.Helper()
	var events corev1.EventList
	r.w.Must(harness.Client.List(context.Background(), &events, client.InNamespace(r.object.GetNamespace()),
		client.MatchingFields{"involvedObject.uid": string(r.object.GetUID())}))
	var text strings.Builder
	for _, event := range events.Items {
		text.WriteString(event.Reason + ": " + event.Message + "\n")
	}
	return text.String()
}

// site is the test's namespace in one cluster.
type site struct {
	e       *harness.Env
	name    string
	client  client.WithWatch
	cluster *devcluster.Cluster
}

func (s site) get(name string, into client.Object) bool {
	s.e.T.Helper()
	err := s.client.Get(context.Background(), s.e.Key(name), into)
	s.e.Must(client.IgnoreNotFound(err))
	return err == nil
}

// data returns a ConfigMap's entries as in "a=1 b=2", or "absent".
func (s site) data(name string) string {
	s.e.T.Helper()
	var configMap corev1.ConfigMap
	if !s.get(name, &configMap) {
		return "absent"
	}
	var entries []string
	for _, key := range slices.Sorted(maps.Keys(configMap.Data)) {
		entries = append(entries, key+"="+configMap.Data[key])
	}
	return strings.Join(entries, " ")
}

func (s site) wantData(name, want string) {
	s.e.T.Helper()
	harness.Want(s.e, name+" on "+s.name, s.data(name), want)
}

func (s site) awaitData(name, want string) {
	s.e.T.Helper()
	harness.Poll(func() bool { return s.data(name) == want })
	s.wantData(name, want)
}

// wantRevision checks the number of a release's newest revision, which is 0 if it has none.
func (s site) wantRevision(release string, want int) {
	s.e.T.Helper()
	var records corev1.SecretList
	s.e.Must(s.client.List(context.Background(), &records, client.InNamespace(s.e.Namespace),
		client.MatchingLabels{"owner": "helm", "name": release}))
	newest := 0
	for _, record := range records.Items {
		number, _ := strconv.Atoi(record.Labels["version"])
		newest = max(newest, number)
	}
	harness.Want(s.e, "revision of "+release+" on "+s.name, newest, want)
}

func configMap(name, data string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\ndata: {%s}\n", name, data)
}

// plain is a bundle of one ConfigMap, which is named after the folder. options are more lines of fleet.yaml.
func plain(dir, value string, options ...string) files {
	return files{
		dir + "/fleet.yaml": "defaultNamespace: $NS\n" + strings.Join(options, "\n") + "\n",
		dir + "/map.yaml":   configMap(dir, "v: "+value),
	}
}

// chart is a bundle that holds a chart with the given templates.
func chart(dir, options string, templates ...harness.Files) files {
	all := files{
		dir + "/fleet.yaml": "defaultNamespace: $NS\n" + options + "\n",
		dir + "/Chart.yaml": "apiVersion: v2\nname: app\nversion: 1.0.0\n",
	}
	for _, more := range templates {
		for name, text := range more {
			all[dir+"/templates/"+name] = text
		}
	}
	return all
}
