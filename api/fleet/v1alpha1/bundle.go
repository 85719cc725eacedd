package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// BundleOptions say how a bundle is deployed. A fleet.yaml and a HelmOp have them at the top level, and for each target.
type BundleOptions struct {
	// DefaultNamespace holds the release, and each object that names no namespace. The default is default.
	// +nullable
	DefaultNamespace string `json:"defaultNamespace,omitempty"`
	// Namespace holds the release and all of its objects, none of which may be cluster-wide.
	// +nullable
	Namespace string `json:"namespace,omitempty"`
	// CreateNamespace, if false, leaves it to others to create the release's namespace.
	// +nullable
	CreateNamespace *bool `json:"createNamespace,omitempty"`
	// NamespaceLabels are put on the release's namespace.
	// +nullable
	NamespaceLabels map[string]string `json:"namespaceLabels,omitempty"`
	// NamespaceAnnotations are put on the release's namespace.
	// +nullable
	NamespaceAnnotations map[string]string `json:"namespaceAnnotations,omitempty"`
	// ServiceAccount is the account to act as in each cluster, in the namespace that Fleet's agent had there.
	// +nullable
	ServiceAccount string `json:"serviceAccount,omitempty"`

	// Helm names the chart, and holds its values.
	Helm *HelmOptions `json:"helm,omitempty"`
	// Kustomize is for a bundle with files, and has no effect in a HelmOp.
	// +nullable
	// +optional
	Kustomize KustomizeOptions `json:"kustomize,omitzero"`
	// YAML is for a bundle with files, and has no effect in a HelmOp.
	// +nullable
	// +optional
	YAML YAMLOptions `json:"yaml,omitzero"`

	// Diff says what does not count as drift.
	// +nullable
	// +optional
	Diff DiffOptions `json:"diff,omitzero"`
	// CorrectDrift undoes changes that others make to the objects.
	CorrectDrift *CorrectDrift `json:"correctDrift,omitempty"`
	// ForceSyncGeneration upgrades each release once whenever it changes. A target's is not supported.
	ForceSyncGeneration int64 `json:"forceSyncGeneration,omitempty"`
	// KeepResources leaves the objects running when the bundle is removed.
	KeepResources bool `json:"keepResources,omitempty"`
	// DeleteCRDResources lets an uninstall or upgrade delete the CRDs among the chart's templates.
	DeleteCRDResources bool `json:"deleteCRDResources,omitempty"`

	// DeleteNamespace is not supported: Pawl never deletes a namespace that a chart does not hold.
	DeleteNamespace bool `json:"deleteNamespace,omitempty"`
	// Ignore is not supported.
	// +nullable
	// +optional
	Ignore IgnoreOptions `json:"ignore,omitzero"`
	// DownstreamResources is not supported: Pawl copies no Secret or ConfigMap to a cluster.
	DownstreamResources []Unread `json:"downstreamResources,omitempty"`
	// AllowedTargetNamespaceSelector is not supported.
	// +nullable
	AllowedTargetNamespaceSelector *Unread `json:"allowedTargetNamespaceSelector,omitempty"`
	// Overwrites is for Fleet's own use, and is not supported.
	Overwrites []Unread `json:"overwrites,omitempty"`
}

// Unread is an object whose presence is reported, and whose content is kept for Fleet.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Unread struct{}

