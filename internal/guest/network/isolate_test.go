//go:build linux

package network

import (
	"fmt"
	"net"
	"testing"

	"github.com/vishvananda/netlink"
)

func TestIsolatedPodShowsItsAddressOnlyOnADeadEnd(t *testing.T) {
	if !inEmptyNetwork(t) {
		return
	}
	newContainer(t) // which leaves one end of a veth here
	must(t, Isolate(true))
	link, err := netlink.LinkByName("docker0")
	must(t, err)
	addresses, err := netlink.AddrList(link, netlink.FAMILY_ALL)
	must(t, err)
	if link.Type() != "bridge" || link.Attrs().Flags&net.FlagUp != 0 || fmt.Sprint(addresses) != "[172.17.0.1/16 docker0]" {
		t.Errorf("a %s, %v, with %v", link.Type(), link.Attrs().Flags, addresses)
	}
	if routes, err := netlink.RouteList(link, netlink.FAMILY_ALL); err != nil || len(routes) > 0 {
		t.Errorf("routes: %v, %v", routes, err)
	}
	must(t, Isolate(false))
	if _, err := netlink.LinkByName("docker0"); err == nil {
		t.Error("the interface is still there")
	}
}
