package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Condition types.
const (
	// ConditionReady is true when every release is as declared.
	ConditionReady = "Ready"
	// ConditionAccepted is false when the object's own spec cannot be followed.
	ConditionAccepted = "Accepted"
	// ConditionGitPolling is false while the repository cannot be read.
	ConditionGitPolling = "GitPolling"
	// ConditionPolled is false while a HelmOp's range cannot be resolved.
	ConditionPolled = "Polled"
	// ConditionObserved names the generation that a HelmOp's status is about, for which Fleet's schema has no field.
	ConditionObserved = "Observed"
	// ConditionStalled is true while a bundle cannot be read or written.
	ConditionStalled = "Stalled"
	// ConditionSupported is false when a field or a fleet.yaml key is set that Pawl does not act on.
	ConditionSupported = "Supported"
)

// BundlesStatus is common to a GitRepo and a HelmOp.
type BundlesStatus struct {
	// ReadyClusters counts the targeted Clusters on which every bundle is ready.
	// +optional
	ReadyClusters int `json:"readyClusters"`
	// DesiredReadyClusters counts the targeted Clusters.
	// +optional
	DesiredReadyClusters int `json:"desiredReadyClusters"`
	// Summary counts the releases by state.
	// +optional
	Summary Summary `json:"summary,omitzero"`
	// Display is the report in short.
	// +optional
	Display Display `json:"display,omitzero"`
	// Conditions are Ready, Accepted, Stalled and Supported, with GitPolling for a GitRepo, or Polled and Observed for a HelmOp.
	Conditions []Condition `json:"conditions,omitempty"`
	// LastPollingTime is when Fleet last polled. A recent one shows that it runs.
	// +nullable
	// +optional
	LastPollingTime metav1.Time `json:"lastPollingTriggered,omitzero"`
}

// Display is a BundlesStatus in short.
type Display struct {
	// ReadyBundleDeployments is READY/ALL, counting one release for each bundle and cluster.
	ReadyBundleDeployments string `json:"readyBundleDeployments,omitempty"`
	// State is the worst of their states, unless all are ready.
	State string `json:"state,omitempty"`
	// Message explains it.
	Message string `json:"message,omitempty"`
	// Error is true if the source or one of the bundles cannot be read.
	Error bool `json:"error,omitempty"`
}

// Condition has the fields that Fleet's schema keeps.
type Condition struct {
	// Type names the condition.
	Type string `json:"type"`
	// Status is True, False or Unknown.
	Status metav1.ConditionStatus `json:"status"`
	// LastUpdateTime is when any of it last changed.
	LastUpdateTime string `json:"lastUpdateTime,omitempty"`
	// LastTransitionTime is when status last changed.
	LastTransitionTime string `json:"lastTransitionTime,omitempty"`
	// Reason is the cause, for programs.
	Reason string `json:"reason,omitempty"`
	// Message is the cause, for people.
	Message string `json:"message,omitempty"`
}

// State is the state of one bundle on one cluster.
type State string

// The states.
const (
	StateReady       State = "Ready"
	StateNotReady    State = "NotReady"
	StatePending     State = "Pending"
	StateOutOfSync   State = "OutOfSync"
	StateModified    State = "Modified"
	StateWaitApplied State = "WaitApplied"
	StateErrApplied  State = "ErrApplied"
)

// Summary counts releases, one for each bundle and cluster.
type Summary struct {
	// DesiredReady counts them all.
	// +optional
	DesiredReady int `json:"desiredReady"`
	// Ready counts those that are as declared.
	// +optional
	Ready int `json:"ready"`
	// NotReady counts those whose objects are applied but not healthy.
	NotReady int `json:"notReady,omitempty"`
	// Pending counts those that have no Release yet.
	Pending int `json:"pending,omitempty"`
	// OutOfSync counts those whose change a pause or the rollout holds back.
	OutOfSync int `json:"outOfSync,omitempty"`
	// Modified counts those that have drifted.
	Modified int `json:"modified,omitempty"`
	// WaitApplied counts those whose change is under way.
	WaitApplied int `json:"waitApplied,omitempty"`
	// ErrApplied counts those whose change has failed.
	ErrApplied int `json:"errApplied,omitempty"`
	// NonReadyResources lists the worst ten that are not ready.
	// +nullable
	NonReadyResources []NonReadyResource `json:"nonReadyResources,omitempty"`
}

// NonReadyResource is one release that is not ready.
type NonReadyResource struct {
	// Name is that of the bundle, of the cluster, or both.
	// +nullable
	Name string `json:"name,omitempty"`
	// State is its state.
	// +nullable
	State State `json:"bundleState,omitempty"`
	// Message is the cause.
	// +nullable
	Message string `json:"message,omitempty"`
}
