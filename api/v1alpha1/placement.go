package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// KubeConfig says how to reach another cluster.
type KubeConfig struct {
	// SecretRef names the kubeconfig, in a Secret in this namespace. Its current context is used.
	SecretRef SecretKeyRef `json:"secretRef"`
	// ServiceAccount is an account in that cluster to impersonate. Without it, the release acts as the kubeconfig's user.
	// +optional
	ServiceAccount *ServiceAccountRef `json:"serviceAccount,omitempty"`
}

// SecretKeyRef names an entry of a Secret in the namespace of the referring object.
type SecretKeyRef struct {
	// Name is the Secret's name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// Key is the entry to read. The default is value.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Key string `json:"key,omitempty"`
}

// ServiceAccountRef names a service account.
type ServiceAccountRef struct {
	// Namespace holds the account.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespace string `json:"namespace"`
	// Name is the account's name.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`
	// Optional impersonates no one while the account does not exist.
	// +optional
	Optional bool `json:"optional,omitempty"`
}

// Dependency names or selects Releases of one namespace.
//
// +kubebuilder:validation:XValidation:rule="has(self.name) != has(self.selector)",message="set exactly one of name and selector"
type Dependency struct {
	// Namespace holds them. It defaults to this object's. For another, a Release that is not trusted needs an account
	// that may get the one named, or list those selected. It holds back their uninstall only if that may update their finalizers.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// Name is a Release's name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Name string `json:"name,omitempty"`
	// Selector stands for every other Release with these labels. At least one must exist.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
}

// NamespaceMetadata is put on the target namespace with each operation. What else the namespace has is left alone.
type NamespaceMetadata struct {
	// Labels are set on the namespace.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations are set on the namespace.
	// +optional
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Kustomization is run over a chart's rendered objects, which come first among its resources.
type Kustomization struct {
	// Files maps the path of each file that it may read to the file's text.
	// +kubebuilder:validation:MinProperties=1
	Files map[string]string `json:"files"`
	// Dir is the folder among the files that holds kustomization.yaml. The default is the top.
	// +optional
	Dir string `json:"dir,omitempty"`
}
