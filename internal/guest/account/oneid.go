//go:build linux

package account

import (
	"os"
	"strings"
	"sync"
	"syscall"
)

// OneID reports whether root is the only user that this process's namespace
// has. Every file then belongs to whoever looks at it.
var OneID = sync.OnceValue(func() bool {
	mapping, _ := os.ReadFile("/proc/self/uid_map")
	fields := strings.Fields(string(mapping))
	return len(fields) == 3 && fields[0] == "0" && fields[2] == "1"
})

// Become sets what makes a child the user. With [OneID], that is a nested
// namespace in which the one ID has the user's numbers.
func (u User) Become(child *syscall.SysProcAttr) *syscall.SysProcAttr {
	if !OneID() {
		child.Credential = u.Credential()
	} else if u.UID != 0 {
		child.Cloneflags = syscall.CLONE_NEWUSER
		child.UidMappings = []syscall.SysProcIDMap{{ContainerID: u.UID, Size: 1}}
		child.GidMappings = []syscall.SysProcIDMap{{ContainerID: u.GID, Size: 1}}
	}
	return child
}
