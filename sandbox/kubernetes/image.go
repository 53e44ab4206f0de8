package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/sandbox"
)

// splitImage reads an image's ID: a reference, and after a # the generation whose kept files lie on it.
func splitImage(id string) (image, inherited string) {
	image, inherited, _ = strings.Cut(id, "#")
	return image, inherited
}

// Image takes any reference, since only a node can tell whether it leads anywhere.
// It knows the architecture of an image that has run here, and nothing else.
func (b *Backend) Image(_ context.Context, id string) (sandbox.Image, error) {
	image, _ := splitImage(id)
	if _, err := reference.ParseNormalizedNamed(image); err != nil || strings.HasPrefix(image, "sha256:") {
		return sandbox.Image{}, hint.With(fmt.Errorf("%w: %.200q is no name that a cluster can pull", sandbox.ErrNoImage, image), "write it as [REGISTRY/]NAME[:TAG], in lower case")
	}
	found := sandbox.Image{ID: id}
	for _, now := range b.view.all() {
		if now.policy != nil && now.policy.Annotations[noteImage] == id && found.Architecture == "" {
			found.Architecture = now.policy.Annotations[noteArchitecture]
		}
	}
	return found, nil
}

// pinOf returns the digest that a running pod's image has in its registry, if the node says.
func pinOf(pod *corev1.Pod) string {
	asked, err := reference.ParseNormalizedNamed(pod.Spec.Containers[0].Image)
	for _, status := range pod.Status.ContainerStatuses {
		pulled, bad := reference.ParseNormalizedNamed(strings.TrimPrefix(status.ImageID, "docker-pullable://"))
		if _, digested := pulled.(reference.Digested); err == nil && bad == nil && digested && pulled.Name() == asked.Name() {
			return pulled.String()
		}
	}
	return ""
}

// Snapshot copies nothing: the next generation takes over the kept files.
func (b *Backend) Snapshot(_ context.Context, instance sandbox.Instance) (sandbox.Image, error) {
	policy := b.view.get(instance.Key()).policy
	if policy == nil {
		return sandbox.Image{}, b.noInstance()
	}
	snapshot := baseOf(instance)
	if snapshot.ID, _ = splitImage(instance.Image); policy.Annotations[notePinned] != "" {
		snapshot.ID = policy.Annotations[notePinned]
	}
	snapshot.ID += "#" + strconv.Itoa(instance.Generation)
	return snapshot, nil
}

// StartingImage prefers the image that the sandbox was saved from, if that runs
// here: only what differs from it must be kept. Any other will do.
func (b *Backend) StartingImage(_ context.Context, _ sandbox.Instance, like sandbox.Image) (sandbox.Image, error) {
	wanted, _ := splitImage(like.ID)
	like.ID = b.options.Pods.InitImage
	for _, now := range b.view.all() {
		if now.policy == nil {
			continue
		}
		if image, _ := splitImage(now.policy.Annotations[noteImage]); image == wanted {
			like.ID = wanted
		}
	}
	return like, nil
}

// Fill is not possible. See [Backend.Lacks].
func (b *Backend) Fill(context.Context, sandbox.Instance, string, io.Reader) error {
	return errors.New(b.Lacks()[sandbox.AbilityReadOnlyVolumes])
}
