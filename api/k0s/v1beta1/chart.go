package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Chart declares a Helm release. Only those in kube-system are served.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Revision",type=integer,JSONPath=`.status.revision`
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Chart struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec ChartSpec `json:"spec,omitzero"`
	// +optional
	Status ChartStatus `json:"status,omitzero"`
}

// ChartList is a list of Charts.
//
// +kubebuilder:object:root=true
type ChartList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Chart `json:"items"`
}

// ChartSpec says what to install, and where.
type ChartSpec struct {
	// ChartName is REPOSITORY/CHART, an oci:// or https:// address, or a path on
	// Pawl's disk that begins with / or a dot.
	ChartName string `json:"chartName,omitempty"`
	// ReleaseName defaults to the Chart's name. A change after the first install moves nothing.
	ReleaseName string `json:"releaseName,omitempty"`
	// Namespace holds the release and is created if missing. It defaults to
	// "default". A change after the first install moves nothing.
	Namespace string `json:"namespace,omitempty"`
	// Version is exact, a range, or empty for the newest. A local chart ignores it.
	Version string `json:"version,omitempty"`
	// Values is the text of a values file.
	Values string `json:"values,omitempty"`
	// Timeout bounds each wait, as in 90s. Anything but a positive duration means 10m.
	Timeout string `json:"timeout,omitempty"`
	// ForceUpgrade makes an upgrade remove the fields that were added by hand. It defaults to true.
	// +nullable
	ForceUpgrade *bool `json:"forceUpgrade,omitempty"`
	// Order lets Charts with a lower number start first. None waits for another to finish.
	Order int `json:"order,omitempty"`
	// Repository, even if empty, is used in place of the repositories in the k0s configuration.
	Repository *Repository `json:"repository,omitempty"`
}

// Repository says where charts are, and how to reach them.
type Repository struct {
	// URL is the folder of an index.yaml, or oci://HOST.
	URL string `json:"url,omitempty"`
	// Username goes with Password, to this host only.
	Username string `json:"username,omitempty"`
	// Password is readable by all who may read the Chart; configFrom avoids that.
	Password string `json:"password,omitempty"`
	// CAFile is the path, on Pawl's disk, of the authorities to trust.
	CAFile string `json:"caFile,omitempty"`
	// CertFile is the path, on Pawl's disk, of a client certificate.
	CertFile string `json:"certFile,omitempty"`
	// KeyFile is the path, on Pawl's disk, of that certificate's key.
	KeyFile string `json:"keyFile,omitempty"`
	// Insecure accepts any server certificate.
	// +nullable
	Insecure *bool `json:"insecure,omitempty"`
	// ConfigFrom overrides the other fields, one by one.
	ConfigFrom *ConfigSource `json:"configFrom,omitempty"`
}

// ConfigSource points to a repository's settings.
type ConfigSource struct {
	// SecretRef names a Secret with any of the keys url, username, password, ca.crt, tls.crt, tls.key and insecure.
	SecretRef *SecretReference `json:"secretRef,omitempty"`
}

// SecretReference names a Secret.
type SecretReference struct {
	Name string `json:"name"`
	// Namespace defaults to the Chart's.
	Namespace string `json:"namespace,omitempty"`
}

// ChartStatus reports on the release. The CRD of k0s drops observedGeneration and conditions.
type ChartStatus struct {
	// ReleaseName is set once the release has been Ready.
	ReleaseName string `json:"releaseName,omitempty"`
	// Namespace is set along with ReleaseName.
	Namespace string `json:"namespace,omitempty"`
	// Version is that of the chart when the release was last Ready.
	Version string `json:"version,omitempty"`
	// AppVersion is that of the same chart.
	AppVersion string `json:"appVersion,omitempty"`
	// Revision is the newest Helm revision that has ended.
	Revision int64 `json:"revision,omitempty"`
	// ValuesHash is the SHA-256 of the declared release name followed by the values that were last tried.
	ValuesHash string `json:"valuesHash,omitempty"`
	// Updated is when the rest of this status last changed.
	Updated string `json:"updated,omitempty"`
	// Error is the last failure. It is cleared when the release is Ready.
	Error string `json:"error,omitempty"`
	// Status is the whole report in one line: "STATE (REASON) at generation N: MESSAGE".
	// A second line, "Unhealthy: MESSAGE", follows while the release's objects do not work.
	Status string `json:"status,omitempty"`
	// ObservedGeneration is the generation that this report is about.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions are Ready, Reconciling, Stalled, Drifted and Healthy.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
