// Package writers recognises the other controllers that keep Helm releases, by their objects and their marks.
package writers

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	helmv2 "pawl.dev/pawl/api/flux/helm/v2"
	k0sv1 "pawl.dev/pawl/api/k0s/v1beta1"
	helmv1 "pawl.dev/pawl/api/k3s/v1"
	"pawl.dev/pawl/api/v1alpha1"
	"pawl.dev/pawl/internal/kinds"
	"pawl.dev/pawl/internal/kinds/flux"
	"pawl.dev/pawl/internal/kube/manifest"
)

// The kinds by which others declare releases.
var (
	HelmRelease      = helmv2.GroupVersion.WithKind("HelmRelease").GroupKind()
	BundleDeployment = schema.GroupKind{Group: "fleet.cattle.io", Kind: "BundleDeployment"}
	HelmChart        = helmv1.GroupVersion.WithKind("HelmChart").GroupKind()
	Chart            = k0sv1.GroupVersion.WithKind("Chart").GroupKind()

	// Kinds lists them all.
	Kinds = []schema.GroupKind{HelmRelease, BundleDeployment, HelmChart, Chart}
)

// Writer is an object that has another controller keep a release.
type Writer struct {
	manifest.Key
	UID types.UID
	// Controller names that program, and Remedy says how to take the release from it without an uninstall.
	Controller, Remedy string

	release string
	// namespaces are those of the release's objects and of its records.
	namespaces []string
	// kubeconfig names a Secret beside the object, if the release is in another cluster.
	kubeconfig string
}

// Of reports whether an object of one of the Kinds has a controller at work that may not be Pawl.
func Of(object *manifest.Object) (Writer, bool) {
	writer := Writer{Key: manifest.KeyOf(object), UID: object.GetUID()}
	spec := func(path ...string) string { return manifest.Text(object, append([]string{"spec"}, path...)...) }
	switch writer.GroupKind() {
	case HelmRelease:
		writer.Controller, writer.Remedy = "Flux's helm-controller", "set spec.suspend on it, and then delete it"
		if isPawls(object) { // The trace may be old, so it still counts as a writer.
			writer.Controller = "Pawl's controller"
		}
		var named helmv2.HelmRelease
		named.Name, named.Spec.ReleaseName, named.Spec.TargetNamespace = writer.Name, spec("releaseName"), spec("targetNamespace")
		writer.release = named.ReleaseName()
		own := writer.Namespace
		writer.namespaces = []string{cmp.Or(spec("targetNamespace"), own), cmp.Or(spec("storageNamespace"), own)}
		writer.kubeconfig = cmp.Or(spec("kubeConfig", "secretRef", "name"), spec("kubeConfig", "configMapRef", "name"))
		return writer, manifest.Field(object, "spec", "suspend") != true
	case BundleDeployment:
		writer.Controller, writer.Remedy = "Fleet's agent", "set keepResources on its bundle, and then remove the bundle"
		writer.release = cmp.Or(spec("options", "helm", "releaseName"), writer.Name)
		writer.namespaces = []string{cmp.Or(spec("options", "namespace"), spec("options", "defaultNamespace"), "default")}
		deployed, _, _ := strings.Cut(manifest.Text(object, "status", "release"), ":")
		if namespace, name, found := strings.Cut(deployed, "/"); found {
			writer.release, writer.namespaces = name, []string{namespace}
		}
		// Fleet keeps those of all its clusters beside those of its own.
		return writer, cmp.Or(object.GetLabels()["fleet.cattle.io/cluster-namespace"], "fleet-local") == "fleet-local"
	case HelmChart:
		writer.Controller = "the distribution's helm-controller"
		writer.Remedy = "serve it with --compat=k3s or --compat=rke2, or give it the annotation " + helmv1.UnmanagedAnnotation
		writer.release, writer.namespaces = writer.Name, []string{cmp.Or(spec("targetNamespace"), writer.Namespace)}
		_, unmanaged := object.GetAnnotations()[helmv1.UnmanagedAnnotation]
		return writer, !unmanaged && !slices.Contains(object.GetFinalizers(), v1alpha1.Finalizer)
	case Chart:
		writer.Controller, writer.Remedy = "k0s", "serve it with --compat=k0s"
		writer.release = cmp.Or(manifest.Text(object, "status", "releaseName"), spec("releaseName"), writer.Name)
		writer.namespaces = []string{cmp.Or(manifest.Text(object, "status", "namespace"), spec("namespace"), "default")}
		return writer, writer.Namespace == k0sv1.Namespace
	}
	return writer, false
}

func isPawls(object *manifest.Object) bool {
	var declared helmv2.HelmRelease
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &declared)
	return err == nil && new(flux.FrontEnd).ServerOf(&declared) == kinds.Pawl
}

// Keeps reports whether the writer's release is the given one in the writer's own cluster.
func (w Writer) Keeps(release manifest.Release) bool { return w.kubeconfig == "" && w.names(release) }

// KeepsThrough is Keeps for the cluster whose kubeconfig is in a Secret.
func (w Writer) KeepsThrough(secret types.NamespacedName, release manifest.Release) bool {
	return w.Namespace == secret.Namespace && w.kubeconfig == secret.Name && w.names(release)
}

func (w Writer) names(release manifest.Release) bool {
	return w.release == release.Name && slices.Contains(w.namespaces, release.Namespace)
}
