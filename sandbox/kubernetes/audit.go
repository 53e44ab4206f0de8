package kubernetes

import (
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/sbx/sbx/internal/hint"
)

// audit refuses a pod to which admission has added a secret, a way out or a
// program. It comes before the guest is sent, and so before anything has run but a shell that waits.
func audit(asked, made *corev1.Pod) error {
	if addition := additionTo(asked.Spec, made.Spec); addition != "" {
		return hint.With(fmt.Errorf("the cluster has given the sandbox's pod %s", addition),
			"a sandbox must have no secret and no way out; have the admission webhook or policy that did this leave out pods with the label %s", labelHome)
	}
	return nil
}

func additionTo(asked, made corev1.PodSpec) string {
	if made.HostNetwork || made.HostPID || made.HostIPC {
		return "a namespace of its node"
	}
	if made.ShareProcessNamespace != nil && *made.ShareProcessNamespace {
		return "a shared process namespace"
	}
	for _, volume := range made.Volumes {
		known := slices.ContainsFunc(asked.Volumes, func(own corev1.Volume) bool {
			return reflect.DeepEqual(own.PersistentVolumeClaim, volume.PersistentVolumeClaim) && own.Name == volume.Name
		})
		if harmless := volume.EmptyDir != nil || volume.ConfigMap != nil || volume.DownwardAPI != nil; !harmless && (!known || volume.PersistentVolumeClaim == nil) {
			return fmt.Sprintf("the volume %q", volume.Name)
		}
	}
	own := slices.Concat(asked.InitContainers, asked.Containers)
	for i, container := range slices.Concat(made.InitContainers, made.Containers) {
		if i >= len(own) || container.Name != own[i].Name || !slices.Equal(container.Command, own[i].Command) {
			return fmt.Sprintf("the container %q", container.Name)
		}
		if container.Lifecycle != nil && container.Lifecycle.PostStart != nil {
			return fmt.Sprintf("a hook in the container %q", container.Name)
		}
		if !hasSameRights(own[i].SecurityContext, container.SecurityContext) {
			return "other privileges"
		}
		if slices.ContainsFunc(container.EnvFrom, func(source corev1.EnvFromSource) bool { return source.SecretRef != nil }) ||
			slices.ContainsFunc(container.Env, func(v corev1.EnvVar) bool { return v.ValueFrom != nil && v.ValueFrom.SecretKeyRef != nil }) {
			return "variables from a Secret"
		}
	}
	return ""
}

// hasSameRights lets admission reorder capabilities, and drop by name what is dropped already.
func hasSameRights(asked, made *corev1.SecurityContext) bool {
	if made == nil || made.Capabilities == nil || made.Privileged != nil && *made.Privileged {
		return false
	}
	added := slices.Sorted(slices.Values(made.Capabilities.Add))
	return slices.Contains(made.Capabilities.Drop, "ALL") && slices.Equal(added, slices.Sorted(slices.Values(asked.Capabilities.Add))) &&
		!slices.ContainsFunc(made.Capabilities.Drop, func(dropped corev1.Capability) bool { return slices.Contains(added, dropped) })
}
