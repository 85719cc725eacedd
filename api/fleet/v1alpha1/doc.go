// Package v1alpha1 holds the types of fleet.cattle.io that Pawl serves.
// They read whatever Fleet's own schemas accept, and write only what those schemas keep.
//
// +kubebuilder:object:generate=true
// +groupName=fleet.cattle.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion names this API.
var GroupVersion = schema.GroupVersion{Group: "fleet.cattle.io", Version: "v1alpha1"}

// AddToScheme registers this API's types.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&GitRepo{}, &GitRepoList{}, &HelmOp{}, &HelmOpList{},
		&Cluster{}, &ClusterList{}, &ClusterGroup{}, &ClusterGroupList{},
		&GitRepoRestriction{}, &GitRepoRestrictionList{}, &Policy{}, &PolicyList{}, &Schedule{}, &ScheduleList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}

// The finalizers of Fleet's own controllers.
const (
	GitRepoFinalizer  = "fleet.cattle.io/gitrepo-finalizer"
	HelmOpFinalizer   = "fleet.cattle.io/helmop-finalizer"
	ClusterFinalizer  = "fleet.cattle.io/cluster-finalizer"
	ScheduleFinalizer = "fleet.cattle.io/schedule-finalizer"
)
