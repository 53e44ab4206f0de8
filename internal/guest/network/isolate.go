//go:build linux

package network

import (
	"errors"
	"fmt"
	"net"

	"github.com/vishvananda/netlink"
)

// Isolate leaves only the loopback interface. One that cannot be deleted, such as
// a virtual machine's or the kernel's own tunl0, is put down.
func Isolate() error {
	links, err := netlink.LinkList()
	if err != nil {
		return fmt.Errorf("list network interfaces: %w", err)
	}
	for _, link := range links {
		if link.Attrs().Flags&net.FlagLoopback != 0 {
			continue
		}
		if down, deleted := netlink.LinkSetDown(link), netlink.LinkDel(link); down != nil && deleted != nil {
			return fmt.Errorf("remove the network interface %s: %w", link.Attrs().Name, errors.Join(down, deleted))
		}
	}
	return CheckIsolated()
}

// CheckIsolated fails if any interface but loopback is up.
func CheckIsolated() error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return fmt.Errorf("list network interfaces: %w", err)
	}
	for _, candidate := range interfaces {
		if candidate.Flags&net.FlagUp != 0 && candidate.Flags&net.FlagLoopback == 0 {
			return fmt.Errorf("the sandbox has the network interface %s", candidate.Name)
		}
	}
	return nil
}
