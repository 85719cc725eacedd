package released

import (
	"bytes"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	h "pawl.dev/pawl/test/internal/harness"
)

// The kinds that a snapshot holds.
var (
	namespaceKind    = schema.FromAPIVersionAndKind("v1", "Namespace")
	configMapKind    = schema.FromAPIVersionAndKind("v1", "ConfigMap")
	secretKind       = schema.FromAPIVersionAndKind("v1", "Secret")
	claimKind        = schema.FromAPIVersionAndKind("v1", "PersistentVolumeClaim")
	volumeKind       = schema.FromAPIVersionAndKind("v1", "PersistentVolume")
	podKind          = schema.FromAPIVersionAndKind("v1", "Pod")
	jobKind          = schema.FromAPIVersionAndKind("batch/v1", "Job")
	crdKind          = schema.FromAPIVersionAndKind("apiextensions.k8s.io/v1", "CustomResourceDefinition")
	widgetKind       = schema.FromAPIVersionAndKind("released.example/v1", "Widget")
	releaseKind      = schema.FromAPIVersionAndKind("pawl.dev/v1alpha1", "Release")
	releaseSetKind   = schema.FromAPIVersionAndKind("pawl.dev/v1alpha1", "ReleaseSet")
	clusterKind      = schema.FromAPIVersionAndKind("pawl.dev/v1alpha1", "Cluster")
	helmChartKind    = schema.FromAPIVersionAndKind("helm.cattle.io/v1", "HelmChart")
	k0sChartKind     = schema.FromAPIVersionAndKind("helm.k0sproject.io/v1beta1", "Chart")
	gitRepoKind      = schema.FromAPIVersionAndKind("fleet.cattle.io/v1alpha1", "GitRepo")
	fleetClusterKind = schema.FromAPIVersionAndKind("fleet.cattle.io/v1alpha1", "Cluster")

	declarationKinds = []schema.GroupVersionKind{releaseKind, releaseSetKind, helmChartKind, k0sChartKind, gitRepoKind}
	otherKinds       = []schema.GroupVersionKind{
		clusterKind, fleetClusterKind, namespaceKind, configMapKind, secretKind,
		claimKind, volumeKind, podKind, jobKind, crdKind, widgetKind,
	}
)

// snapshot is the scenes' objects at one moment.
type snapshot []*unstructured.Unstructured

func (w world) snapshot() (taken snapshot) {
	for _, kind := range slices.Concat(declarationKinds, otherKinds) {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		w.Must(h.Client.List(w.T.Context(), list))
		for _, object := range list.Items {
			if belongsToAScene(&object) {
				object.SetResourceVersion("")
				taken = append(taken, &object)
			}
		}
	}
	return taken
}

// belongsToAScene leaves out what each cluster makes for itself, and Pawl's CRDs, which an upgrade replaces.
func belongsToAScene(object *unstructured.Unstructured) bool {
	switch object.GroupVersionKind() {
	case volumeKind, k0sChartKind:
		return true
	case namespaceKind:
		return object.GetName() == namespace
	case crdKind:
		return strings.HasSuffix(object.GetName(), widgetKind.Group)
	}
	return object.GetNamespace() == namespace && object.GetName() != "kube-root-ca.crt"
}

func readSnapshot(file string) (read snapshot, err error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	for line := range bytes.Lines(text) {
		object := &unstructured.Unstructured{}
		if err := object.UnmarshalJSON(line); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", file, len(read)+1, err)
		}
		read = append(read, object)
	}
	return read, nil
}

func (s snapshot) write(file string) error {
	var text []byte
	for _, object := range s {
		text = append(text, lineOf(object)...)
	}
	return os.WriteFile(file, text, 0o644)
}

func lineOf(object *unstructured.Unstructured) []byte {
	line, _ := object.MarshalJSON() // It came from JSON.
	return line
}

// contents returns the objects under the keys that the API server gives them.
func (s snapshot) contents() map[string][]byte {
	contents := map[string][]byte{}
	for _, object := range s {
		resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
		if resource.Group == jobKind.Group {
			resource.Group = ""
		}
		key := path.Join("/registry", resource.Group, resource.Resource, object.GetNamespace(), object.GetName())
		contents[key] = lineOf(object)
	}
	return contents
}

func (s snapshot) uids() (uids []types.UID) {
	for _, object := range s {
		uids = append(uids, object.GetUID())
	}
	return uids
}

func (s snapshot) find(wanted ref) *unstructured.Unstructured {
	return s[slices.IndexFunc(s, func(object *unstructured.Unstructured) bool { return refOf(object) == wanted })]
}

// wantUntouched checks that no object was made again or given another spec, and that each label and annotation of
// Pawl's stands. Those hold the stamps, marks and pins, which a digest with another meaning would have had rewritten.
func (w world) wantUntouched(before snapshot) {
	w.T.Helper()
	for _, old := range before {
		if old.GroupVersionKind() == podKind {
			continue // The garbage collector may have been about to delete it.
		}
		now := w.get(refOf(old))
		if now.GetUID() != old.GetUID() || now.GetGeneration() != old.GetGeneration() {
			w.T.Errorf("%s was made again or changed:\n%s%s", refOf(old), lineOf(old), lineOf(now))
		}
		for _, field := range []string{"labels", "annotations"} {
			was, _, _ := unstructured.NestedStringMap(old.Object, "metadata", field)
			is, _, _ := unstructured.NestedStringMap(now.Object, "metadata", field)
			for key, value := range was {
				if strings.HasPrefix(key, "pawl.dev/") && is[key] != value {
					w.T.Errorf("%s of %s went from %q to %q", key, refOf(old), value, is[key])
				}
			}
		}
	}
}
