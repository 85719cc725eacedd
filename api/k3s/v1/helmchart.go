package v1

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// HelmChart declares a Helm release that has the same name as this object.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=hc
// +kubebuilder:printcolumn:name="Repo",type=string,JSONPath=`.spec.repo`
// +kubebuilder:printcolumn:name="Chart",type=string,JSONPath=`.spec.chart`
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.spec.version`
// +kubebuilder:printcolumn:name="TargetNamespace",type=string,JSONPath=`.spec.targetNamespace`
// +kubebuilder:printcolumn:name="Bootstrap",type=boolean,JSONPath=`.spec.bootstrap`
// +kubebuilder:printcolumn:name="Failed",type=string,JSONPath=`.status.conditions[?(@.type=="Failed")].status`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type HelmChart struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the release that is wanted.
	// +optional
	Spec HelmChartSpec `json:"spec,omitzero"`
	// Status is a report on it.
	// +optional
	Status HelmChartStatus `json:"status,omitzero"`
}

// HelmChartList is a list of HelmCharts.
//
// +kubebuilder:object:root=true
type HelmChartList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []HelmChart `json:"items"`
}

// HelmChartSpec describes a release. Each Secret or ConfigMap that it names is in the HelmChart's namespace.
type HelmChartSpec struct {
	// Chart is a name in repo, the URL of an archive, an oci:// reference, or stable/NAME.
	// In a URL, %{KUBERNETES_API}% stands for the API server's host and port.
	Chart string `json:"chart,omitempty"`
	// Repo is the address of the repository in which chart is a name.
	Repo string `json:"repo,omitempty"`
	// Version is a version or a range. Without it, the newest stable version is chosen and then kept.
	Version string `json:"version,omitempty"`
	// ChartContent is a .tgz in base64. With it, chart, repo and version have no effect.
	ChartContent string `json:"chartContent,omitempty"`

	// TargetNamespace holds the release and its records. The default is the HelmChart's namespace.
	// Once there is a release, a change stops the chart until it is undone.
	TargetNamespace string `json:"targetNamespace,omitempty"`
	// CreateNamespace makes the target namespace if it is missing.
	CreateNamespace bool `json:"createNamespace,omitempty"`
	// Driver is the kind of object that holds Helm's records.
	// +kubebuilder:validation:Enum=secret;configmap
	// +kubebuilder:default=secret
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="driver cannot change, because Helm cannot move a release's records; create another HelmChart"
	Driver string `json:"driver,omitempty"`

	ValueSources `json:",inline"`
	// Set assigns single values, above all other sources. A key is a path as in helm --set.
	// Integers, "true", "false" and "null" keep their type, and all else is a string.
	Set map[string]intstr.IntOrString `json:"set,omitempty"`

	// Timeout is a duration that bounds the wait for each hook. The default is 5m.
	Timeout string `json:"timeout,omitempty"`
	// FailurePolicy says what follows a failed revision. Both reinstall, the default, and retry
	// try again in place. With abort, the chart waits for an edit or for pawl retry.
	FailurePolicy FailurePolicy `json:"failurePolicy,omitempty"`
	// BackOffLimit is how many times a failed revision is tried again. The default, and the most that counts, is 12.
	BackOffLimit *int32 `json:"backOffLimit,omitempty"`
	// TakeOwnership lets the release claim existing objects that are not marked as its own.
	TakeOwnership bool `json:"takeOwnership,omitempty"`
	// ServerSide is "true" to treat conflicts as server-side apply does, and "false" to
	// treat them as client-side Helm does. The default, "auto", follows the last revision, and installs as "true".
	ServerSide ServerSide `json:"serverSide,omitempty"`
	// ForceConflicts lets the chart win the fields that someone else has changed.
	ForceConflicts bool `json:"forceConflicts,omitempty"`
	// HelmVersion must be empty or v3, and has no effect.
	HelmVersion string `json:"helmVersion,omitempty"`

	// AuthSecret has the login for repo: username and password, or else tls.crt and tls.key.
	AuthSecret *Reference `json:"authSecret,omitempty"`
	// AuthPassCredentials also sends that login to other hosts that the repository points to.
	AuthPassCredentials bool `json:"authPassCredentials,omitempty"`
	// DockerRegistrySecret has the login for an OCI registry, in its key .dockerconfigjson.
	DockerRegistrySecret *Reference `json:"dockerRegistrySecret,omitempty"`
	// RepoCA is PEM: more authorities to trust when the chart is fetched.
	RepoCA string `json:"repoCA,omitempty"`
	// RepoCAConfigMap has more such authorities, under any keys.
	RepoCAConfigMap *Reference `json:"repoCAConfigMap,omitempty"`
	// InsecureSkipTLSVerify accepts any certificate from the chart's server.
	InsecureSkipTLSVerify bool `json:"insecureSkipTLSVerify,omitempty"`
	// PlainHTTP reaches an OCI registry without TLS.
	PlainHTTP bool `json:"plainHTTP,omitempty"`

	// Bootstrap has no effect, because Pawl runs Helm in no Job.
	Bootstrap bool `json:"bootstrap,omitempty"`
	// JobImage has no effect, because Pawl runs Helm in no Job.
	JobImage string `json:"jobImage,omitempty"`
	// PodSecurityContext has no effect, because Pawl runs Helm in no Job.
	// +kubebuilder:pruning:PreserveUnknownFields
	PodSecurityContext *runtime.RawExtension `json:"podSecurityContext,omitempty"`
	// SecurityContext has no effect, because Pawl runs Helm in no Job.
	// +kubebuilder:pruning:PreserveUnknownFields
	SecurityContext *runtime.RawExtension `json:"securityContext,omitempty"`
}

// ValueSources are the layers of values that both kinds have, weakest first.
type ValueSources struct {
	// ValuesContent is the text of a values file.
	ValuesContent string `json:"valuesContent,omitempty"`
	// Values are merged over valuesContent.
	Values *apiextensionsv1.JSON `json:"values,omitempty"`
	// ValuesSecrets are merged over values, in order.
	ValuesSecrets []ValuesSecret `json:"valuesSecrets,omitempty"`
}

// ValuesSecret names values files in a Secret.
type ValuesSecret struct {
	// Name is the Secret's name.
	Name string `json:"name,omitempty"`
	// Keys each hold one file, and are merged in order.
	Keys []string `json:"keys,omitempty"`
	// IgnoreUpdates lets the Secret be missing, and keeps a change of it from causing an upgrade.
	IgnoreUpdates bool `json:"ignoreUpdates,omitempty"`
}

// Reference names an object in the HelmChart's namespace.
type Reference struct {
	// Name is the object's name.
	Name string `json:"name,omitempty"`
}

// FailurePolicy says what follows a failed revision.
// +kubebuilder:validation:Enum=reinstall;abort;retry
type FailurePolicy string

// The failure policies.
const (
	FailureReinstall FailurePolicy = "reinstall"
	FailureAbort     FailurePolicy = "abort"
	FailureRetry     FailurePolicy = "retry"
)

// ServerSide chooses the rules by which objects are applied.
// +kubebuilder:validation:Enum="true";"false";"auto"
type ServerSide string

// The choices of ServerSide.
const (
	ServerSideTrue  ServerSide = "true"
	ServerSideFalse ServerSide = "false"
	ServerSideAuto  ServerSide = "auto"
)

// DriverConfigMap keeps Helm's records in ConfigMaps.
const DriverConfigMap = "configmap"
