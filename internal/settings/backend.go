package settings

import (
	"errors"
	"time"

	"github.com/distribution/reference"
	"github.com/docker/go-units"

	"github.com/sbx/sbx/internal/placement"
)

// The keys that say where sandboxes run.
const (
	Backend                = "backend"
	KubernetesContext      = "kubernetes.context"
	KubernetesNamespace    = "kubernetes.namespace"
	KubernetesInitImage    = "kubernetes.initImage"
	KubernetesRuntimeClass = "kubernetes.runtimeClass"
	KubernetesStorageClass = "kubernetes.storageClass"
	KubernetesVolumeSize   = "kubernetes.volumeSize"
	KubernetesPullSecret   = "kubernetes.imagePullSecret" //nolint:gosec // it names a Secret
	KubernetesGPUResource  = "kubernetes.gpuResource"
	KubernetesStartTimeout = "kubernetes.startTimeout"
)

func backendDefinitions() []definition {
	return []definition{
		{
			key: Backend, kind: kindString, fallback: placement.Docker, variable: "SBX_BACKEND", check: oneOf(placement.Backends()...),
			description: "Where new sandboxes run: docker, kubernetes or local",
		},
		{key: KubernetesContext, kind: kindString, fallback: "", variable: "SBX_KUBERNETES_CONTEXT", description: "The kubeconfig's context for new sandboxes, if not its current one"},
		{key: KubernetesNamespace, kind: kindString, fallback: "", variable: "SBX_KUBERNETES_NAMESPACE", description: "Their namespace, if not the context's"},
		{
			key: KubernetesInitImage, kind: kindString, fallback: placement.InitImage, check: checkImage,
			description: "The trusted image, with a shell, of the init container that takes a pod's network away",
		},
		{key: KubernetesRuntimeClass, kind: kindString, fallback: "", description: "The runtime class of sandboxes that are given no --runtime"},
		{key: KubernetesStorageClass, kind: kindString, fallback: "", description: "The storage class of their claims, if not the cluster's default"},
		{key: KubernetesVolumeSize, kind: kindString, fallback: "10g", check: checkClaimSize, description: "Size of each claim that no kit gives a size"},
		{key: KubernetesPullSecret, kind: kindString, fallback: "", description: "The Secret with which nodes pull their images"},
		{key: KubernetesGPUResource, kind: kindString, fallback: placement.GPUResource, description: "The resource by which a pod asks for GPUs"},
		{key: KubernetesStartTimeout, kind: kindString, fallback: "10m", check: checkStartTimeout, description: "How long a pod may stay pending"},
	}
}

func checkImage(value any) (any, error) {
	text, _ := value.(string)
	if _, err := reference.ParseNormalizedNamed(text); err != nil {
		return nil, errors.New("must be an image, written as [REGISTRY/]NAME[:TAG]")
	}
	return text, nil
}

func checkClaimSize(value any) (any, error) {
	text, _ := value.(string)
	if size, err := units.RAMInBytes(text); err != nil || size < 100*units.MiB {
		return nil, errors.New("must be a size of 100m or more, such as 10g")
	}
	return text, nil
}

func checkStartTimeout(value any) (any, error) {
	text, _ := value.(string)
	if limit, err := time.ParseDuration(text); err != nil || limit < time.Second {
		return nil, errors.New("must be a time of 1s or more, such as 10m")
	}
	return text, nil
}
