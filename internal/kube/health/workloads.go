package health

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/util/intstr"

	"pawl.dev/pawl/internal/kube/manifest"
)

// byKstatus takes no failure for final: a Deployment carries on past its progress deadline.
func byKstatus(live *manifest.Object) (State, string) {
	switch result, err := status.Compute(live); {
	case err != nil:
		return Progressing, "its status cannot be read: " + err.Error()
	case result.Status == status.CurrentStatus:
		return Healthy, ""
	case result.Status == status.FailedStatus:
		return Failing, result.Message
	default:
		return Progressing, result.Message
	}
}

func deployment(live *manifest.Object) (State, string) {
	if manifest.Field(live, "spec", "paused") == true {
		return Healthy, ""
	}
	state, detail := byKstatus(live)
	if refused := conditionOf(live, "ReplicaFailure"); state != Healthy && refused.isTrue() {
		detail += "; " + cmp.Or(refused.message, refused.reason) // No pod exists that could tell of a quota.
	}
	return state, detail
}

func statefulSet(live *manifest.Object) (State, string) {
	if !UpdatesOnDelete(live) {
		return byKstatus(live)
	}
	count := func(name string) int64 { return number(live, "status", name) }
	return onDelete(live, number(live, "spec", "replicas"), count("replicas"), count("updatedReplicas"), count("readyReplicas"))
}

// daemonSet allows for a node that is down, once the pods on most others have shown that the spec works.
func daemonSet(live *manifest.Object) (State, string) {
	count := func(name string) int64 { return number(live, "status", name) }
	wanted, updated, available := count("desiredNumberScheduled"), count("updatedNumberScheduled"), count("numberAvailable")
	if UpdatesOnDelete(live) {
		return onDelete(live, wanted, count("currentNumberScheduled"), updated, count("numberReady"))
	}
	state, detail := byKstatus(live)
	limit := intstr.Parse(fmt.Sprint(manifest.Field(live, "spec", "updateStrategy", "rollingUpdate", "maxUnavailable")))
	spare, _ := intstr.GetScaledValueFromIntOrPercent(&limit, int(wanted), true) // What is no number spares none.
	lacking := wanted - available
	if !IsUnobserved(live) && updated == wanted && lacking > 0 && lacking <= min(int64(spare), available) {
		return Impaired, detail
	}
	return state, detail
}

// UpdatesOnDelete reports whether a workload leaves it to others to replace its pods.
func UpdatesOnDelete(live *manifest.Object) bool {
	return manifest.KindOf(live).Group == "apps" && manifest.Text(live, "spec", "updateStrategy", "type") == "OnDelete"
}

// onDelete wants the pods ready, whichever spec they have. Old ones that are not say nothing against the new spec.
func onDelete(live *manifest.Object, wanted, present, updated, ready int64) (State, string) {
	state, detail := enoughReady(live, wanted, ready)
	if state != Healthy && !IsUnobserved(live) && present > 0 && updated == 0 {
		return Impaired, detail + ", and its pods take the new spec only when they are deleted"
	}
	return state, detail
}

func replicationController(live *manifest.Object) (State, string) {
	return enoughReady(live, number(live, "spec", "replicas"), number(live, "status", "readyReplicas"))
}

func enoughReady(live *manifest.Object, wanted, ready int64) (State, string) {
	switch {
	case number(live, "status", "observedGeneration") < live.GetGeneration():
		return Progressing, unobserved
	case ready < wanted:
		return Progressing, fmt.Sprintf("Ready: %d/%d", ready, wanted)
	}
	return Healthy, ""
}

// IsUnobserved reports whether a workload's status is still about its last spec, and so is no news.
func IsUnobserved(live *manifest.Object) bool {
	observed := number(live, "status", "observedGeneration")
	return manifest.KindOf(live).Group == "apps" && observed > 0 && observed < live.GetGeneration()
}

// IsNew reports whether Kubernetes has yet to take its first look at a workload.
func IsNew(live *manifest.Object) bool {
	return manifest.KindOf(live).Group == "apps" && number(live, "status", "observedGeneration") == 0
}

func pod(live *manifest.Object) (State, string) {
	if state, detail := Completion(live); state != Progressing {
		return state, detail
	}
	if conditionOf(live, "Ready").isTrue() {
		return Healthy, ""
	}
	for _, container := range slices.Concat(
		manifest.Items(live, "status", "initContainerStatuses"), manifest.Items(live, "status", "containerStatuses"),
	) {
		if manifest.Text(container, "state", "waiting", "reason") == "CrashLoopBackOff" {
			return Failing, "container " + manifest.Text(container, "name") + " is in CrashLoopBackOff"
		}
	}
	if scheduled := conditionOf(live, "PodScheduled"); scheduled.isFalse() {
		return Progressing, scheduled.String() // A node may be on its way.
	}
	return Progressing, "it is not ready"
}

// Completion says whether a Job or Pod has ended, and how: it is Progressing, Healthy or Failed.
func Completion(live *manifest.Object) (State, string) {
	if manifest.KindOf(live) == manifest.Pod {
		switch manifest.Text(live, "status", "phase") {
		case "Succeeded":
			return Healthy, ""
		case "Failed":
			return Failed, cmp.Or(manifest.Text(live, "status", "reason"), "a container exited with an error")
		}
		return Progressing, ""
	}
	succeeded, failed := []string{"Complete"}, []string{"Failed"}
	// A Job's fate is sealed a little before its last condition, which a deleted Job may never get.
	if live.GetDeletionTimestamp() != nil {
		succeeded, failed = append(succeeded, "SuccessCriteriaMet"), append(failed, "FailureTarget")
	}
	if failure, found := firstTrue(live, failed...); found {
		return Failed, cmp.Or(failure.reason, failure.name)
	}
	if _, found := firstTrue(live, succeeded...); found {
		return Healthy, ""
	}
	return Progressing, ""
}
