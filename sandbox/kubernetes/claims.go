package kubernetes

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/sandbox"
)

// What a claim holds, besides one volume.
const (
	// holdsFiles is the changes to the image.
	holdsFiles = "files"
	// holdsHistory is the volumes in the agent's dot folders. Agents have several,
	// and a node can attach only a few dozen disks.
	holdsHistory = "history"
)

// storage is where a volume is: in a folder of a claim, which keeps lost+found out of it.
type storage struct {
	sandbox.Volume
	holds, folder string
	// since is the generation that gave it fresh storage.
	since int
}

func (b *Backend) claimName(instance sandbox.Instance, s storage) string {
	return b.objectName(instance, s.holds+"\x00"+strconv.Itoa(s.since))
}

// storageOf lists the kept files first, and then each volume that is on a disk.
func storageOf(instance sandbox.Instance) []storage {
	all := []storage{{Volume: sandbox.Volume{Path: protocol.KeptFolder}, holds: holdsFiles, folder: "data"}}
	volumes := slices.Clone(instance.Volumes)
	if instance.Base != nil { // the node's own volume would end with the pod
		for _, declared := range instance.Base.Volumes {
			if path.IsAbs(declared) && !slices.ContainsFunc(volumes, func(v sandbox.Volume) bool { return path.Clean(v.Path) == path.Clean(declared) }) {
				volumes = append(volumes, sandbox.Volume{Path: declared})
			}
		}
	}
	for _, volume := range volumes {
		volume.Path = path.Clean(volume.Path)
		s := storage{Volume: volume, holds: volume.Path, folder: "data", since: instance.Renewed[volume.Path]}
		if strings.HasPrefix(volume.Path, protocol.AgentHome+"/.") && !volume.Apart {
			sum := sha256.Sum256([]byte(volume.Path))
			s.holds, s.folder = holdsHistory, fmt.Sprintf("%s-%x", slug(path.Base(volume.Path), 40), sum[:4])
		}
		if !volume.Tmpfs {
			all = append(all, s)
		}
	}
	return all
}

// claims returns those that an instance mounts. One that volumes share has room for them all.
func (b *Backend) claims(instance sandbox.Instance) (claims []*corev1.PersistentVolumeClaim) {
	sizes, holds, unsized := map[string]int64{}, map[string]string{}, map[string]bool{}
	for _, s := range storageOf(instance) {
		name := b.claimName(instance, s)
		sizes[name], holds[name], unsized[name] = sizes[name]+s.SizeBytes, s.holds, unsized[name] || s.SizeBytes == 0
	}
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		if unsized[name] {
			sizes[name] += b.options.Pods.VolumeBytes
		}
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: b.metadata(instance, ""), Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: byteCount(sizes[name])}},
			StorageClassName: orNil(b.options.Pods.StorageClass),
		}}
		claim.Name, claim.Annotations[noteHolds] = name, holds[name]
		claims = append(claims, claim)
	}
	return claims
}

// needs reports whether an instance mounts a claim. A volume never leaves its sandbox,
// so any other was made by a later generation, or has been renewed.
func (b *Backend) needs(instance sandbox.Instance, claim string) bool {
	return slices.ContainsFunc(storageOf(instance), func(s storage) bool { return b.claimName(instance, s) == claim })
}

func byteCount(count int64) resource.Quantity { return *resource.NewQuantity(count, resource.BinarySI) }

func orNil(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func byDepth(x, y corev1.VolumeMount) int {
	return cmp.Compare(strings.Count(x.MountPath, "/"), strings.Count(y.MountPath, "/"))
}
