package migrate_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apiserver/pkg/storage/etcd3"
	"k8s.io/client-go/kubernetes"

	"pawl.dev/pawl/internal/devcluster"
	"pawl.dev/pawl/test/store/storetest"
)

const namespace = "moving"

// cluster is a real control plane whose datastore can be swapped behind one address.
type cluster struct {
	*devcluster.Cluster
	client  kubernetes.Interface
	address string
	// claims counts the compaction claims so far.
	claims int64
}

func TestAClusterMovesFromKineAndBack(t *testing.T) {
	eachKind(t, func(t *testing.T, fresh, _ database) {
		// A SQLite cluster moves to a new file, and one on a server stays in its database.
		original := fresh(t)
		store, back, overwrite := original, original, "--overwrite=true"
		if _, isFile := fileOf(original); isFile {
			store, back, overwrite = fresh(t), fresh(t), "--overwrite=false"
		}
		c := &cluster{address: storetest.ReserveAddress(t)}
		running := startKine(t, original, c.address)
		c.start(t)
		c.work(t, "kine", running.Client)

		move := func(name string, old starter, from string, next starter, to string, command ...string) {
			t.Helper()
			objects := c.objects(t)
			running.stop()
			// Away from the API server, nothing changes the keys.
			apart := old.anywhere(t, from)
			keys := dump(t, apart.Client)
			apart.stop()
			succeed(t, command...)
			apart = next.anywhere(t, to)
			wantSame(t, "the keys on "+name, dump(t, apart.Client), keys)
			apart.stop()

			running = next(t, to, c.address)
			must(t, c.RestartAPIServer(t.Context()))
			wantSame(t, "the objects on "+name, c.objects(t), objects)
			c.work(t, name, running.Client)
		}
		move("pawl", startKine, original, startPawl, store, "import", "--from", original, "--endpoint", store)
		must(t, c.client.CoreV1().ConfigMaps(namespace).Delete(t.Context(), "large", metav1.DeleteOptions{}))
		move("kine-again", startPawl, store, startKine, back, "export", "--to", back, "--endpoint", store, overwrite)
	})
}

func (c *cluster) start(t *testing.T) {
	var err error
	c.Cluster, err = devcluster.Start(t.Context(), devcluster.Options{Datastore: "http://" + c.address})
	must(t, err)
	t.Cleanup(func() { must(t, c.Stop()) })
	c.client = kubernetes.NewForConfigOrDie(c.Config)
	home := &corev1.Namespace{ObjectMeta: meta(namespace)}
	_, err = c.client.CoreV1().Namespaces().Create(t.Context(), home, metav1.CreateOptions{})
	must(t, err)
	// kine takes this size, which etcd refuses. A deletion that waits for a finalizer writes it whole.
	large := &corev1.ConfigMap{ObjectMeta: meta("large")}
	large.Finalizers, large.Data = []string{"example.com/hold"}, map[string]string{"bulk": strings.Repeat("x", 1_000_000)}
	large.Annotations = map[string]string{"bulk": strings.Repeat("x", 250_000)}
	for i := range 2500 {
		large.Labels[fmt.Sprintf("%063d", i)] = strings.Repeat("x", 63)
	}
	large, err = c.client.CoreV1().ConfigMaps(namespace).Create(t.Context(), large, metav1.CreateOptions{})
	must(t, err)
	if large.Size() < 1_700_000 {
		t.Fatalf("the large object has only %d bytes", large.Size())
	}
	lasting := &corev1.ConfigMap{ObjectMeta: meta("lasting")}
	_, err = c.client.CoreV1().ConfigMaps(namespace).Create(t.Context(), lasting, metav1.CreateOptions{})
	must(t, err)
}

func meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: map[string]string{"test": "move"}}
}

