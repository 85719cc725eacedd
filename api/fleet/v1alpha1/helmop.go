package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// HelmOp deploys one chart to Clusters in its namespace. It is a bundle that needs no Git repository.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:path=helmops,categories=fleet
// +kubebuilder:printcolumn:name="Repo",type=string,JSONPath=`.spec.helm.repo`
// +kubebuilder:printcolumn:name="Chart",type=string,JSONPath=`.spec.helm.chart`
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name="BundleDeployments-Ready",type=string,JSONPath=`.status.display.readyBundleDeployments`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type HelmOp struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says which chart goes where.
	// +optional
	Spec HelmOpSpec `json:"spec,omitzero"`
	// Status is a report on it.
	// +optional
	Status HelmOpStatus `json:"status,omitzero"`
}

// HelmOpList is a list of HelmOps.
//
// +kubebuilder:object:root=true
type HelmOpList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []HelmOp `json:"items"`
}

// HelmOpSpec describes a bundle. A field that is not supported stops the HelmOp while it is set.
type HelmOpSpec struct {
	BundleOptions `json:",inline"`

	// Targets choose the Clusters. The first entry that matches one decides its options.
	// The default is the ClusterGroup named default.
	Targets []HelmOpTarget `json:"targets,omitempty"`
	// RolloutStrategy paces a change across those Clusters.
	// +nullable
	// +optional
	RolloutStrategy RolloutStrategy `json:"rolloutStrategy,omitzero"`
	// DependsOn lists the bundles that must be ready on a cluster before this one changes there.
	// +nullable
	DependsOn []Dependency `json:"dependsOn,omitempty"`
	// Labels are the bundle's, for the selectors in the dependsOn of others.
	Labels map[string]string `json:"labels,omitempty"`
	// Paused holds every change back from the clusters.
	Paused bool `json:"paused,omitempty"`

	// HelmSecretName names the Secret, in this namespace, with the credentials for the chart.
	// +nullable
	HelmSecretName string `json:"helmSecretName,omitempty"`
	// InsecureSkipTLSVerify accepts any certificate from the chart's server.
	InsecureSkipTLSVerify bool `json:"insecureSkipTLSVerify,omitempty"`
	// PollingInterval is how often a range in helm.version is resolved again. Without it, or with 0, only an edit does that.
	// +nullable
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$`
	PollingInterval string `json:"pollingInterval,omitempty"`

	// TargetCustomizationMode has no effect, since only a Cluster's first target counts.
	// +kubebuilder:validation:Enum=FirstMatch;AllMatches
	TargetCustomizationMode string `json:"targetCustomizationMode,omitempty"`
	// Resources has no effect, since a HelmOp has no files.
	// +nullable
	Resources []Unread `json:"resources,omitempty"`
	// HelmOpOptions has no effect, since helmSecretName and insecureSkipTLSVerify take its place.
	// +nullable
	HelmOpOptions *Unread `json:"helmOpOptions,omitempty"`
	// TargetRestrictions is for Fleet's own use, and is not supported.
	TargetRestrictions []Unread `json:"targetRestrictions,omitempty"`
	// ContentsID is for Fleet's own use, and is not supported.
	// +nullable
	ContentsID string `json:"contentsId,omitempty"`
	// ValuesHash is for Fleet's own use, and is not supported.
	ValuesHash string `json:"valuesHash,omitempty"`
}

// HelmOpTarget matches the Clusters that meet all of its criteria, and lays its options over the HelmOp's for them.
type HelmOpTarget struct {
	GitTarget     `json:",inline"`
	BundleOptions `json:",inline"`
	// DoNotDeploy keeps the chart off those Clusters.
	DoNotDeploy bool `json:"doNotDeploy,omitempty"`
}

// HelmOpStatus reports on a chart and on its releases.
//
// +kubebuilder:pruning:PreserveUnknownFields
type HelmOpStatus struct {
	BundlesStatus `json:",inline"`
	// Version is what helm.version was last resolved to. A Fleet that returns goes on from it.
	Version string `json:"version,omitempty"`
}
