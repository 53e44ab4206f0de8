//go:build linux

package network

import (
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/vishvananda/netlink"
)

// Isolate leaves only the loopback interface. One that cannot be deleted, such as
// a virtual machine's or the kernel's own tunl0, is put down. With showAddress, each
// address stays to be read, on a bridge that is down and has no port.
func Isolate(showAddress bool) error {
	links, err := netlink.LinkList()
	if err != nil {
		return fmt.Errorf("list network interfaces: %w", err)
	}
	for _, link := range links {
		if link.Attrs().Flags&net.FlagLoopback != 0 {
			continue
		}
		addresses, _ := netlink.AddrList(link, netlink.FAMILY_ALL) // without them it only gets no dead end
		addresses = slices.DeleteFunc(addresses, func(address netlink.Addr) bool { return !address.IP.IsGlobalUnicast() })
		down, deleted := netlink.LinkSetDown(link), netlink.LinkDel(link)
		if down != nil && deleted != nil {
			return fmt.Errorf("remove the network interface %s: %w", link.Attrs().Name, errors.Join(down, deleted))
		}
		if showAddress && deleted == nil && len(addresses) > 0 {
			if err := addDeadEnd(link.Attrs().Name, addresses); err != nil {
				return fmt.Errorf("leave the address of %s for the node to read: %w", link.Attrs().Name, err)
			}
		}
	}
	return CheckIsolated()
}

func addDeadEnd(name string, addresses []netlink.Addr) error {
	bridge := &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs()}
	bridge.Name = name
	err := netlink.LinkAdd(bridge)
	for _, address := range addresses {
		if err == nil {
			err = netlink.AddrAdd(bridge, &netlink.Addr{IPNet: address.IPNet})
		}
	}
	return err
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
