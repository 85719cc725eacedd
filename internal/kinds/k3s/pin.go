package k3s

import (
	"cmp"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	helmv1 "pawl.dev/pawl/api/k3s/v1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/fault"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kube/manifest"
)

// Pin implements kinds.Pinner. The distributions' schema lets targetNamespace be edited.
func (FrontEnd) Pin(object client.Object) {
	kinds.Pin(object, releaseOf(object.(*helmv1.HelmChart)))
}

// releaseOf believes a pin only beside Pawl's finalizer: the built-in controller may have moved a chart that it got back.
// That controller drops status.targetNamespace, which in turn outlasts a kubectl replace.
func releaseOf(chart *helmv1.HelmChart) manifest.Release {
	if release, pinned := kinds.Pinned(chart); pinned && isHeld(chart) {
		return manifest.Release{Namespace: release.Namespace, Name: chart.Name}
	}
	return manifest.Release{Namespace: cmp.Or(chart.Status.TargetNamespace, declaredNamespace(chart)), Name: chart.Name}
}

func declaredNamespace(chart *helmv1.HelmChart) string {
	return cmp.Or(chart.Spec.TargetNamespace, chart.Namespace)
}

func isHeld(chart *helmv1.HelmChart) bool {
	return slices.Contains(chart.Finalizers, v1alpha1.Finalizer)
}

// checkNotMoved refuses what would install a second release, and leave the first to nobody.
func checkNotMoved(chart *helmv1.HelmChart) error {
	if actual := releaseOf(chart).Namespace; actual != declaredNamespace(chart) {
		return fault.Permanent(ReasonReleaseMoved, "the release is in namespace %[1]s, and Helm cannot move it to %[2]s; "+
			"set spec.targetNamespace back to %[1]s, or delete this HelmChart, which uninstalls it, and create it again",
			actual, declaredNamespace(chart))
	}
	return nil
}

// matchPinToFinalizer pins a chart that Pawl holds, and unpins one that it does not.
func matchPinToFinalizer(chart *helmv1.HelmChart) {
	if _, pinned := kinds.Pinned(chart); !isHeld(chart) {
		kinds.Unpin(chart)
	} else if !pinned {
		kinds.Pin(chart, releaseOf(chart))
	}
}