// HelmOptions describe a Helm release.
type HelmOptions struct {
	// Chart is a chart's name in repo, or the address of a .tgz. It stays empty for a registry.
	// +nullable
	Chart string `json:"chart,omitempty"`
	// Repo is a chart repository's address, or the oci:// address of a chart.
	// +nullable
	Repo string `json:"repo,omitempty"`
	// Version is a version or a range. The default is the newest stable one.
	// +nullable
	Version string `json:"version,omitempty"`
	// ReleaseName is the Helm release's name. The default follows from the bundle's.
	// +nullable
	ReleaseName string `json:"releaseName,omitempty"`

	// Values go to the chart, once each ${ } in them has been filled in for the cluster.
	// +nullable
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Values Values `json:"values,omitempty"`
	// ValuesFiles is for a bundle with files, and has no effect in a HelmOp.
	// +nullable
	ValuesFiles []string `json:"valuesFiles,omitempty"`
	// TemplateValues are templates of YAML, each of which replaces one top-level value.
	// +nullable
	TemplateValues map[string]string `json:"templateValues,omitempty"`
	// ValuesFrom are read in each cluster, and win over all other values.
	// +nullable
	ValuesFrom []ValuesFrom `json:"valuesFrom,omitempty"`
	// DisablePreProcess leaves ${ } as it is, and templateValues unused.
	DisablePreProcess bool `json:"disablePreProcess,omitempty"`

	// TimeoutSeconds limits each hook, and the wait for the objects. With 0, a hook has 15 minutes and the wait no limit.
	TimeoutSeconds int64 `json:"timeoutSeconds,omitempty"`
	// WaitForJobs makes that wait cover Jobs.
	WaitForJobs bool `json:"waitForJobs,omitempty"`
	// Atomic rolls a failed upgrade back.
	Atomic bool `json:"atomic,omitempty"`
	// Force makes an object anew when it cannot be changed in place.
	Force bool `json:"force,omitempty"`
	// TakeOwnership takes over objects that exist and are not the release's.
	TakeOwnership bool `json:"takeOwnership,omitempty"`
	// MaxHistory is how many revisions are kept. The default is 2.
	MaxHistory int64 `json:"maxHistory,omitempty"`
	// SkipSchemaValidation does not check the values against the chart's schema.
	SkipSchemaValidation bool `json:"skipSchemaValidation,omitempty"`
	// DisableDependencyUpdate fetches no subcharts, which a packaged chart never needs.
	DisableDependencyUpdate bool `json:"disableDependencyUpdate,omitempty"`
	// DisableDNS keeps templates from looking up hosts, as Pawl always does.
	DisableDNS bool `json:"disableDNS,omitempty"`
}

// Values are a chart's, as decoded from JSON.
//
// +kubebuilder:object:generate=false
type Values map[string]any

// DeepCopy stands in for the generated one, which cannot copy an any.
func (v Values) DeepCopy() Values { return runtime.DeepCopyJSON(v) }

// DeepCopyInto is DeepCopy for generated code.
func (v Values) DeepCopyInto(out *Values) { *out = v.DeepCopy() }

// ValuesFrom names values in a cluster. With both fields, the Secret's win.
type ValuesFrom struct {
	// ConfigMap names an entry of a ConfigMap.
	// +nullable
	ConfigMap *KeyRef `json:"configMapKeyRef,omitempty"`
	// Secret names an entry of a Secret.
	// +nullable
	Secret *KeyRef `json:"secretKeyRef,omitempty"`
}

// KeyRef names an entry that holds YAML.
type KeyRef struct {
	// Name is the object's.
	// +nullable
	Name string `json:"name,omitempty"`
	// Namespace is the object's. The default is the release's.
	// +nullable
	Namespace string `json:"namespace,omitempty"`
	// Key is the entry's. The default is values.yaml.
	// +nullable
	Key string `json:"key,omitempty"`
}

// KustomizeOptions choose a Kustomization.
type KustomizeOptions struct {
	// Dir is its folder in the bundle.
	// +nullable
	Dir string `json:"dir,omitempty"`
}

// YAMLOptions change a bundle of plain YAML.
type YAMLOptions struct {
	// Overlays are folders under overlays/, applied in order.
	// +nullable
	Overlays []string `json:"overlays,omitempty"`
}

// IgnoreOptions are kept for Fleet.
type IgnoreOptions struct {
	// Conditions is not supported: it would leave some out of an object's health.
	// +nullable
	Conditions []Unread `json:"conditions,omitempty"`
}

// DiffOptions limit what counts as drift.
type DiffOptions struct {
	// ComparePatches each hide something of the objects that they match.
	// +nullable
	ComparePatches []ComparePatch `json:"comparePatches,omitempty"`
}

