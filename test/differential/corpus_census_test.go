package differential

import (
	"cmp"
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/api/v1alpha1"
	h "pawl.dev/pawl/test/internal/harness"
)

// census tells a chart's objects, of any kind and anywhere in the cluster, from those that were there first.
type census struct {
	env    *h.Env
	before map[types.UID]bool
	// unmarked holds patterns for the names of the chart's objects that lie outside its namespace and name no release.
	unmarked []string
}

func takeCensus(e *h.Env, unmarked []string) census {
	c := census{e, map[types.UID]bool{}, unmarked}
	for _, o := range c.newcomers() {
		c.before[o.UID] = true
	}
	return c
}

// notFromCharts are the resources whose objects Kubernetes makes without an owner reference.
var notFromCharts = []string{"events", "endpoints", "ipaddresses", "leases", "persistentvolumes"}

// newcomers reads only metadata, since it is called often and most of what it reads is old.
func (c census) newcomers() (found []metav1.PartialObjectMetadata) {
	served, err := discovery.NewDiscoveryClientForConfigOrDie(quietConfig()).ServerPreferredResources()
	// An APIService with no pod behind it fails discovery, and holds no objects.
	if !discovery.IsGroupDiscoveryFailedError(err) {
		c.env.Must(err)
	}
	reader := metadata.NewForConfigOrDie(quietConfig())
	for _, group := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, served) {
		version, err := schema.ParseGroupVersion(group.GroupVersion)
		c.env.Must(err)
		for _, resource := range group.APIResources {
			if slices.Contains(notFromCharts, resource.Name) {
				continue
			}
			all, err := reader.Resource(version.WithResource(resource.Name)).List(context.Background(), metav1.ListOptions{})
			if apierrors.IsNotFound(err) {
				continue
			}
			c.env.Must(err)
			for _, o := range all.Items {
				o.SetGroupVersionKind(version.WithKind(resource.Kind))
				// The API server registers an APIService for each group of a CRD.
				automatic := o.Labels["kube-aggregator.kubernetes.io/automanaged"] != ""
				if !c.before[o.UID] && !automatic && !isScenery(&o) && c.owns(o) {
					found = append(found, o)
				}
			}
		}
	}
	return found
}

// owns leaves out what belongs to the stories that run in parallel.
func (c census) owns(o metav1.PartialObjectMetadata) bool {
	if namespace := cmp.Or(o.Annotations["meta.helm.sh/release-namespace"], o.Namespace); strings.HasPrefix(namespace, "corpus-") {
		return namespace == c.env.Namespace
	}
	return !strings.HasPrefix(o.Name, "pawl-tombstone-") &&
		slices.ContainsFunc(c.unmarked, func(pattern string) bool { return matches(pattern, o.Name) })
}

// objects returns the newcomers in full, less the declaration and the records.
func (c census) objects(e *h.Env) (objects []object) {
	for _, found := range c.newcomers() {
		var o object
		o.SetGroupVersionKind(found.GroupVersionKind())
		if found.APIVersion != v1alpha1.GroupVersion.String() && found.Labels["owner"] != "helm" &&
			e.Get(client.ObjectKeyFromObject(&found), &o) {
			objects = append(objects, o)
		}
	}
	return objects
}

// clear deletes what an uninstall rightly leaves, or a story that ended early. No controller of Pawl's may be running.
func (c census) clear() {
	e, ctx := c.env, context.Background()
	noFinalizers := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))
	e.Eventually("the chart's leftovers to go", func() bool {
		left := c.newcomers()
		for _, o := range left {
			// The chart's webhooks refuse some of this, until they are gone themselves.
			if slices.ContainsFunc(o.GetFinalizers(), isForeignFinalizer) {
				_ = h.Client.Patch(ctx, &o, noFinalizers)
			}
			if o.GetDeletionTimestamp() == nil {
				_ = h.Client.Delete(ctx, &o, client.PropagationPolicy(metav1.DeletePropagationBackground))
			}
		}
		return len(left) == 0
	})
}

// isForeignFinalizer is true of those that nothing in the cluster would remove.
func isForeignFinalizer(name string) bool {
	return !strings.Contains(name, "kubernetes.io") && !strings.Contains(name, "k8s.io")
}
