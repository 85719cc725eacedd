// Package limits tests what the pawl binary refuses, contains and survives:
// faults, tenants, hostile charts, secrets in errors, and changes of leader.
package limits

import (
	"slices"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	h "pawl.dev/pawl/test/internal/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// parallel gives a parallel test its namespace.
func parallel(t *testing.T) *h.Env {
	t.Helper()
	t.Parallel()
	return h.New(t)
}

// start gives a parallel test its namespace and controller.
func start(t *testing.T) (*h.Env, *h.Controller) {
	t.Helper()
	e := parallel(t)
	return e, e.StartController()
}

// within returns e for use in a subtest, which shares its namespace and controller.
func within(t *testing.T, e *h.Env) *h.Env {
	shared := *e
	shared.T = t
	return &shared
}

// hold keeps the pods whose names begin with prefix from ending or turning ready, until release.
func hold(e *h.Env, prefix string) (release func()) { return h.Cluster.Node.Hold(e.Namespace, prefix) }

// uids returns the UIDs of objects named as for kubectl, or "" if none exists.
func uids(e *h.Env, objects ...string) types.UID {
	e.T.Helper()
	return types.UID(strings.TrimSpace(e.Kubectl("",
		append([]string{"get", "--ignore-not-found", "--no-headers", "-o=custom-columns=:.metadata.uid"}, objects...)...)))
}

// exists reports whether any of the objects, named as for kubectl, exists.
func exists(e *h.Env, objects ...string) bool {
	e.T.Helper()
	return uids(e, objects...) != ""
}

// clusterRole is a template of a ClusterRole that grants nothing.
func clusterRole(name string, annotations ...string) h.Files {
	return h.Files{"clusterrole.yaml": "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata:\n  name: " + name +
		"\n  annotations: {" + strings.Join(annotations, ", ") + "}\n"}
}

// observe watches a kind in the test's namespace, and returns a way to list what describe has said of each state so far.
func observe(e *h.Env, kind client.ObjectList, describe func(client.Object) string) (states func() []string) {
	e.T.Helper()
	ctx := e.T.Context()
	e.Must(h.Client.List(ctx, kind, client.InNamespace(e.Namespace)))
	since := &client.ListOptions{Namespace: e.Namespace, Raw: &metav1.ListOptions{ResourceVersion: kind.GetResourceVersion()}}
	changes, err := h.Client.Watch(ctx, kind, since)
	e.Must(err)
	var mutex sync.Mutex
	var seen []string
	go func() {
		for change := range changes.ResultChan() {
			if object, ok := change.Object.(client.Object); ok {
				mutex.Lock()
				seen = append(seen, describe(object))
				mutex.Unlock()
			}
		}
	}()
	return func() []string {
		mutex.Lock()
		defer mutex.Unlock()
		return slices.Clone(seen)
	}
}
