package v2

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Run holds the options that an install, an upgrade and a rollback share.
type Run struct {
	Timeout            *metav1.Duration `json:"timeout,omitempty"`
	DisableWait        bool             `json:"disableWait,omitempty"`
	DisableWaitForJobs bool             `json:"disableWaitForJobs,omitempty"`
	DisableHooks       bool             `json:"disableHooks,omitempty"`
}

// Deploy holds those that an install and an upgrade share.
type Deploy struct {
	Run `json:",inline"`

	Strategy                 Strategy    `json:"strategy,omitzero"`
	Remediation              Remediation `json:"remediation,omitzero"`
	DisableTakeOwnership     bool        `json:"disableTakeOwnership,omitempty"`
	DisableOpenAPIValidation bool        `json:"disableOpenAPIValidation,omitempty"`
	DisableSchemaValidation  bool        `json:"disableSchemaValidation,omitempty"`
	// CRDs is Skip, Create or CreateReplace.
	CRDs string `json:"crds,omitempty"`
}

// Replacement holds those that an upgrade and a rollback share.
type Replacement struct {
	Force         bool `json:"force,omitempty"`
	CleanupOnFail bool `json:"cleanupOnFail,omitempty"`
	// ServerSideApply is enabled, disabled or auto.
	ServerSideApply string `json:"serverSideApply,omitempty"`
}

// Strategy is named RemediateOnFailure or RetryOnFailure.
type Strategy struct {
	Name          string           `json:"name"`
	RetryInterval *metav1.Duration `json:"retryInterval,omitempty"`
}

// Remediation says what follows a failure under RemediateOnFailure.
type Remediation struct {
	// Retries has no limit if it is negative.
	Retries              int   `json:"retries,omitempty"`
	IgnoreTestFailures   *bool `json:"ignoreTestFailures,omitempty"`
	RemediateLastFailure *bool `json:"remediateLastFailure,omitempty"`
	// Strategy is rollback or uninstall, and only an upgrade has one.
	Strategy string `json:"strategy,omitempty"`
}

// Install holds the options of an install.
type Install struct {
	Deploy `json:",inline"`

	Replace         bool  `json:"replace,omitempty"`
	SkipCRDs        bool  `json:"skipCRDs,omitempty"`
	CreateNamespace bool  `json:"createNamespace,omitempty"`
	ServerSideApply *bool `json:"serverSideApply,omitempty"`
}

// Upgrade holds the options of an upgrade.
type Upgrade struct {
	Deploy      `json:",inline"`
	Replacement `json:",inline"`

	PreserveValues bool `json:"preserveValues,omitempty"`
	// ChartNameChangeStrategy is Reinstall or InPlaceUpdate.
	ChartNameChangeStrategy string `json:"chartNameChangeStrategy,omitempty"`
}

// Rollback holds the options of a rollback.
type Rollback struct {
	Run         `json:",inline"`
	Replacement `json:",inline"`

	// Recreate has no effect in Flux either.
	Recreate bool `json:"recreate,omitempty"`
}

// Test holds the options of the chart's tests.
type Test struct {
	Enable         bool             `json:"enable,omitempty"`
	Timeout        *metav1.Duration `json:"timeout,omitempty"`
	IgnoreFailures bool             `json:"ignoreFailures,omitempty"`
	Filters        []TestFilter     `json:"filters,omitempty"`
}

// TestFilter picks a test, or leaves it out.
type TestFilter struct {
	Name    string `json:"name"`
	Exclude bool   `json:"exclude,omitempty"`
}

// Uninstall holds the options of an uninstall.
type Uninstall struct {
	Timeout      *metav1.Duration `json:"timeout,omitempty"`
	DisableHooks bool             `json:"disableHooks,omitempty"`
	DisableWait  bool             `json:"disableWait,omitempty"`
	KeepHistory  bool             `json:"keepHistory,omitempty"`
	// DeletionPropagation is background, foreground or orphan.
	DeletionPropagation string `json:"deletionPropagation,omitempty"`
}
