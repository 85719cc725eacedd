package cluster

import (
	"cmp"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"pawl.dev/pawl/internal/kube/manifest"
)

// Health is how far an object is from working.
type Health int

// The states of an object.
const (
	Progressing Health = iota
	Healthy
	// Broken means that waiting longer will not help.
	Broken
)

// HasHealth reports whether objects of this kind can be anything but healthy once they exist.
func HasHealth(key manifest.Key) bool {
	switch key.Group {
	case "rbac.authorization.k8s.io", "admissionregistration.k8s.io", "networking.k8s.io", "storage.k8s.io", "scheduling.k8s.io":
		return false
	case "":
		return key.Kind != "ConfigMap" && key.Kind != "Secret" && key.Kind != "ServiceAccount"
	}
	return true
}

// hasLastingHealth reports whether objects of a kind can stop working after their operation. Jobs only run to an end.
func hasLastingHealth(resource schema.GroupResource) bool {
	switch resource.Group {
	case "apps":
		return resource.Resource != "controllerrevisions"
	case "":
		return resource.Resource == "pods" || resource.Resource == "persistentvolumeclaims"
	case manifest.CRD.Group, "apiregistration.k8s.io":
		return false
	}
	return !scheme.Scheme.IsGroupRegistered(resource.Group)
}

// Assess judges an object as Helm's wait does, and says why.
func Assess(live *manifest.Object) (Health, string) {
	if live == nil {
		return Broken, "it was deleted"
	}
	if live.GetKind() == "Deployment" && manifest.Field(live, "spec", "paused") == true {
		return Healthy, ""
	}
	stalled := manifest.TrueCondition(live, "Stalled")
	if stalled != nil && manifest.Text(stalled, "reason") == "ReleaseConflict" {
		return Progressing, manifest.Text(stalled, "message") // The declaration that it replaces may be about to go.
	}
	result, err := status.Compute(live)
	switch {
	case err != nil:
		return Progressing, "its status cannot be read: " + err.Error()
	case result.Status == status.CurrentStatus:
		return Healthy, ""
	case result.Status == status.FailedStatus:
		return Broken, result.Message
	}
	return Progressing, result.Message
}

// Completion says whether a Job or Pod has ended, and how.
func Completion(live *manifest.Object) (Health, string) {
	if manifest.KindOf(live) == manifest.Pod {
		switch manifest.Text(live, "status", "phase") {
		case "Succeeded":
			return Healthy, ""
		case "Failed":
			return Broken, cmp.Or(manifest.Text(live, "status", "reason"), "a container exited with an error")
		}
		return Progressing, ""
	}
	succeeded, failed := []string{"Complete"}, []string{"Failed"}
	// A Job's fate is sealed a little before its last condition, which a deleted Job may never get.
	if live.GetDeletionTimestamp() != nil {
		succeeded, failed = append(succeeded, "SuccessCriteriaMet"), append(failed, "FailureTarget")
	}
	for _, conditionType := range failed {
		if condition := manifest.TrueCondition(live, conditionType); condition != nil {
			return Broken, cmp.Or(manifest.Text(condition, "reason"), conditionType)
		}
	}
	for _, conditionType := range succeeded {
		if manifest.TrueCondition(live, conditionType) != nil {
			return Healthy, ""
		}
	}
	return Progressing, ""
}
