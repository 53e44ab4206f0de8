package idmap

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"syscall"
)

// idCount is the number of valid IDs: the highest 32-bit value means "none".
const idCount = min(math.MaxUint32, math.MaxInt)

// userNamespace opens a new user namespace with the mapping. Only a process
// with one thread can enter one, so a child is born into it. Being traced, the
// child stops before its first instruction, and is killed there.
func userNamespace(mapping Mapping) (*os.File, error) {
	for _, id := range []int{mapping.HostUID, mapping.HostGID, mapping.InsideUID, mapping.InsideGID} {
		if id < 0 || id >= idCount {
			return nil, fmt.Errorf("%d is not a user or group ID", id)
		}
	}
	// The tracer is this thread, which must outlive the child.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	child, err := os.StartProcess("/proc/self/exe", []string{"sbx-idmap"}, &os.ProcAttr{Env: []string{}, Sys: &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER,
		UidMappings: swap(mapping.HostUID, mapping.InsideUID),
		GidMappings: swap(mapping.HostGID, mapping.InsideGID),
		Ptrace:      true,
		Pdeathsig:   syscall.SIGKILL,
	}})
	if err != nil {
		return nil, fmt.Errorf("create a user namespace: %w", err)
	}
	defer reap(child)
	return os.Open(fmt.Sprintf("/proc/%d/ns/user", child.Pid))
}

// reap waits past the stop that a traced child reports before its death.
func reap(child *os.Process) {
	defer child.Release() //nolint:errcheck // it only closes a descriptor
	_ = child.Kill()
	for {
		var status syscall.WaitStatus
		_, err := syscall.Wait4(child.Pid, &status, 0, nil)
		if err == nil && !status.Stopped() || err != nil && err != syscall.EINTR {
			return
		}
	}
}

// swap maps a and b to each other, and every other ID to itself.
func swap(a, b int) []syscall.SysProcIDMap {
	low, high := min(a, b), max(a, b)
	if low == high {
		return []syscall.SysProcIDMap{{Size: idCount}}
	}
	return slices.DeleteFunc([]syscall.SysProcIDMap{
		{Size: low},
		{ContainerID: low, HostID: high, Size: 1},
		{ContainerID: low + 1, HostID: low + 1, Size: high - low - 1},
		{ContainerID: high, HostID: low, Size: 1},
		{ContainerID: high + 1, HostID: high + 1, Size: idCount - high - 1},
	}, func(ids syscall.SysProcIDMap) bool { return ids.Size == 0 })
}
