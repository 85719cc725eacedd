// Package v1 holds what Pawl needs of source.toolkit.fluxcd.io, the API of Flux's source-controller. Flux supplies the CRDs.
//
// +kubebuilder:object:generate=true
// +kubebuilder:skip
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"pawl.dev/pawl/api/v1alpha1"
)

// GroupVersion names this API.
var GroupVersion = schema.GroupVersion{Group: "source.toolkit.fluxcd.io", Version: "v1"}

// The kinds whose artifact can be a chart.
const (
	HelmChartKind        = "HelmChart"
	OCIRepositoryKind    = "OCIRepository"
	ExternalArtifactKind = "ExternalArtifact"
)

// ChartKinds lists them.
var ChartKinds = []string{HelmChartKind, OCIRepositoryKind, ExternalArtifactKind}

// AddToScheme registers this API's types.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&HelmChart{}, &HelmChartList{}, &OCIRepository{}, &OCIRepositoryList{}, &ExternalArtifact{}, &ExternalArtifactList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}

// Source is an object of one of the ChartKinds.
//
// +kubebuilder:object:generate=false
type Source interface {
	metav1.Object
	runtime.Object
	SourceStatus() Status
}

// NewSource returns an empty one, or nil for any other kind.
func NewSource(kind string) Source {
	return map[string]Source{
		HelmChartKind: &HelmChart{}, OCIRepositoryKind: &OCIRepository{}, ExternalArtifactKind: &ExternalArtifact{},
	}[kind]
}

// Status is what all sources report.
type Status struct {
	ObservedGeneration int64              `json:"observedGeneration,omitempty"`
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
	Artifact           *Artifact          `json:"artifact,omitempty"`
}

// Artifact is an archive that is served inside the cluster.
type Artifact struct {
	URL    string `json:"url"`
	Digest string `json:"digest,omitempty"`
	// Revision names what it was made from. An OCIRepository's is [TAG@]DIGEST.
	Revision string `json:"revision"`
}

// HelmChart has source-controller fetch or build a chart.
//
// +kubebuilder:object:root=true
type HelmChart struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   HelmChartSpec `json:"spec"`
	Status Status        `json:"status,omitzero"`
}

// HelmChartSpec holds the fields that a HelmRelease sets.
type HelmChartSpec struct {
	ChartSelection `json:",inline"`

	SourceRef LocalReference  `json:"sourceRef"`
	Interval  metav1.Duration `json:"interval"`
}

// ChartSelection says which chart to take from a source, and how.
type ChartSelection struct {
	Chart                    string        `json:"chart"`
	Version                  string        `json:"version,omitempty"`
	ReconcileStrategy        string        `json:"reconcileStrategy,omitempty"`
	ValuesFiles              []string      `json:"valuesFiles,omitempty"`
	IgnoreMissingValuesFiles bool          `json:"ignoreMissingValuesFiles,omitempty"`
	Verify                   *Verification `json:"verify,omitempty"`
}

// Verification has source-controller check the chart's signature.
type Verification struct {
	Provider  string              `json:"provider"`
	SecretRef *v1alpha1.SecretRef `json:"secretRef,omitempty"`
}

// LocalReference names a source in the same namespace.
type LocalReference struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

// OCIRepository has source-controller fetch from a registry.
//
// +kubebuilder:object:root=true
type OCIRepository struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Status Status `json:"status,omitzero"`
}

// ExternalArtifact is made by some other controller.
//
// +kubebuilder:object:root=true
type ExternalArtifact struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Status Status `json:"status,omitzero"`
}

// SourceStatus implements Source.
func (c *HelmChart) SourceStatus() Status { return c.Status }

// SourceStatus implements Source.
func (r *OCIRepository) SourceStatus() Status { return r.Status }

// SourceStatus implements Source.
func (a *ExternalArtifact) SourceStatus() Status { return a.Status }

// HelmChartList is a list of them.
//
// +kubebuilder:object:root=true
type HelmChartList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []HelmChart `json:"items"`
}

// OCIRepositoryList is a list of them.
//
// +kubebuilder:object:root=true
type OCIRepositoryList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []OCIRepository `json:"items"`
}

// ExternalArtifactList is a list of them.
//
// +kubebuilder:object:root=true
type ExternalArtifactList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ExternalArtifact `json:"items"`
}
