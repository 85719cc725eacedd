// Package v1beta1 holds the Chart kind of k0s, with the field names that k0s gives it.
//
// +kubebuilder:object:generate=true
// +groupName=helm.k0sproject.io
package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion names this API.
var GroupVersion = schema.GroupVersion{Group: "helm.k0sproject.io", Version: "v1beta1"}

// Namespace is the only one whose Charts are served.
const Namespace = "kube-system"

// CRDName names the CRD of Chart.
const CRDName = "charts.helm.k0sproject.io"

// The marks of k0s.
const (
	// Finalizer makes deleting a Chart uninstall its release. Pawl uses it too, so either controller can finish a deletion.
	Finalizer = "helm.k0sproject.io/uninstall-helm-release"
	// GeneratedPrefix begins the name of a Chart that stands for an entry of the configuration.
	GeneratedPrefix = "k0s-addon-chart-"
	// StackLabel has the value Stack on the CRD and the Charts that k0s has applied, and that it may prune.
	StackLabel = "k0s.k0sproject.io/stack"
	Stack      = "helm"
	// ChecksumAnnotation and LastAppliedAnnotation describe what k0s last generated.
	ChecksumAnnotation    = "k0s.k0sproject.io/stack-checksum"
	LastAppliedAnnotation = "k0s.k0sproject.io/last-applied-configuration"
)

// The marks of Pawl.
const (
	// IntervalAnnotation holds a duration: how often a floating version is resolved again.
	IntervalAnnotation = "pawl.dev/interval"
	// ReleaseAnnotation holds "NAMESPACE/NAME" of the Helm release, from before its first write.
	ReleaseAnnotation = "pawl.dev/release"
	// InheritedAnnotation is "true" on a Chart that k0s had reported on.
	InheritedAnnotation = "pawl.dev/inherited"
	// RepositoriesAnnotation changes with the configured repositories, which wakes a Chart that may use them.
	RepositoriesAnnotation = "pawl.dev/repositories-changed"
	// ConfiguredAnnotation holds a digest of what the configuration says about a generated Chart.
	ConfiguredAnnotation = "pawl.dev/configured"
	// UnlistedAnnotation holds the command that confirms the removal of a generated Chart.
	UnlistedAnnotation = "pawl.dev/unlisted"
	// BuiltInAnnotation, on the CRD, says what is known about the Helm controller of k0s.
	BuiltInAnnotation = "pawl.dev/k0s-controller"
	// ProbeName is that of a Chart which installs nothing, and which only k0s answers.
	ProbeName = "pawl-probe"
	// GeneratorLabel has the value Generator on the Charts that Pawl generates.
	GeneratorLabel = "pawl.dev/generated-by"
	Generator      = "k0s-config"
)

// AddToScheme registers this API's types.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &Chart{}, &ChartList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
