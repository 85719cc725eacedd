package controller

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kube/manifest"
	"pawl.dev/pawl/internal/release"
	"pawl.dev/pawl/internal/release/engine"
)

// releaseIndex finds declarations by the Helm release that they name.
const releaseIndex = "helmRelease"

// frontEnds are those that a controller serves.
type frontEnds []kinds.FrontEnd

func indexByRelease(front kinds.FrontEnd) client.IndexerFunc {
	return func(object client.Object) []string {
		summary := front.Summarize(object)
		return []string{manifest.Release{Namespace: summary.TargetNamespace, Name: summary.ReleaseName}.String()}
	}
}

// successorFinder goes by status, which only ever delays an uninstall. A declaration without
// the rights to the release reports that at its first turn, and is not waited for.
func (f frontEnds) successorFinder(cached client.Reader) engine.SuccessorFinder {
	onItsWay := []fault.Reason{
		release.ReasonReleaseConflict, release.ReasonConnecting, release.ReasonPreparing, release.ReasonClusterUnavailable,
	}
	return func(ctx context.Context, intent *release.Intent) (successor string) {
		for _, front := range f {
			list := front.Kind().NewList()
			ofRelease := client.MatchingFields{releaseIndex: intent.Release.String()}
			if cached.List(ctx, list, ofRelease, client.UnsafeDisableDeepCopy) != nil {
				continue
			}
			_ = meta.EachListItem(list, func(item runtime.Object) error { // It fails only if this function does.
				object := item.(client.Object)
				if object.GetUID() == intent.Owner.UID || object.GetDeletionTimestamp() != nil || !front.Serves(object) {
					return nil
				}
				summary := front.Summarize(object)
				if summary.State == kinds.StatePending || slices.Contains(onItsWay, fault.Reason(summary.Reason)) {
					successor = max(successor, fmt.Sprintf("%s %s", front.Kind().Kind, client.ObjectKeyFromObject(object)))
				}
				return nil
			})
		}
		return successor
	}
}

// serves reports whether an object of any kind is one of Pawl's own declarations.
func (f frontEnds) serves(object *manifest.Object) bool {
	return slices.ContainsFunc(f, func(front kinds.FrontEnd) bool {
		typed := front.Kind().NewObject()
		return front.Kind().GroupKind() == manifest.KindOf(object) &&
			runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed) == nil && front.Serves(typed)
	})
}
