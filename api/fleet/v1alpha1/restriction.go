package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// GitRepoRestriction limits the GitRepos of its namespace. The lists of several add up, and an empty total allows anything.
//
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name="Default-ServiceAccount",type=string,JSONPath=`.defaultServiceAccount`
// +kubebuilder:printcolumn:name="Allowed-ServiceAccounts",type=string,JSONPath=`.allowedServiceAccounts`
type GitRepoRestriction struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	GitRepoRules      `json:",inline"`

	// AllowedServiceAccounts lists what spec.serviceAccount may name.
	// +nullable
	AllowedServiceAccounts []string `json:"allowedServiceAccounts,omitempty"`
	// AllowedTargetNamespaces makes spec.targetNamespace required, and lists what it may name.
	// +nullable
	AllowedTargetNamespaces []string `json:"allowedTargetNamespaces,omitempty"`
	// AllowedTargetNamespaceSelector is not supported. While it is set, no GitRepo of the namespace is followed.
	// +nullable
	AllowedTargetNamespaceSelector *metav1.LabelSelector `json:"allowedTargetNamespaceSelector,omitempty"`
}

// GitRepoRestrictionList is a list of GitRepoRestrictions.
//
// +kubebuilder:object:root=true
type GitRepoRestrictionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []GitRepoRestriction `json:"items"`
}

// GitRepoRules are common to a GitRepoRestriction and a Policy.
type GitRepoRules struct {
	// DefaultServiceAccount is written to each GitRepo that has no spec.serviceAccount.
	// +nullable
	DefaultServiceAccount string `json:"defaultServiceAccount,omitempty"`
	// DefaultClientSecretName is written to each GitRepo that has no spec.clientSecretName.
	// +nullable
	DefaultClientSecretName string `json:"defaultClientSecretName,omitempty"`
	// AllowedClientSecretNames lists what spec.clientSecretName may name.
	// +nullable
	AllowedClientSecretNames []string `json:"allowedClientSecretNames,omitempty"`
	// AllowedRepoPatterns are regular expressions for spec.repo.
	// A Policy's must match all of it, and a GitRepoRestriction's any part.
	// +nullable
	AllowedRepoPatterns []string `json:"allowedRepoPatterns,omitempty"`
}

// Policy limits the GitRepos and HelmOps of its namespace. It adds up with others, and with GitRepoRestrictions.
//
// +kubebuilder:object:root=true
type Policy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// RequireServiceAccount refuses a GitRepo or HelmOp that has no spec.serviceAccount and gets no default.
	RequireServiceAccount bool `json:"requireServiceAccount,omitempty"`
	// AllowedServiceAccounts lists the accounts that a GitRepo, a fleet.yaml or a HelmOp may name.
	// +nullable
	AllowedServiceAccounts []string `json:"allowedServiceAccounts,omitempty"`
	// AllowNamespaceCreation lets bundles create their namespaces although an account is required.
	AllowNamespaceCreation bool `json:"allowNamespaceCreation,omitempty"`
	// GitRepo holds defaults and further limits for GitRepos.
	// +optional
	GitRepo GitRepoRules `json:"gitRepo,omitzero"`
	// HelmOp holds defaults and further limits for HelmOps.
	// +optional
	HelmOp HelmOpRules `json:"helmOp,omitzero"`
}

// HelmOpRules are a Policy's for HelmOps. Their defaults are not written to the spec.
type HelmOpRules struct {
	// DefaultServiceAccount serves each HelmOp that has no spec.serviceAccount.
	// +nullable
	DefaultServiceAccount string `json:"defaultServiceAccount,omitempty"`
	// DefaultHelmSecretName serves each HelmOp that has no spec.helmSecretName.
	// +nullable
	DefaultHelmSecretName string `json:"defaultHelmSecretName,omitempty"`
	// AllowedHelmSecretNames lists what spec.helmSecretName may name.
	// +nullable
	AllowedHelmSecretNames []string `json:"allowedHelmSecretNames,omitempty"`
	// AllowedHelmRepoPatterns are regular expressions, one of which must match all of each helm.repo that is set.
	// An address in helm.chart must match one too, whole or by its folder.
	// +nullable
	AllowedHelmRepoPatterns []string `json:"allowedHelmRepoPatterns,omitempty"`
	// AllowedChartPatterns are the same for helm.chart.
	// +nullable
	AllowedChartPatterns []string `json:"allowedChartPatterns,omitempty"`
}

// PolicyList is a list of Policies.
//
// +kubebuilder:object:root=true
type PolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Policy `json:"items"`
}
