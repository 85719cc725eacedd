package harness

import (
	"context"
	"errors"
	"os"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/internal/devcluster"
)

// RemoteCluster is a further control plane, without Pawl's CRDs, that the tests of a package share.
type RemoteCluster struct {
	*devcluster.Cluster
	// Client acts as an administrator and has no cache.
	Client client.WithWatch

	start sync.Once
	err   error
}

var remotes [3]RemoteCluster

// Remote returns further control plane 0, 1 or 2, and starts it if no test has yet.
func Remote(t testing.TB, index int) *RemoteCluster {
	t.Helper()
	r := &remotes[index]
	r.start.Do(func() {
		if r.Cluster, r.err = devcluster.Start(context.Background(), devcluster.Options{Progress: os.Stderr}); r.err == nil {
			config := rest.CopyConfig(r.Config)
			config.WarningHandlerWithContext = rest.NoWarnings{}
			r.Client, r.err = client.NewWithWatch(config, client.Options{Scheme: Client.Scheme(), FieldOwner: "test"})
		}
	})
	if r.err != nil {
		t.Fatal(r.err)
	}
	return r
}

func stopRemotes() (err error) {
	for i := range remotes {
		if remotes[i].Cluster != nil {
			err = errors.Join(err, remotes[i].Stop())
		}
	}
	return err
}

// Join gives the cluster a namespace like the test's, and stores its
// kubeconfig under the key value of a Secret in the test's own.
func (r *RemoteCluster) Join(e *Env, secret string) *RemoteCluster {
	e.T.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.Namespace}}
	e.Must(client.IgnoreAlreadyExists(r.Client.Create(context.Background(), namespace)))
	e.Eventually("the default service account", func() bool {
		return r.Client.Get(context.Background(), e.Key("default"), &corev1.ServiceAccount{}) == nil
	})
	e.StoreKubeconfig(secret, r.Kubeconfig)
	return r
}

// StoreKubeconfig puts a file's content under the key value of a Secret, which may exist.
func (e *Env) StoreKubeconfig(secret, path string) {
	e.T.Helper()
	text, err := os.ReadFile(path)
	e.Must(err)
	stored := &corev1.Secret{ObjectMeta: e.Meta(secret), Data: map[string][]byte{"value": text}}
	if e.Get(e.Key(secret), &corev1.Secret{}) {
		e.Must(Client.Update(context.Background(), stored))
	} else {
		e.Create(stored)
	}
}

// Started is Env.Started for this cluster.
func (r *RemoteCluster) Started(namespace string) []string { return started(r.Cluster, namespace) }

// Run runs kubectl or helm against this cluster, in the test's namespace.
func (r *RemoteCluster) Run(e *Env, program string, args ...string) string {
	e.T.Helper()
	return e.run("", program, append([]string{"--kubeconfig=" + r.Kubeconfig}, args...))
}
