package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// GitRepo deploys the bundles of a Git repository to Clusters in its namespace.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:path=gitrepos,categories=fleet
// +kubebuilder:printcolumn:name="Repo",type=string,JSONPath=`.spec.repo`
// +kubebuilder:printcolumn:name="Commit",type=string,JSONPath=`.status.commit`
// +kubebuilder:printcolumn:name="BundleDeployments-Ready",type=string,JSONPath=`.status.display.readyBundleDeployments`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type GitRepo struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says what to read and where it goes.
	// +optional
	Spec GitRepoSpec `json:"spec,omitzero"`
	// Status is a report on it.
	// +optional
	Status GitRepoStatus `json:"status,omitzero"`
}

// GitRepoList is a list of GitRepos.
//
// +kubebuilder:object:root=true
type GitRepoList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []GitRepo `json:"items"`
}

// GitRepoSpec describes a repository. Each Secret that it names is in the GitRepo's namespace.
type GitRepoSpec struct {
	// Repo is the repository's address, for HTTP, HTTPS or SSH.
	// +kubebuilder:validation:MinLength=1
	Repo string `json:"repo"`
	// Branch is followed as it moves. The default is master.
	// +nullable
	Branch string `json:"branch,omitempty"`
	// Revision is a commit or a tag, to use instead of a branch.
	// +nullable
	Revision string `json:"revision,omitempty"`
	// Paths are glob patterns for the folders to search for bundles. The default is the root.
	// +nullable
	Paths []string `json:"paths,omitempty"`
	// Bundles lists the bundles one by one, instead of searching paths.
	Bundles []BundlePath `json:"bundles,omitempty"`

	// Targets choose the Clusters: those that match any entry. The default is the ClusterGroup named default.
	Targets []GitTarget `json:"targets,omitempty"`
	// TargetNamespace takes every object of every bundle, whatever fleet.yaml says.
	// +nullable
	TargetNamespace string `json:"targetNamespace,omitempty"`
	// ServiceAccount is the account to act as in each cluster, in the namespace that Fleet's agent had there.
	// +nullable
	ServiceAccount string `json:"serviceAccount,omitempty"`

	// ClientSecretName names the Secret with the credentials for Git. The default is gitcredential, if that exists.
	// +nullable
	ClientSecretName string `json:"clientSecretName,omitempty"`
	// CABundle holds more certificate authorities to trust, as PEM in base64.
	// +nullable
	CABundle []byte `json:"caBundle,omitempty"`
	// InsecureSkipTLSVerify accepts any certificate from the Git server.
	InsecureSkipTLSVerify bool `json:"insecureSkipTLSVerify,omitempty"`
	// HelmSecretName names the Secret with the credentials for the chart repositories that helmRepoURLRegex matches.
	// +nullable
	HelmSecretName string `json:"helmSecretName,omitempty"`
	// HelmSecretNameForPaths names a Secret whose secrets-path.yaml has such credentials for each bundle's folder.
	// +nullable
	HelmSecretNameForPaths string `json:"helmSecretNameForPaths,omitempty"`
	// HelmRepoURLRegex must match the start of a chart's address for the credentials to be sent there.
	// +nullable
	HelmRepoURLRegex string `json:"helmRepoURLRegex,omitempty"`

	// PollingInterval is how often to look for a new commit. The default, and the meaning of 0, is 15s.
	// +nullable
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$`
	PollingInterval string `json:"pollingInterval,omitempty"`
	// DisablePolling looks for a new commit only after a webhook or a change to this spec.
	DisablePolling bool `json:"disablePolling,omitempty"`
	// WebhookSecret names the Secret that webhooks for this repository must be signed with.
	WebhookSecret string `json:"webhookSecret,omitempty"`
	// ForceSyncGeneration reads the repository again, and upgrades each release once, whenever it changes.
	ForceSyncGeneration int64 `json:"forceSyncGeneration,omitempty"`

	// Paused holds every change back from the clusters.
	Paused bool `json:"paused,omitempty"`
	// KeepResources leaves a bundle's objects running when the bundle, or this GitRepo, is removed.
	KeepResources bool `json:"keepResources,omitempty"`
	// CorrectDrift undoes changes that others make to the bundles' objects.
	CorrectDrift *CorrectDrift `json:"correctDrift,omitempty"`

	// DeleteNamespace is not supported: Pawl never deletes a namespace that a chart does not hold.
	DeleteNamespace bool `json:"deleteNamespace,omitempty"`
	// OCIRegistrySecret is not supported: Pawl stores no bundles.
	OCIRegistrySecret string `json:"ociRegistrySecret,omitempty"`
	// ImageScanInterval is not supported: Pawl scans no images.
	ImageScanInterval string `json:"imageScanInterval,omitempty"`
	// ImageScanCommit is not supported: Pawl never writes to a repository.
	ImageScanCommit *ImageScanCommit `json:"imageScanCommit,omitempty"`
}

// BundlePath names one bundle.
type BundlePath struct {
	// Base is the bundle's folder.
	Base string `json:"base,omitempty"`
	// Options is a file under base to read instead of fleet.yaml.
	// +nullable
	Options string `json:"options,omitempty"`
}

// GitTarget matches the Clusters that meet all of its criteria. With none, it matches nothing.
type GitTarget struct {
	// Name is a label for people.
	// +nullable
	Name string `json:"name,omitempty"`
	// ClusterName is a Cluster's name, or the name that Rancher shows for it.
	// +nullable
	ClusterName string `json:"clusterName,omitempty"`
	// ClusterSelector matches a Cluster's labels.
	// +nullable
	ClusterSelector *metav1.LabelSelector `json:"clusterSelector,omitempty"`
	// ClusterGroup is the name of a group that the Cluster is in.
	// +nullable
	ClusterGroup string `json:"clusterGroup,omitempty"`
	// ClusterGroupSelector matches the labels of a group that the Cluster is in.
	// +nullable
	ClusterGroupSelector *metav1.LabelSelector `json:"clusterGroupSelector,omitempty"`
}

// CorrectDrift says whether drift is repaired. A repair adds no revision and runs no hook.
type CorrectDrift struct {
	// Enabled turns repairs on.
	Enabled bool `json:"enabled,omitempty"`
	// Force lets an upgrade make an object anew when it cannot be changed in place.
	Force bool `json:"force,omitempty"`
	// KeepFailHistory has no effect, since a repair writes no history.
	KeepFailHistory bool `json:"keepFailHistory,omitempty"`
}

// ImageScanCommit is kept for Fleet.
type ImageScanCommit struct {
	AuthorName      string `json:"authorName,omitempty"`
	AuthorEmail     string `json:"authorEmail,omitempty"`
	MessageTemplate string `json:"messageTemplate,omitempty"`
}

// GitRepoStatus reports on a repository and on the releases that come from it.
//
// +kubebuilder:pruning:PreserveUnknownFields
type GitRepoStatus struct {
	BundlesStatus `json:",inline"`
	// ObservedGeneration is the generation that this report is about.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration"`
	// Commit is the newest one that was read.
	Commit string `json:"commit,omitempty"`
	// UpdateGeneration is kept apart from spec.forceSyncGeneration, so that a Fleet that returns reads the repository again.
	UpdateGeneration int64 `json:"updateGeneration,omitempty"`
	// PollingCommit is the last that Fleet's polls saw. Pawl clears it, since Fleet would go back to it.
	PollingCommit string `json:"pollingCommit,omitempty"`
	// WebhookCommit is the same for Fleet's webhook.
	WebhookCommit string `json:"webhookCommit,omitempty"`
}
