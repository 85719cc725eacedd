package engine

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"pawl.dev/pawl/internal/kube/cluster"
	"pawl.dev/pawl/internal/kube/manifest"
)

func targetOf(autoscaler *manifest.Object) manifest.Key {
	target := func(field string) string { return manifest.Text(autoscaler, "spec", "scaleTargetRef", field) }
	return manifest.NewKey(schema.FromAPIVersionAndKind(target("apiVersion"), target("kind")).GroupKind(), autoscaler.GetNamespace(), target("name"))
}

// isScaled reports whether an autoscaler targets an object.
func (w *writer) isScaled(ctx context.Context, live *manifest.Object) (bool, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	key := manifest.KeyOf(live)
	if w.scaled[key] || key.Namespace == "" {
		return w.scaled[key], nil
	}
	if _, tried := w.surveyed[key.Namespace]; !tried {
		err := w.surveyAutoscalers(ctx, key.Namespace)
		if err != nil && !apierrors.IsForbidden(err) {
			return false, err
		}
		w.surveyed[key.Namespace] = err == nil
	}
	if w.surveyed[key.Namespace] {
		return w.scaled[key], nil
	}
	// No account may look. An autoscaler writes through the scale subresource.
	return slices.ContainsFunc(replicaManagers(live), func(manager cluster.Manager) bool { return manager.Subresource == "scale" }), nil
}

func replicaManagers(live *manifest.Object) []cluster.Manager {
	managers, _ := cluster.ManagersOf(live) // The API server stores only entries that parse.
	return slices.DeleteFunc(managers, func(manager cluster.Manager) bool {
		return !manager.Fields.Has(fieldpath.MakePathOrDie("spec", "replicas"))
	})
}

// surveyAutoscalers asks as Pawl first, since a tenant needs no right to autoscalers. It learns only what becomes of its own object.
func (w *writer) surveyAutoscalers(ctx context.Context, namespace string) error {
	list := func(client *cluster.Client) error {
		return client.Each(ctx, manifest.Autoscaler.WithVersion("v2"), namespace, "", func(autoscaler *manifest.Object) error {
			// One of this release's own that the manifest lacks is about to be pruned.
			if manifest.ReleaseOf(autoscaler) != w.release {
				w.scaled[targetOf(autoscaler)] = true
			}
			return nil
		})
	}
	own, err := w.cluster.As(cluster.Account{})
	if err == nil {
		err = list(own)
	}
	if apierrors.IsForbidden(err) && own != w.client {
		return list(w.client)
	}
	return err
}
