// Package v2 holds the types of helm.toolkit.fluxcd.io, the Helm API of Flux. Flux supplies the CRD.
//
// +kubebuilder:object:generate=true
// +kubebuilder:skip
package v2

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion names this API.
var GroupVersion = schema.GroupVersion{Group: "helm.toolkit.fluxcd.io", Version: "v2"}

// AddToScheme registers this API's types.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &HelmRelease{}, &HelmReleaseList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}

// Finalizer is helm-controller's. Pawl uses it too, so that either can finish what the other has begun.
const Finalizer = "finalizers.fluxcd.io"

// Annotations by which the flux CLI asks for something. A force or reset counts only with the value of ReconcileAnnotation.
const (
	ReconcileAnnotation = "reconcile.fluxcd.io/requestedAt"
	ForceAnnotation     = "reconcile.fluxcd.io/forceAt"
	ResetAnnotation     = "reconcile.fluxcd.io/resetAt"
)

// Marks on the objects that a HelmRelease has made.
const (
	NameLabel      = "helm.toolkit.fluxcd.io/name"
	NamespaceLabel = "helm.toolkit.fluxcd.io/namespace"
	// DriftDetectionKey, as a label or annotation with the value disabled, keeps an object from being compared.
	DriftDetectionKey = "helm.toolkit.fluxcd.io/driftDetection"
)
