package kubernetes

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/sandbox"
)

// The pod's containers, in their order.
const (
	isolateContainer = "isolate"
	seedContainer    = "seed"
	mainContainer    = "sandbox"
)

const (
	guestVolume = "guest"
	// stopSeconds is how long the guest has to keep the sandbox's files.
	stopSeconds = 300
)

// awaitGuest is the first container's script. A shell that is PID 1 ignores SIGTERM without a trap.
const awaitGuest = `trap 'exit 1' TERM; until [ -x "$0" ]; do sleep 0.05 || sleep 1; done; exec "$0" ` + protocol.PodIsolate

// pod describes an instance's pod. notes are those of its policy.
func (b *Backend) pod(instance sandbox.Instance, notes map[string]string) (*corev1.Pod, error) {
	resources, gpus, err := b.resources(instance.Resources)
	if err != nil {
		return nil, err
	}
	options, generation := b.options.Pods, strconv.Itoa(instance.Generation)
	image, inherited := splitImage(instance.Image)
	volumes, mounts, seeds := b.volumes(instance)
	main := corev1.Container{
		Name: mainContainer, Image: cmp.Or(notes[notePinned], image), ImagePullPolicy: corev1.PullIfNotPresent,
		Command: []string{protocol.BinaryPath, protocol.PodInit, generation}, Env: variables(instance.Base),
		VolumeMounts: mounts, Resources: resources, TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		// Docker's defaults, but for NET_RAW and MKNOD.
		SecurityContext: asRoot("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
	}
	if options.NeverPull {
		main.ImagePullPolicy = corev1.PullNever
	}
	isolate := corev1.Container{
		Name: isolateContainer, Image: options.InitImage, ImagePullPolicy: corev1.PullIfNotPresent,
		Command: []string{"sh", "-c", awaitGuest, protocol.BinaryPath}, SecurityContext: asRoot("NET_ADMIN"),
		VolumeMounts: []corev1.VolumeMount{{Name: guestVolume, MountPath: protocol.BinaryFolder}},
		Resources:    resources, TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	isolate.SecurityContext.ReadOnlyRootFilesystem, isolate.SecurityContext.AllowPrivilegeEscalation = new(true), new(false)
	pod := &corev1.Pod{ObjectMeta: b.metadata(instance, instance.Key()), Spec: corev1.PodSpec{
		InitContainers: []corev1.Container{isolate}, Volumes: volumes, RestartPolicy: corev1.RestartPolicyNever,
		AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false), TerminationGracePeriodSeconds: new(int64(stopSeconds)),
		Hostname: slug(instance.Name, 63), DNSPolicy: corev1.DNSNone, DNSConfig: &corev1.PodDNSConfig{Nameservers: []string{protocol.DNSAddress}},
		HostAliases:      []corev1.HostAlias{{IP: "127.0.0.1", Hostnames: []string{protocol.GatewayHost, slug(instance.Name, 63)}}},
		SecurityContext:  &corev1.PodSecurityContext{SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}},
		RuntimeClassName: orNil(cmp.Or(instance.Runtime, options.RuntimeClass)), NodeSelector: map[string]string{corev1.LabelOSStable: "linux"},
	}}
	if notes[noteArchitecture] == "" {
		seed := *main.DeepCopy()
		seed.Name, seed.VolumeMounts = seedContainer, seeds
		seed.Command = []string{protocol.BinaryPath, protocol.PodSeed, generation, inherited}
		for _, s := range storageOf(instance)[1:] {
			if !s.Apart {
				seed.Command = append(seed.Command, literal(s.Path))
			}
		}
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, seed)
	}
	if gpus > 0 {
		main.Resources = *resources.DeepCopy()
		main.Resources.Limits[corev1.ResourceName(options.GPUResource)] = *resource.NewQuantity(gpus, resource.DecimalSI)
	}
	pod.Spec.Containers = []corev1.Container{main}
	if architecture := cmp.Or(notes[noteArchitecture], baseOf(instance).Architecture); architecture != "" {
		pod.Spec.NodeSelector[corev1.LabelArchStable] = architecture
	}
	if options.PullSecret != "" {
		pod.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: options.PullSecret}}
	}
	// A mesh's sidecar would bring a token, and moving a pod ends its agent's work.
	pod.Labels["sidecar.istio.io/inject"], pod.Annotations["linkerd.io/inject"] = "false", "disabled"
	pod.Annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"], pod.Annotations["karpenter.sh/do-not-disrupt"] = "false", "true"
	return pod, nil
}

