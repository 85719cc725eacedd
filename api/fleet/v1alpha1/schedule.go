package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Schedule lets some Clusters of its namespace be changed only at certain times.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Schedule",type=string,JSONPath=`.spec.schedule`
// +kubebuilder:printcolumn:name="Duration",type=string,JSONPath=`.spec.duration`
// +kubebuilder:printcolumn:name="Active",type=string,JSONPath=`.status.active`
// +kubebuilder:printcolumn:name="NextStart",type=string,JSONPath=`.status.nextStartTime`
type Schedule struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says when, and for which Clusters.
	// +optional
	Spec ScheduleSpec `json:"spec,omitzero"`
	// Status is a report on it.
	// +optional
	Status ScheduleStatus `json:"status,omitzero"`
}

// ScheduleList is a list of Schedules.
//
// +kubebuilder:object:root=true
type ScheduleList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Schedule `json:"items"`
}

// ScheduleSpec describes a recurring window.
type ScheduleSpec struct {
	// Schedule says when a window opens. It is a Quartz cron expression, whose first field is the second.
	Schedule string `json:"schedule,omitempty"`
	// Duration is how long it stays open.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^(0|([0-9]+([.][0-9]+)?(ns|us|µs|ms|s|m|h))+)$`
	Duration string `json:"duration,omitempty"`
	// Location is the time zone, such as Europe/Paris. The default is the controller's.
	Location string `json:"location,omitempty"`
	// Targets choose the Clusters.
	// +optional
	Targets ScheduleTargets `json:"targets,omitzero"`
}

// ScheduleTargets choose the Clusters that a Schedule binds.
type ScheduleTargets struct {
	// Clusters chooses those that match any entry.
	Clusters []GitTarget `json:"clusters,omitempty"`
}

// ScheduleStatus reports on a Schedule.
type ScheduleStatus struct {
	// Active is true while a window is open.
	Active bool `json:"active,omitempty"`
	// NextStartTime is when the next one opens.
	// +nullable
	// +optional
	NextStartTime metav1.Time `json:"nextStartTime,omitzero"`
	// MatchingClusters names the Clusters that it binds.
	MatchingClusters []string `json:"matchingClusters,omitempty"`
	// Conditions holds Ready.
	Conditions []Condition `json:"conditions,omitempty"`
}
