package kubetest

import (
	"errors"
	"os"
	"path/filepath"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/sbx/sbx/internal/kubeapi"
)

const provisioner = "sbx.test/folders"

func volumeName(claim *corev1.PersistentVolumeClaim) string { return "pvc-" + string(claim.UID) }

func (n *node) claimFolder(claim *corev1.PersistentVolumeClaim) string {
	return filepath.Join(n.cluster.folder, "claims", volumeName(claim))
}

// startProvisioner gives each claim a volume when the real binder asks for one.
func (n *node) startProvisioner() error {
	api := n.cluster.api
	volumes := kubeapi.Kind[corev1.PersistentVolume, corev1.PersistentVolumeList](api, api.Core, "persistentvolumes", "")
	var made sync.Map
	n.watch("persistentvolumeclaims", &corev1.PersistentVolumeClaim{}, fields.Everything(), func(object any) {
		claim := object.(*corev1.PersistentVolumeClaim)
		if claim.Annotations["volume.kubernetes.io/storage-provisioner"] != provisioner {
			return
		}
		if _, already := made.LoadOrStore(claim.UID, true); already {
			return
		}
		volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: volumeName(claim)}, Spec: corev1.PersistentVolumeSpec{
			Capacity: claim.Spec.Resources.Requests, AccessModes: claim.Spec.AccessModes, StorageClassName: *claim.Spec.StorageClassName,
			ClaimRef:               &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: n.claimFolder(claim)}},
		}}
		_ = eventually(n.ctx, func() error {
			if _, err := volumes.Create(n.ctx, volume, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
				return err
			}
			return nil
		})
	}, func(object any) {
		claim := object.(*corev1.PersistentVolumeClaim)
		made.Delete(claim.UID)
		_ = os.RemoveAll(n.claimFolder(claim))
		_ = volumes.Delete(n.ctx, volumeName(claim), metav1.DeleteOptions{})
	})
	const classes = "/apis/storage.k8s.io/v1/storageclasses"
	return errors.Join(
		n.cluster.create(classes, `{"metadata": {"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
			"provisioner": %q, "volumeBindingMode": "WaitForFirstConsumer"}`, provisioner),
		n.cluster.create(classes, `{"metadata": {"name": "immediate"}, "provisioner": %q}`, provisioner))
}
