package faults

import (
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds/releaseset"
	h "pawl.dev/pawl/test/internal/harness"
	"pawl.dev/pawl/test/internal/observer"
)

const spareValues = "{value: spare, hooks: false, undoHooks: false, job: false, pruned: false, claim: false, calim: false}"

// setUser declares a release through a ReleaseSet. Both of its Clusters are this one. The spare has
// a release of its own, which never changes and is not observed, so that the other is not the set's last.
type setUser struct {
	*user
	soak    *soak
	set     *v1alpha1.ReleaseSet
	cluster *v1alpha1.Cluster
}

func (s *soak) newSetUser(u *user) *setUser {
	su := &setUser{user: u, soak: s}
	s.calmly(func() {
		for _, name := range []string{observer.SpareCluster, "main"} {
			su.cluster = &v1alpha1.Cluster{ObjectMeta: u.Meta(name)}
			su.cluster.Labels = map[string]string{h.ShardLabel: u.template.Labels[h.ShardLabel], "env": "prod"}
			u.Create(su.cluster)
		}
		spareSpec := fmt.Appendf(nil, `{"targetNamespace": "%s-spare", "createNamespace": true}`, u.Namespace)
		su.set = &v1alpha1.ReleaseSet{ObjectMeta: u.template.ObjectMeta, Spec: v1alpha1.ReleaseSetSpec{
			Clusters: choose("prod"), Template: v1alpha1.ReleaseTemplate{Spec: u.template.Spec},
			Overrides: []v1alpha1.Override{{
				Clusters:   []v1alpha1.ClusterMatch{{Names: []string{observer.SpareCluster}}},
				ValuesYAML: spareValues,
				Spec:       &runtime.RawExtension{Raw: spareSpec},
			}},
		}}
		su.set.Spec.Template.Spec.Values = &runtime.RawExtension{Raw: su.nextValues()}
		u.Create(su.set)
		su.awaitDeclared()
	})
	// Until the spare has its release, the other cluster is the set's last.
	u.await("both releases", func() (ready bool) {
		s.calmly(func() { ready = h.Read[v1alpha1.ReleaseSet](u.Env, su.set.Name).Status.Ready == 2 })
		return ready
	})
	return su
}

func choose(env string) []v1alpha1.ClusterMatch {
	return []v1alpha1.ClusterMatch{{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"env": env}}}}
}

// nextValues never fails, which would stop the rollout.
func (u *setUser) nextValues() []byte {
	u.values = u.soak.nextValues(u.user)
	u.values.Fail = false
	u.Note("have the set declare %s", u.encode(u.values))
	return u.encode(u.values)
}

func (u *setUser) awaitDeclared() {
	u.await("the set to declare the release", func() bool { values, stands := u.Declared(); return stands && values == u.values })
}

func (u *setUser) replace(object client.Object, path string, value any) {
	patch, err := json.Marshal([]map[string]any{{"op": "replace", "path": path, "value": value}})
	u.Must(err)
	u.Must(h.Client.Patch(u.T.Context(), object, client.RawPatch(types.JSONPatchType, patch)))
}

func (u *setUser) step() {
	switch draw := u.random.IntN(100); {
	case draw < 25:
		u.relabel()
	case draw < 40:
		u.misspellSelector()
	default:
		u.soak.calmly(func() {
			u.replace(u.set, "/spec/template/spec/values", json.RawMessage(u.nextValues()))
			u.awaitDeclared()
		})
	}
	u.wantPromisesKept()
}

// relabel takes the cluster out of the set, and puts it back once its release has been uninstalled.
func (u *setUser) relabel() {
	u.soak.calmly(func() {
		u.Note("relabel the cluster")
		u.replace(u.cluster, "/metadata/labels/env", "Prod")
		u.awaitUndeclared()
	})
	u.wantPromisesKept()
	u.soak.calmly(func() {
		u.Note("put its label back")
		u.replace(u.cluster, "/metadata/labels/env", "prod")
		u.awaitDeclared()
	})
	u.soak.count(slipRelabel)
}

func (u *setUser) awaitUndeclared() {
	u.await("the set to delete the Release", func() bool { _, stands := u.Declared(); return !stands })
}

// misspellSelector takes every cluster out of the set, which must ask for a confirmation and get none.
func (u *setUser) misspellSelector() {
	u.wantPromisesKept()
	u.soak.calmly(func() {
		u.Note("misspell the selector")
		u.replace(u.set, "/spec/clusters", choose("prdo"))
		u.await("the set to ask for a confirmation", func() bool {
			set := h.Read[v1alpha1.ReleaseSet](u.Env, u.set.Name)
			ready := meta.FindStatusCondition(set.Status.Conditions, v1alpha1.ConditionReady)
			return ready != nil && ready.ObservedGeneration == set.Generation && ready.Reason == "RemovalUnconfirmed"
		})
		u.Must(u.CatchUp(u.T.Context()))
		_, stands := u.Declared()
		h.Want(u.Env, "the Release stands", stands, true)
		u.Note("correct it")
		u.replace(u.set, "/spec/clusters", choose("prod"))
		// A cluster that is relabelled before then looks like one that has yet to be put back, and is rightly held.
		u.await("the set to stop asking", func() bool {
			return releaseset.AwaitedRemoval(h.Read[v1alpha1.ReleaseSet](u.Env, u.set.Name)) == ""
		})
	})
	u.soak.count(slipSelector)
}

func (u *setUser) finish() {
	u.soak.calmly(func() {
		u.Note("delete the set")
		u.Delete(u.set)
		u.awaitUndeclared()
	})
}
