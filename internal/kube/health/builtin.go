package health

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"pawl.dev/pawl/internal/kube/manifest"
)

// The annotations by which the scheduler and the controller manager ask for a claim's volume.
const (
	selectedNode = "volume.kubernetes.io/selected-node"
	provisioner  = "volume.kubernetes.io/storage-provisioner"
)

// service waits for a load balancer's address only if a controller has taken the Service up,
// which it shows by a finalizer. A cluster may have none yet, and the node ports work without.
func service(live *manifest.Object) (State, string) {
	externalIPs, _ := manifest.Field(live, "spec", "externalIPs").([]any)
	switch {
	case manifest.Text(live, "spec", "type") != string(corev1.ServiceTypeLoadBalancer), len(externalIPs) > 0,
		len(manifest.Items(live, "status", "loadBalancer", "ingress")) > 0:
		return Healthy, ""
	case len(live.GetFinalizers()) == 0:
		return Impaired, "no controller has given it a load balancer"
	}
	return Progressing, "its load balancer has no address"
}

// apiService leaves a lack of pods to the judgement of their workload, as a Service does.
func apiService(live *manifest.Object) (State, string) {
	switch available := conditionOf(live, "Available"); {
	case available.isTrue():
		return Healthy, ""
	case available.name == "":
		return Progressing, "the API server has not tried it yet"
	case available.reason == "MissingEndpoints" || available.reason == "EndpointsNotFound":
		return Impaired, available.String()
	default:
		return Progressing, available.String()
	}
}

func claim(live *manifest.Object) (State, string) {
	switch corev1.PersistentVolumeClaimPhase(manifest.Text(live, "status", "phase")) {
	case corev1.ClaimBound:
		return Healthy, ""
	case corev1.ClaimLost:
		return Failing, "it has lost its volume"
	}
	return Progressing, "it is not bound to a volume"
}

// DecidingClass names the StorageClass of a claim that no pod has asked for, or returns "" for any other
// object. Such a claim is healthy, whatever Of says, if that class BindsOnUse.
func DecidingClass(live *manifest.Object) string {
	if live == nil || manifest.KindOf(live) != manifest.Claim || live.GetDeletionTimestamp() != nil {
		return ""
	}
	asked := cmp.Or(manifest.Annotation(live, selectedNode), manifest.Annotation(live, provisioner),
		manifest.Text(live, "spec", "volumeName"))
	if state, _ := claim(live); state != Progressing || asked != "" {
		return ""
	}
	return cmp.Or(manifest.Annotation(live, corev1.BetaStorageClassAnnotation), manifest.Text(live, "spec", "storageClassName"))
}

// BindsOnUse reports whether a StorageClass, which may be nil, leaves a claim pending until a pod mounts it.
func BindsOnUse(class *manifest.Object) bool {
	return class != nil && manifest.Text(class, "volumeBindingMode") == string(storagev1.VolumeBindingWaitForFirstConsumer)
}
