package sandbox

import (
	"fmt"
	"path"

	"github.com/sbx/sbx/internal/hint"
)

// CloneSource is where a sandbox that works in a clone sees the host's repository.
const CloneSource = "/run/sandbox/source"

// ClonePath returns where the sandbox's own clone is, or "" if it has none.
func ClonePath(mounts []Mount) string {
	if len(mounts) == 0 {
		return ""
	}
	return mounts[0].CloneAt
}

// checkCloneMount keeps the host's repository read-only, and all else out of the clone's way.
func checkCloneMount(mounts []Mount) error {
	for i, mount := range mounts {
		if mount.CloneAt == "" {
			continue
		}
		if i > 0 || mount.Extra || !mount.ReadOnly || mount.Target != CloneSource || mount.CloneAt != path.Clean(mount.CloneAt) {
			return fmt.Errorf("cannot clone %s: only the first workspace can be cloned, to a clean path, from a read-only mount at %s", mount.Source, CloneSource)
		}
		err := checkTarget(Mount{Source: mount.Source, Target: mount.CloneAt}, nil)
		for _, other := range mounts {
			if within(other.Target, mount.CloneAt) || within(mount.CloneAt, CloneSource) || within(path.Join(mount.CloneAt, ".git"), other.Target) {
				err = fmt.Errorf("the clone at %s would overlap the workspace at %s", mount.CloneAt, other.Target)
			}
		}
		if err != nil {
			return hint.With(err, "give one of them another place, written as PATH:TARGET")
		}
	}
	return nil
}
