package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Cluster is a cluster that the GitRepos of its namespace can deploy to.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Bundles-Ready",type=string,JSONPath=`.status.display.readyBundles`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type Cluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says how to reach the cluster.
	// +optional
	Spec ClusterSpec `json:"spec,omitzero"`
	// Status is a report on its releases.
	// +optional
	Status ClusterStatus `json:"status,omitzero"`
}

// ClusterList is a list of Clusters.
//
// +kubebuilder:object:root=true
type ClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Cluster `json:"items"`
}

// ClusterSpec describes a cluster.
type ClusterSpec struct {
	// KubeConfigSecret names the Secret whose key value holds the cluster's kubeconfig.
	// +nullable
	KubeConfigSecret string `json:"kubeConfigSecret,omitempty"`
	// KubeConfigSecretNamespace holds that Secret. The default is the Cluster's namespace.
	// +nullable
	KubeConfigSecretNamespace string `json:"kubeConfigSecretNamespace,omitempty"`
	// TemplateValues are what fleet.yaml reads as .ClusterValues.
	// +kubebuilder:pruning:PreserveUnknownFields
	// +nullable
	TemplateValues *runtime.RawExtension `json:"templateValues,omitempty"`
	// Paused holds every change back from this cluster.
	Paused bool `json:"paused,omitempty"`
	// AgentNamespace holds the service accounts that bundles name. The default is cattle-fleet-system.
	// +nullable
	AgentNamespace string `json:"agentNamespace,omitempty"`

	AgentSettings `json:",inline"`
}

// AgentSettings configure Fleet's agent. Pawl runs none, and keeps them only for a return to Fleet.
type AgentSettings struct {
	// +nullable
	ClientID                string `json:"clientID,omitempty"`
	RedeployAgentGeneration int64  `json:"redeployAgentGeneration,omitempty"`
	// +nullable
	PrivateRepoURL string `json:"privateRepoURL,omitempty"`
	// +nullable
	HostNetwork *bool `json:"hostNetwork,omitempty"`
	// +nullable
	AgentEnvVars []runtime.RawExtension `json:"agentEnvVars,omitempty"`
	// +nullable
	AgentTolerations []runtime.RawExtension `json:"agentTolerations,omitempty"`
	// +nullable
	AgentPullSecrets []runtime.RawExtension `json:"agentPullSecrets,omitempty"`
	// +nullable
	AgentAffinity *runtime.RawExtension `json:"agentAffinity,omitempty"`
	// +nullable
	AgentResources *runtime.RawExtension `json:"agentResources,omitempty"`
	// +nullable
	AgentSchedulingCustomization *runtime.RawExtension `json:"agentSchedulingCustomization,omitempty"`
}

// ClusterStatus reports on the releases of a cluster.
//
// +kubebuilder:pruning:PreserveUnknownFields
type ClusterStatus struct {
	// ReadyGitRepos counts the GitRepos whose bundles are all ready here.
	// +optional
	ReadyGitRepos int `json:"readyGitRepos"`
	// DesiredReadyGitRepos counts the GitRepos that deploy here.
	// +optional
	DesiredReadyGitRepos int `json:"desiredReadyGitRepos"`
	// ReadyHelmOps counts the HelmOps that are ready here.
	// +optional
	ReadyHelmOps int `json:"readyHelmOps"`
	// DesiredReadyHelmOps counts the HelmOps that deploy here.
	// +optional
	DesiredReadyHelmOps int `json:"desiredReadyHelmOps"`
	// Summary counts the releases by state.
	// +optional
	Summary Summary `json:"summary,omitzero"`
	// Display is the report in short.
	// +optional
	Display ClusterDisplay `json:"display,omitzero"`
	// Conditions holds Ready.
	Conditions []Condition `json:"conditions,omitempty"`
}

// ClusterDisplay is a Cluster's status in short.
type ClusterDisplay struct {
	// ReadyBundles is READY/ALL.
	ReadyBundles string `json:"readyBundles,omitempty"`
	// State is the worst of the bundles' states, unless all are ready.
	State string `json:"state,omitempty"`
}
