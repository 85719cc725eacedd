package node

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// StorageClass is the name of the default StorageClass.
const StorageClass = "standard"

const (
	volumeDriver = "volumes.devcluster.pawl.dev"
	// The controller manager sets this on a claim when it is time to provision.
	provisionerAnnotation = "volume.kubernetes.io/storage-provisioner"
	// This tells the controller manager to leave the volume's deletion to us.
	provisionedByAnnotation = "pv.kubernetes.io/provisioned-by"
)

func defaultStorageClass() *storagev1.StorageClass {
	return &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{
			Name:        StorageClass,
			Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"},
		},
		Provisioner:          volumeDriver,
		AllowVolumeExpansion: new(true),
	}
}

// syncClaim stands in for every external provisioner, so that a chart's own
// StorageClass works too. The controller manager does the binding.
func (n *Node) syncClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	switch {
	case claim.DeletionTimestamp != nil || claim.Spec.StorageClassName == nil:
		return nil
	case claim.Spec.VolumeName == "" && claim.Annotations[provisionerAnnotation] != "":
		return n.provision(ctx, claim)
	case claim.Status.Phase == corev1.ClaimBound &&
		claim.Spec.Resources.Requests.Storage().Cmp(*claim.Status.Capacity.Storage()) > 0:
		return n.expand(ctx, claim)
	default:
		return nil
	}
}

func (n *Node) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	class, err := n.client.StorageV1().StorageClasses().Get(ctx, *claim.Spec.StorageClassName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	name := "pvc-" + string(claim.UID)
	_, err = n.client.CoreV1().PersistentVolumes().Create(ctx, &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{provisionedByAnnotation: volumeDriver}},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:                      requestedCapacity(claim),
			AccessModes:                   claim.Spec.AccessModes,
			VolumeMode:                    claim.Spec.VolumeMode,
			StorageClassName:              class.Name,
			PersistentVolumeReclaimPolicy: *class.ReclaimPolicy,
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				CSI: &corev1.CSIPersistentVolumeSource{Driver: volumeDriver, VolumeHandle: name},
			},
			ClaimRef: &corev1.ObjectReference{
				APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID,
			},
		},
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func (n *Node) expand(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	volumes := n.client.CoreV1().PersistentVolumes()
	volume, err := volumes.Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	volume.Spec.Capacity = requestedCapacity(claim)
	if _, err := volumes.Update(ctx, volume, metav1.UpdateOptions{}); err != nil {
		return err
	}
	grown := claim.DeepCopy()
	grown.Status.Capacity = requestedCapacity(claim)
	_, err = n.client.CoreV1().PersistentVolumeClaims(claim.Namespace).UpdateStatus(ctx, grown, metav1.UpdateOptions{})
	return err
}

func requestedCapacity(claim *corev1.PersistentVolumeClaim) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceStorage: *claim.Spec.Resources.Requests.Storage()}
}

// syncVolume deletes a provisioned volume whose claim is gone.
func (n *Node) syncVolume(ctx context.Context, volume *corev1.PersistentVolume) error {
	reclaim := volume.Annotations[provisionedByAnnotation] == volumeDriver &&
		volume.Status.Phase == corev1.VolumeReleased &&
		volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
	if !reclaim || volume.DeletionTimestamp != nil {
		return nil
	}
	unchanged := metav1.NewRVDeletionPrecondition(volume.ResourceVersion)
	return n.client.CoreV1().PersistentVolumes().Delete(ctx, volume.Name, *unchanged)
}