// ComparePatch hides fields, or the absence of objects.
type ComparePatch struct {
	ObjectMatch `json:",inline"`
	// JSONPointers are the fields to hide, such as /spec/replicas.
	// +nullable
	JSONPointers []string `json:"jsonPointers,omitempty"`
	// Operations say the same in the form of a JSON patch.
	// +nullable
	Operations []Operation `json:"operations,omitempty"`
}

// ObjectMatch matches objects of one kind.
type ObjectMatch struct {
	// APIVersion gives their group. Any version matches.
	// +nullable
	APIVersion string `json:"apiVersion,omitempty"`
	// Kind is theirs.
	// +nullable
	Kind string `json:"kind,omitempty"`
	// Namespace, if set, is theirs.
	// +nullable
	Namespace string `json:"namespace,omitempty"`
	// Name, if set, is theirs. For the operation ignore, it is a regular expression.
	// +nullable
	Name string `json:"name,omitempty"`
}

// Operation hides one thing.
type Operation struct {
	// Op is remove, replace or add to hide path, or ignore to hide that the object is missing.
	// +nullable
	Op string `json:"op,omitempty"`
	// Path is a JSON pointer.
	// +nullable
	Path string `json:"path,omitempty"`
	// Value makes no difference, since path is hidden whatever it holds.
	// +nullable
	Value string `json:"value,omitempty"`
}

// Dependency matches the bundles that meet both of its criteria: those of GitRepos, and HelmOps.
type Dependency struct {
	// Name is a bundle's. A HelmOp's bundle has the HelmOp's name.
	// +nullable
	Name string `json:"name,omitempty"`
	// Selector matches a bundle's labels.
	// +nullable
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// AcceptedStates may list Ready and Modified, which Pawl always accepts. Others are not supported.
	// +nullable
	AcceptedStates []State `json:"acceptedStates,omitempty"`
}

// RolloutStrategy paces a change across clusters. Each amount is a number, or a percentage such as 25%.
type RolloutStrategy struct {
	// MaxUnavailable is how many clusters may be changing or not ready. The default is all.
	// +nullable
	// +kubebuilder:validation:XValidation:rule="type(self) in [int] ? self >= 0 && self < 1000000000 : true",message="is out of range"
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
	// MaxUnavailablePartitions is how many partitions may fail before the rollout stops. The default is 0.
	// +nullable
	// +kubebuilder:validation:XValidation:rule="type(self) in [int] ? self >= 0 && self < 1000000000 : true",message="is out of range"
	MaxUnavailablePartitions *intstr.IntOrString `json:"maxUnavailablePartitions,omitempty"`
	// AutoPartitionSize is the size of each partition if none is listed. The default is 25%.
	// +nullable
	// +kubebuilder:validation:XValidation:rule="type(self) in [int] ? self >= 0 && self < 1000000000 : true",message="is out of range"
	AutoPartitionSize *intstr.IntOrString `json:"autoPartitionSize,omitempty"`
	// AutoPartitionThreshold is the number of clusters from which they are divided like that. The default is 200.
	// +nullable
	AutoPartitionThreshold *int `json:"autoPartitionThreshold,omitempty"`
	// MaxNew is not supported: a new cluster gets the bundle as soon as its partition does.
	// +nullable
	MaxNew *int `json:"maxNew,omitempty"`
	// Partitions take a change in order. A cluster that is in none gets nothing.
	// +nullable
	// +kubebuilder:validation:MaxItems=1000
	Partitions []Partition `json:"partitions,omitempty"`
}

// Partition is one stage of a rollout.
type Partition struct {
	GitTarget `json:",inline"`
	// MaxUnavailable is how many of its clusters may be changing or not ready. The default is the strategy's.
	// +kubebuilder:validation:XValidation:rule="type(self) in [int] ? self >= 0 && self < 1000000000 : true",message="is out of range"
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
}
