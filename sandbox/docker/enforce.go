package docker

import (
	"fmt"

	"github.com/sbx/sbx/sandbox"
)

// Unenforced describes the limits that this engine drops without an error.
func (b *Backend) Unenforced(instance sandbox.Instance) []string {
	var gaps []string
	for _, volume := range instance.Volumes {
		if !volume.Tmpfs && volume.SizeBytes > 0 {
			gaps = append(gaps, fmt.Sprintf("the size of the volume %s is not enforced: a Docker volume can fill the engine's disk", volume.Path))
		}
	}
	if instance.Docker != nil && instance.Docker.VolumeBytes > 0 && !b.controls.quota {
		gaps = append(gaps, "sandbox.disk.dockerVolume is not enforced: only an engine on XFS can limit a volume")
	}
	if instance.Resources.CPUs > 0 && !b.controls.cpu {
		gaps = append(gaps, "the CPU limit is not enforced: the engine's cgroups have no CPU quota")
	}
	switch {
	case instance.Resources.MemoryBytes == 0:
	case !b.controls.memory:
		gaps = append(gaps, "the memory limit is not enforced: the engine's cgroups have no memory controller")
	case !b.controls.swap:
		gaps = append(gaps, "the memory limit does not cover swap: the engine's cgroups do not account for it")
	}
	if !b.controls.pids {
		gaps = append(gaps, "the number of processes is not limited: the engine's cgroups have no pids controller")
	}
	return gaps
}

// controls says which limits the engine's cgroups can keep, and its disk may.
type controls struct{ cpu, memory, swap, pids, quota bool }