func asRoot(capabilities ...corev1.Capability) *corev1.SecurityContext {
	return &corev1.SecurityContext{
		RunAsUser: new(int64(0)), RunAsGroup: new(int64(0)),
		Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: capabilities},
	}
}

// literal keeps Kubernetes from expanding $(NAME) in a text.
func literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

func baseOf(instance sandbox.Instance) sandbox.Image {
	if instance.Base == nil {
		return sandbox.Image{}
	}
	return *instance.Base
}

// variables are the image's own, which the image that a restored sandbox starts from may lack.
func variables(base *sandbox.Image) (env []corev1.EnvVar) {
	if base == nil {
		return nil
	}
	for _, entry := range base.Env {
		if name, value, _ := strings.Cut(entry, "="); name != "" {
			env = append(env, corev1.EnvVar{Name: name, Value: literal(value)})
		}
	}
	return env
}

// volumes returns the pod's, and their mounts in the main container and in the one that seeds them.
func (b *Backend) volumes(instance sandbox.Instance) (volumes []corev1.Volume, mounts, seeds []corev1.VolumeMount) {
	volumes = []corev1.Volume{{Name: guestVolume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	mounts = []corev1.VolumeMount{{Name: guestVolume, MountPath: protocol.BinaryFolder, ReadOnly: true}}
	seeds = slices.Clone(mounts)
	for _, s := range storageOf(instance) {
		name := b.claimName(instance, s)
		if !slices.ContainsFunc(volumes, func(volume corev1.Volume) bool { return volume.Name == name }) {
			volumes = append(volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}})
		}
		mount := corev1.VolumeMount{Name: name, MountPath: s.Path, SubPath: s.folder}
		mounts = append(mounts, mount)
		if s.holds != holdsFiles {
			mount.MountPath = path.Join(protocol.SeedFolder, strconv.Itoa(len(seeds)-2))
		}
		if !s.Apart {
			seeds = append(seeds, mount)
		}
	}
	for i, volume := range instance.Volumes {
		if !volume.Tmpfs {
			continue
		}
		name, memory := "tmpfs-"+strconv.Itoa(i), &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}
		if volume.SizeBytes > 0 {
			memory.SizeLimit = new(byteCount(volume.SizeBytes))
		}
		volumes = append(volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: memory}})
		mounts = append(mounts, corev1.VolumeMount{Name: name, MountPath: path.Clean(volume.Path)})
	}
	slices.SortStableFunc(mounts, byDepth)
	return volumes, mounts, seeds
}

// resources reserves all of a limit. With none it reserves a little, and leaves limits to the namespace.
func (b *Backend) resources(asked sandbox.Resources) (resources corev1.ResourceRequirements, gpus int64, err error) {
	resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("256Mi")}
	resources.Limits = corev1.ResourceList{}
	if asked.CPUs > 0 {
		resources.Limits[corev1.ResourceCPU] = *resource.NewMilliQuantity(max(1, int64(min(asked.CPUs, 1e6)*1000)), resource.DecimalSI)
	}
	if asked.MemoryBytes > 0 {
		resources.Limits[corev1.ResourceMemory] = byteCount(asked.MemoryBytes)
	}
	for name, limit := range resources.Limits {
		resources.Requests[name] = limit
	}
	if asked.GPU == "all" {
		return resources, 1, nil
	}
	if gpus, err = strconv.ParseInt(cmp.Or(asked.GPU, "0"), 10, 32); err != nil || gpus < 0 {
		return resources, 0, hint.With(fmt.Errorf("%q is not a number of GPUs", asked.GPU), `give a count, or "all"`)
	}
	return resources, gpus, nil
}
