package v2

import (
	"cmp"
	"crypto/sha256"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	strictjson "sigs.k8s.io/json"

	sourcev1 "pawl.dev/pawl/api/flux/source/v1"
	"pawl.dev/pawl/api/v1alpha1"
)

// HelmRelease declares one Helm release.
//
// +kubebuilder:object:root=true
type HelmRelease struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   HelmReleaseSpec   `json:"spec"`
	Status HelmReleaseStatus `json:"status,omitzero"`
}

// HelmReleaseList is a list of them.
//
// +kubebuilder:object:root=true
type HelmReleaseList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []HelmRelease `json:"items"`
}

// HelmReleaseSpec has one of Chart and ChartRef. docs/reference/flux.md says what Pawl makes of each field.
type HelmReleaseSpec struct {
	Chart    *ChartTemplate  `json:"chart,omitempty"`
	ChartRef *Reference      `json:"chartRef,omitempty"`
	Interval metav1.Duration `json:"interval"`

	ReleaseName        string       `json:"releaseName,omitempty"`
	TargetNamespace    string       `json:"targetNamespace,omitempty"`
	StorageNamespace   string       `json:"storageNamespace,omitempty"`
	KubeConfig         *KubeConfig  `json:"kubeConfig,omitempty"`
	ServiceAccountName string       `json:"serviceAccountName,omitempty"`
	PersistentClient   *bool        `json:"persistentClient,omitempty"`
	Suspend            bool         `json:"suspend,omitempty"`
	DependsOn          []Dependency `json:"dependsOn,omitempty"`

	ValuesFrom         []ValuesReference     `json:"valuesFrom,omitempty"`
	Values             *apiextensionsv1.JSON `json:"values,omitempty"`
	PostRenderers      []PostRenderer        `json:"postRenderers,omitempty"`
	PostRenderStrategy string                `json:"postRenderStrategy,omitempty"`
	CommonMetadata     *Metadata             `json:"commonMetadata,omitempty"`

	Timeout          *metav1.Duration       `json:"timeout,omitempty"`
	MaxHistory       *int                   `json:"maxHistory,omitempty"`
	WaitStrategy     WaitStrategy           `json:"waitStrategy,omitzero"`
	HealthCheckExprs []v1alpha1.HealthCheck `json:"healthCheckExprs,omitempty"`
	DriftDetection   DriftDetection         `json:"driftDetection,omitzero"`

	Install   Install   `json:"install,omitzero"`
	Upgrade   Upgrade   `json:"upgrade,omitzero"`
	Test      Test      `json:"test,omitzero"`
	Rollback  Rollback  `json:"rollback,omitzero"`
	Uninstall Uninstall `json:"uninstall,omitzero"`

	// Unknown has the paths of the fields that these types lack, such as those of a newer Flux.
	Unknown []string `json:"-"`
}

// UnmarshalJSON fills in Unknown.
func (s *HelmReleaseSpec) UnmarshalJSON(text []byte) error {
	type plain HelmReleaseSpec
	*s = HelmReleaseSpec{}
	unknown, err := strictjson.UnmarshalStrict(text, (*plain)(s), strictjson.DisallowUnknownFields)
	for _, field := range unknown {
		s.Unknown = append(s.Unknown, "spec."+field.(strictjson.FieldError).FieldPath()) //nolint:errorlint // Each is one.
	}
	return err
}

// ReleaseName is the declared name of the Helm release. One that is too long for Helm ends in a hash.
func (h *HelmRelease) ReleaseName() string {
	const longest, hashDigits = 53, 12
	name := h.Name
	if target := h.Spec.TargetNamespace; target != "" {
		name = target + "-" + name
	}
	if name = cmp.Or(h.Spec.ReleaseName, name); len(name) <= longest {
		return name
	}
	return fmt.Sprintf("%s-%x", name[:longest-hashDigits-1], sha256.Sum256([]byte(name)))[:longest]
}

// ChartTemplate describes the HelmChart that is kept for a HelmRelease, beside its source.
type ChartTemplate struct {
	Metadata Metadata          `json:"metadata,omitzero"`
	Spec     ChartTemplateSpec `json:"spec"`
}

// ChartTemplateSpec is the spec of that HelmChart, but for the source's namespace and an optional interval.
type ChartTemplateSpec struct {
	sourcev1.ChartSelection `json:",inline"`

	SourceRef Reference        `json:"sourceRef"`
	Interval  *metav1.Duration `json:"interval,omitempty"`
}

// Reference names an object of source-controller's.
type Reference struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	Namespace  string `json:"namespace,omitempty"`
}

// KubeConfig says how to reach another cluster.
type KubeConfig struct {
	SecretRef    *SecretKey          `json:"secretRef,omitempty"`
	ConfigMapRef *v1alpha1.SecretRef `json:"configMapRef,omitempty"`
}

// SecretKey names an entry of a Secret.
type SecretKey struct {
	Name string `json:"name"`
	Key  string `json:"key,omitempty"`
}

// Dependency is a HelmRelease that must be ready first.
type Dependency struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
	ReadyExpr string `json:"readyExpr,omitempty"`
}

// ValuesReference takes values from a Secret or ConfigMap.
type ValuesReference struct {
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	ValuesKey  string `json:"valuesKey,omitempty"`
	TargetPath string `json:"targetPath,omitempty"`
	Optional   bool   `json:"optional,omitempty"`
	Literal    bool   `json:"literal,omitempty"`
}

// WaitStrategy is named poller or legacy.
type WaitStrategy struct {
	Name string `json:"name"`
}

// DriftDetection has the mode enabled, warn or disabled.
type DriftDetection struct {
	Mode   string       `json:"mode,omitempty"`
	Ignore []IgnoreRule `json:"ignore,omitempty"`
}

// IgnoreRule leaves fields out of the comparison.
type IgnoreRule struct {
	Paths  []string  `json:"paths"`
	Target *Selector `json:"target,omitempty"`
}
