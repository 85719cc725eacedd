package differential

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	h "pawl.dev/pawl/test/internal/harness"
)

type object = unstructured.Unstructured

func quietConfig() *rest.Config {
	config := rest.CopyConfig(h.Cluster.Config)
	config.WarningHandlerWithContext = rest.NoWarnings{}
	return config
}

// list returns the objects of a resource that a chart can have made. It need not be served.
func list(e *h.Env, resource schema.GroupVersionResource, namespace string) []object {
	found, err := dynamic.NewForConfigOrDie(quietConfig()).Resource(resource).
		Namespace(namespace).List(context.Background(), metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	e.Must(err)
	return slices.DeleteFunc(found.Items, func(o object) bool { return isScenery(&o) || o.Object["type"] == "helm.sh/release.v1" })
}

// isScenery is true of what Kubernetes or the test has made.
func isScenery(o client.Object) bool {
	name := o.GetObjectKind().GroupVersionKind().Kind + " " + o.GetName()
	return len(o.GetOwnerReferences()) > 0 || o.GetLabels()[barrierLabel] != "" ||
		name == "ServiceAccount default" || name == "ConfigMap kube-root-ca.crt"
}

func nameOf(o object) string { return o.GetKind() + " " + o.GetName() }

// settled returns the objects once none is on its way out and no Job runs.
func settled(e *h.Env, objects func(*h.Env) []object) (found []object) {
	e.Eventually("deletions and Jobs to finish", func() bool {
		found = objects(e)
		return !slices.ContainsFunc(found, func(o object) bool {
			return (o.GetDeletionTimestamp() != nil && !slices.Contains(o.GetFinalizers(), lastingFinalizer)) || isRunningJob(o)
		})
	})
	return found
}

// lastingFinalizer is one that no one removes.
const lastingFinalizer = "example.com/cleanup"

func isRunningJob(o object) bool {
	return o.GetKind() == "Job" &&
		!slices.ContainsFunc(children(child(o.Object, "status"), "conditions"), func(condition map[string]any) bool {
			return condition["type"] == "Complete" || condition["type"] == "Failed"
		})
}

func (f facts) addObject(e *h.Env, o object) {
	path := "live " + nameOf(o)
	if namespace := o.GetNamespace(); namespace != "" && namespace != e.Namespace {
		path += " in " + namespace
	}
	for _, entry := range o.GetManagedFields() {
		if entry.Subresource == "" && !strings.HasPrefix(entry.Manager, "kube-") {
			f[path+"/managers/"+entry.Manager] += string(entry.Operation)
		}
	}
	f.add(path, withoutAssignedFields(o))
}

// withoutAssignedFields drops what Kubernetes chooses, and chooses anew each time.
func withoutAssignedFields(o object) map[string]any {
	fields := o.DeepCopy().Object
	drop := func(from map[string]any, names ...string) {
		for _, name := range names {
			delete(from, name)
		}
	}
	metadata, spec := child(fields, "metadata"), child(fields, "spec")
	drop(fields, "status")
	drop(metadata, "uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "managedFields")
	switch o.GetKind() {
	case "Service":
		if spec["clusterIP"] != "None" {
			drop(spec, "clusterIP", "clusterIPs")
		}
		for _, port := range children(spec, "ports") {
			drop(port, "nodePort")
		}
	case "PersistentVolumeClaim":
		drop(spec, "volumeName")
	case "Job":
		for _, labels := range []map[string]any{
			child(metadata, "labels"), child(spec, "selector", "matchLabels"), child(spec, "template", "metadata", "labels"),
		} {
			drop(labels, "controller-uid", "batch.kubernetes.io/controller-uid")
		}
	case "Pod":
		volumes := children(spec, "volumes")
		for _, container := range children(spec, "containers") {
			volumes = append(volumes, children(container, "volumeMounts")...)
		}
		for _, volume := range volumes {
			if strings.HasPrefix(volume["name"].(string), "kube-api-access-") {
				drop(volume, "name")
			}
		}
	}
	return fields
}
