package report

import (
	"cmp"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	k0sv1 "pawl.dev/pawl/api/k0s/v1beta1"
	helmv1 "pawl.dev/pawl/api/k3s/v1"
	"pawl.dev/pawl/api/v1alpha1"
)

// SuspensionCaveat is for a suspended object that is Unclaimed.
const SuspensionCaveat = "Pawl has never reported on it, and the distribution's own controller ignores a suspension. " +
	"Check that Pawl's --compat covers it before you edit or delete it."

// Unclaimed reports whether an object is of a kind that a distribution can serve, and shows no trace of Pawl.
// A command cannot see the controller's --compat, so traces are all that it has.
func Unclaimed(object client.Object) bool {
	switch chart := object.(type) {
	case *helmv1.HelmChart:
		isReady := func(c helmv1.Condition) bool { return c.Type == v1alpha1.ConditionReady }
		return !slices.ContainsFunc(chart.Status.Conditions, isReady) && !slices.Contains(chart.Finalizers, v1alpha1.Finalizer)
	case *k0sv1.Chart:
		return chart.Status.Status == "" && chart.Annotations[k0sv1.ReleaseAnnotation] == ""
	}
	return false
}

// ServedByDistribution reports whether only a distribution's own controller has been at work on an object.
// One that is new, or has just been assigned to Pawl, does not count: Pawl may be about to report on it.
func ServedByDistribution(object client.Object) bool {
	switch chart := object.(type) {
	case *helmv1.HelmChart:
		manager := chart.Annotations[helmv1.ManagedByAnnotation]
		marked := manager == helmv1.ManagedByBuiltIn || chart.Status.JobName != "" ||
			slices.Contains(chart.Finalizers, helmv1.BuiltInFinalizer)
		return Unclaimed(chart) && marked && manager != helmv1.ManagedByPawl
	case *k0sv1.Chart:
		return Unclaimed(chart) && cmp.Or(chart.Status.Updated, chart.Status.ReleaseName, chart.Status.Error) != ""
	}
	return false
}
