package v1alpha1

// GitSource names a folder of a Git repository, and says how it becomes a chart.
type GitSource struct {
	// URL is the repository's address: https://, http://, ssh:// or user@host:path.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:Pattern=`^((https?|ssh)://.+|[^/:]+:/?[^/:].*)$`
	URL string `json:"url"`
	// Ref selects a commit. The default is the repository's default branch.
	// +nullable
	// +optional
	Ref GitRef `json:"ref,omitzero"`
	// Root is the folder outside which nothing is read, not even through a link. The other paths are relative to it.
	// The default is the top of the repository.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	Root string `json:"root,omitempty"`
	// Path is the folder that holds the chart, the Kustomization or the YAML. The default is the root.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	Path string `json:"path,omitempty"`
	// Format says what the folder holds.
	// Without it, Chart.yaml means Chart, a kustomization file means Kustomize, and anything else YAML.
	// +optional
	Format GitFormat `json:"format,omitempty"`
	// Exclude hides files, whatever the format.
	// +nullable
	// +optional
	Exclude GitExclude `json:"exclude,omitzero"`
	// Overlays are folders that are laid over plain YAML, in order, even if exclude.paths covers them.
	// A file adds or replaces the one with its path, and NAME_patch.yaml patches NAME.yaml.
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	// +optional
	Overlays []string `json:"overlays,omitempty"`
	// RenderTemplates passes the templates/ folder at the top of plain YAML through Helm, with the release's values.
	// +optional
	RenderTemplates bool `json:"renderTemplates,omitempty"`
	// ChartName names the chart that is made from a Kustomization or plain YAML. The default is the release's name.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9][-A-Za-z0-9_.]*$`
	// +optional
	ChartName string `json:"chartName,omitempty"`
	// Dependencies says how to get the subcharts that a chart lists and its charts/ folder lacks.
	// +nullable
	// +optional
	Dependencies GitDependencies `json:"dependencies,omitzero"`
	// FleetRules reads the folder as Fleet would. A file:// dependency may then lie outside the root, unpacked subcharts get
	// their dependencies too, one that skip leaves absent is no error, and neither is a plain document without apiVersion.
	// +optional
	FleetRules bool `json:"fleetRules,omitempty"`
	// WebhookSecretRef names a Secret in this namespace whose key token signs the Git host's push notifications.
	// Without it, they are ignored.
	// +optional
	WebhookSecretRef *SecretRef `json:"webhookSecretRef,omitempty"`
}

// GitRef selects a commit.
//
// +kubebuilder:validation:XValidation:rule="!has(self.branch) || !has(self.tag)",message="set only one of branch and tag"
type GitRef struct {
	// Branch is followed at each interval.
	// +kubebuilder:validation:MaxLength=255
	// +optional
	Branch string `json:"branch,omitempty"`
	// Tag is followed at each interval, in case it is moved.
	// +kubebuilder:validation:MaxLength=255
	// +optional
	Tag string `json:"tag,omitempty"`
	// Commit is a full hash. It wins over branch and tag.
	// +kubebuilder:validation:Pattern=`^[0-9a-f]{40}$`
	// +optional
	Commit string `json:"commit,omitempty"`
}

// GitFormat is what a folder holds.
// +kubebuilder:validation:Enum=Chart;Kustomize;YAML
type GitFormat string

// The formats of a folder.
const (
	FormatChart     GitFormat = "Chart"
	FormatKustomize GitFormat = "Kustomize"
	FormatYAML      GitFormat = "YAML"
)

// GitExclude hides files and folders below the root. A folder takes all that it holds with it.
type GitExclude struct {
	// Hidden hides whatever has a name that starts with a dot.
	// +optional
	Hidden bool `json:"hidden,omitempty"`
	// Paths are files or folders.
	// +kubebuilder:validation:MaxItems=256
	// +listType=atomic
	// +optional
	Paths []string `json:"paths,omitempty"`
	// Names hides the files with these names, in any folder.
	// +kubebuilder:validation:MaxItems=256
	// +listType=atomic
	// +optional
	Names []string `json:"names,omitempty"`
	// FoldersWith hides each folder below path that holds a file with one of these names.
	// +kubebuilder:validation:MaxItems=16
	// +listType=atomic
	// +optional
	FoldersWith []string `json:"foldersWith,omitempty"`
	// IgnoreFile is the name of files, such as .fleetignore, that list patterns for the names to hide in their folder and below.
	// +kubebuilder:validation:MaxLength=255
	// +optional
	IgnoreFile string `json:"ignoreFile,omitempty"`
}

// GitDependencies says how to get a chart's subcharts. The repository's own credentials are never used for them.
//
// +kubebuilder:validation:XValidation:rule="!has(self.secretRef) || has(self.urlPattern)",message="secretRef needs urlPattern, which says where the credentials may go"
type GitDependencies struct {
	// Skip gets none, so the chart must hold them all.
	// +optional
	Skip bool `json:"skip,omitempty"`
	// URLPattern is a regular expression for the start of a dependency's repository address.
	// The fields below apply only to those that match, or to all without it.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	URLPattern string `json:"urlPattern,omitempty"`
	// SecretRef names a Secret in this namespace with credentials, a CA or a proxy.
	// +optional
	SecretRef *SecretRef `json:"secretRef,omitempty"`
	// PlainHTTP reaches a registry without TLS.
	// +optional
	PlainHTTP bool `json:"plainHTTP,omitempty"`
	// InsecureSkipTLSVerify accepts any certificate.
	// +optional
	InsecureSkipTLSVerify bool `json:"insecureSkipTLSVerify,omitempty"`
}
