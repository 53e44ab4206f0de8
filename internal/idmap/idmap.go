// Package idmap makes bind mounts in which two users trade places, so that a
// sandbox's agent can write a workspace that belongs to root on the host.
// It needs root, Linux 5.12 and a file system that supports idmapped mounts.
package idmap

// Mapping names the IDs that trade places. All other IDs stay as they are.
type Mapping struct {
	HostUID, HostGID     int
	InsideUID, InsideGID int
}

// Root returns the folder to put mounts below. [Ensure] makes it, for root
// only. It is outside SBX_HOME, so that deleting a home cannot reach a
// workspace, and it is empty after a reboot.
func Root() string { return "/run/sbx/mounts" }
