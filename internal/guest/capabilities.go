//go:build linux

package guest

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// allCapabilities includes those that the kernel does not know yet, and ends
// with the one that is needed to drop the others.
func allCapabilities() []int {
	var all []int
	for capability := range 64 {
		if capability != unix.CAP_SETPCAP {
			all = append(all, capability)
		}
	}
	return append(all, unix.CAP_SETPCAP)
}

// reexecuteWithout replaces this program with one that lacks the capabilities,
// and whose descendants can never regain them. Capabilities belong to threads,
// and only an exec leaves no thread behind that has them.
func reexecuteWithout(capabilities []int, arguments ...string) error {
	runtime.LockOSThread()
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return fmt.Errorf("read capabilities: %w", err)
	}
	for _, capability := range capabilities {
		bounded, err := unix.PrctlRetInt(unix.PR_CAPBSET_READ, uintptr(capability), 0, 0, 0)
		if bounded == 1 {
			err = unix.Prctl(unix.PR_CAPBSET_DROP, uintptr(capability), 0, 0, 0)
		} else if errors.Is(err, unix.EINVAL) {
			continue
		}
		if err != nil {
			return fmt.Errorf("drop capability %d, which takes CAP_SETPCAP: %w", capability, err)
		}
		// Root regains inheritable capabilities at exec, whatever the bounding set says.
		set, bit := &sets[capability/32], uint32(1)<<(capability%32)
		set.Effective &^= bit
		set.Permitted &^= bit
		set.Inheritable &^= bit
	}
	if err := unix.Capset(&header, &sets[0]); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	err := unix.Exec("/proc/self/exe", append([]string{os.Args[0]}, arguments...), os.Environ())
	return fmt.Errorf("re-execute without capabilities: %w", err)
}

// restoreName keeps ps from calling the re-executed program "exe".
func restoreName() { _ = os.WriteFile("/proc/self/comm", []byte("sbx-guest"), 0) }
