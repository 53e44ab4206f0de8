package sandbox

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// maxSentName is the longest path that a kernel resolves.
const maxSentName = 4096

// SharedMounts leaves out the mounts that were sent. Only the others have a
// source that may be looked at on this machine, or be given to a [Backend].
func SharedMounts(mounts []Mount) []Mount {
	return slices.DeleteFunc(slices.Clone(mounts), func(m Mount) bool { return m.Sent })
}

func (i Instance) shared() []Mount { return SharedMounts(i.Mounts) }

// checkSent goes by the text alone, since the source may be on another machine.
func checkSent(mount Mount) error {
	switch source := mount.Source; {
	case !path.IsAbs(source) || source != path.Clean(source) || len(source) > maxSentName || strings.ContainsRune(source, 0):
		return fmt.Errorf("workspace %.200q is not a clean, absolute path", source)
	case mount.ReadOnly && mount.CloneAt == "":
		return fmt.Errorf("the copy of %s cannot be read-only", source)
	}
	return nil
}

// holdsSent reports whether a sent mount is the volume at target.
func (i Instance) holdsSent(target string) bool {
	return slices.ContainsFunc(i.Mounts, func(m Mount) bool { return m.Sent && m.Target == target })
}
