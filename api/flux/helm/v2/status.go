package v2

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The conditions that Flux has beside Ready, Reconciling, Stalled and Drifted.
const (
	ConditionReleased    = "Released"
	ConditionTestSuccess = "TestSuccess"
	ConditionRemediated  = "Remediated"
)

// ConditionPawl is Ready in Pawl's own terms. Its reason is STATE:REASON, and :STEP during an operation.
const ConditionPawl = "PawlReady"

// HelmReleaseStatus is read by Flux's tools, and by helm-controller if it gets the release back.
type HelmReleaseStatus struct {
	ObservedGeneration           int64              `json:"observedGeneration,omitempty"`
	ObservedPostRenderersDigest  string             `json:"observedPostRenderersDigest,omitempty"`
	ObservedCommonMetadataDigest string             `json:"observedCommonMetadataDigest,omitempty"`
	Conditions                   []metav1.Condition `json:"conditions,omitempty"`

	// HelmChart is NAMESPACE/NAME of the one that is kept for spec.chart.
	HelmChart        string `json:"helmChart,omitempty"`
	StorageNamespace string `json:"storageNamespace,omitempty"`
	// History has the newest revision first.
	History   []Snapshot `json:"history,omitempty"`
	Inventory *Inventory `json:"inventory,omitempty"`

	LastAttemptedGeneration            int64            `json:"lastAttemptedGeneration,omitempty"`
	LastAttemptedReleaseAction         string           `json:"lastAttemptedReleaseAction,omitempty"`
	LastAttemptedReleaseActionDuration *metav1.Duration `json:"lastAttemptedReleaseActionDuration,omitempty"`
	// LastAttemptedRevision is a version of the chart.
	LastAttemptedRevision       string `json:"lastAttemptedRevision,omitempty"`
	LastAttemptedRevisionDigest string `json:"lastAttemptedRevisionDigest,omitempty"`
	LastAttemptedConfigDigest   string `json:"lastAttemptedConfigDigest,omitempty"`

	Failures        int64 `json:"failures,omitempty"`
	InstallFailures int64 `json:"installFailures,omitempty"`
	UpgradeFailures int64 `json:"upgradeFailures,omitempty"`

	LastHandledReconcileAt string `json:"lastHandledReconcileAt,omitempty"`
	LastHandledForceAt     string `json:"lastHandledForceAt,omitempty"`
	LastHandledResetAt     string `json:"lastHandledResetAt,omitempty"`
}

// Snapshot describes one revision.
type Snapshot struct {
	APIVersion string `json:"apiVersion,omitempty"`
	// Digest covers the record. helm-controller upgrades a release whose newest record has another.
	Digest       string `json:"digest"`
	Name         string `json:"name"`
	Namespace    string `json:"namespace"`
	Version      int    `json:"version"`
	Status       string `json:"status"`
	Action       string `json:"action,omitempty"`
	ChartName    string `json:"chartName"`
	ChartVersion string `json:"chartVersion"`
	AppVersion   string `json:"appVersion,omitempty"`
	ConfigDigest string `json:"configDigest"`
	OCIDigest    string `json:"ociDigest,omitempty"`

	FirstDeployed metav1.Time `json:"firstDeployed"`
	LastDeployed  metav1.Time `json:"lastDeployed"`
	Deleted       metav1.Time `json:"deleted,omitzero"`
	// TestHooks is nil unless the revision has been tested.
	TestHooks map[string]TestResult `json:"testHooks,omitzero"`
}

// TestResult is the last run of a test hook.
type TestResult struct {
	LastStarted   metav1.Time `json:"lastStarted,omitzero"`
	LastCompleted metav1.Time `json:"lastCompleted,omitzero"`
	Phase         string      `json:"phase,omitempty"`
}

// Inventory lists a release's objects.
type Inventory struct {
	Entries []InventoryEntry `json:"entries"`
}

// InventoryEntry has the ID NAMESPACE_NAME_GROUP_KIND.
type InventoryEntry struct {
	ID      string `json:"id"`
	Version string `json:"v"`
}