// work creates, updates and deletes objects, some made on an earlier datastore, and compacts in between.
func (c *cluster) work(t *testing.T, round string, datastore *clientv3.Client) {
	t.Helper()
	ctx, core := patiently(t), c.client.CoreV1()
	maps := core.ConfigMaps(namespace)
	listed, err := maps.List(ctx, metav1.ListOptions{LabelSelector: "test=move"})
	must(t, err)
	since := metav1.ListOptions{FieldSelector: "metadata.name=lasting", ResourceVersion: listed.ResourceVersion}
	watch, err := maps.Watch(ctx, since)
	must(t, err)
	defer watch.Stop()

	stale, err := maps.Get(ctx, "lasting", metav1.GetOptions{})
	must(t, err)
	stale.Data = map[string]string{"on": round}
	updated, err := maps.Update(ctx, stale, metav1.UpdateOptions{})
	must(t, err)
	if revisionOf(t, updated.ResourceVersion) <= revisionOf(t, listed.ResourceVersion) {
		t.Fatalf("a write got the version %s after a list at %s", updated.ResourceVersion, listed.ResourceVersion)
	}
	seen, _ := (<-watch.ResultChan()).Object.(*corev1.ConfigMap)
	if seen == nil || seen.ResourceVersion != updated.ResourceVersion {
		t.Fatalf("the watch gave %v, want the version %s", seen, updated.ResourceVersion)
	}
	if _, err := maps.Update(ctx, stale, metav1.UpdateOptions{}); !apierrors.IsConflict(err) {
		t.Fatalf("a stale update gave %v", err)
	}
	duplicate := &corev1.ConfigMap{ObjectMeta: meta("lasting")}
	if _, err := maps.Create(ctx, duplicate, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		t.Fatalf("creating an object again gave %v", err)
	}

	for pass := range 2 {
		if c.claims > 0 {
			must(t, maps.Delete(ctx, "recreated", metav1.DeleteOptions{}))
		}
		name := fmt.Sprintf("%s-%d", round, pass)
		for _, name := range []string{"recreated", "deleted", name} {
			configMap := &corev1.ConfigMap{ObjectMeta: meta(name), Data: map[string]string{"on": round}}
			_, err = maps.Create(ctx, configMap, metav1.CreateOptions{})
			must(t, err)
		}
		must(t, maps.Delete(ctx, "deleted", metav1.DeleteOptions{}))
		secret := &corev1.Secret{ObjectMeta: meta(name), Data: map[string][]byte{"bytes": {0, 255}}}
		_, err = core.Secrets(namespace).Create(ctx, secret, metav1.CreateOptions{})
		must(t, err)
		expiring := &corev1.Event{ObjectMeta: meta(name), InvolvedObject: corev1.ObjectReference{Namespace: namespace}}
		_, err = core.Events(namespace).Create(ctx, expiring, metav1.CreateOptions{})
		must(t, err)
		event, err := datastore.Get(ctx, "/registry/events/"+namespace+"/"+name)
		must(t, err)
		if event.Count != 1 || event.Kvs[0].Lease == 0 {
			t.Fatalf("the event is stored as %v, without a lease", event.Kvs)
		}
		c.claim(t, datastore, []int64{revisionOf(t, updated.ResourceVersion), 0}[pass])
	}
}

// claim does what the API server does every five minutes, with its own code. Revision 0 compacts nothing.
func (c *cluster) claim(t *testing.T, datastore *clientv3.Client, revision int64) {
	t.Helper()
	if c.claims > 0 {
		// This is the answer without which it panics.
		version, _, _, err := etcd3.Compact(patiently(t), datastore, c.claims+100, 0)
		must(t, err)
		wantSame(t, "the version of the claim", version, c.claims)
	}
	_, _, compacted, err := etcd3.Compact(patiently(t), datastore, c.claims, revision)
	must(t, err)
	wantSame(t, "the compacted revision", compacted, revision)
	c.claims++
}

func revisionOf(t *testing.T, resourceVersion string) int64 {
	t.Helper()
	revision, err := strconv.ParseInt(resourceVersion, 10, 64)
	must(t, err)
	return revision
}

// objects lists, whole and with their resource versions, those that no controller changes.
func (c *cluster) objects(t *testing.T) map[string][]unstructured.Unstructured {
	t.Helper()
	found := map[string][]unstructured.Unstructured{}
	for path, selector := range map[string]string{
		"/api/v1/namespaces": "",
		"/api/v1/configmaps": "test=move",
		"/api/v1/secrets":    "test=move",
		"/api/v1/events":     "test=move",
		"/api/v1/services":   "",
		"/apis/rbac.authorization.k8s.io/v1/clusterrolebindings": "",
		"/apis/scheduling.k8s.io/v1/priorityclasses":             "",
	} {
		body, err := c.client.Discovery().RESTClient().Get().AbsPath(path).Param("labelSelector", selector).DoRaw(patiently(t))
		must(t, err)
		var list unstructured.UnstructuredList
		must(t, list.UnmarshalJSON(body))
		if len(list.Items) == 0 {
			t.Fatalf("%s is empty", path)
		}
		found[path] = list.Items
	}
	return found
}
