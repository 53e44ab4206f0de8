package kubetest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"sync/atomic"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const gateway = "10.244.0.1"

// network is the namespace that every pod's eth0 leads to. It has no link to
// the host's, and no name, so it ends with this process.
type network struct {
	namespace *os.File
	bridge    *netlink.Bridge
	pods      atomic.Uint32
}

func newNetwork() (*network, error) {
	n := &network{bridge: &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "pods"}}}
	return n, elsewhere(func() error { return unix.Unshare(unix.CLONE_NEWNET) }, func() (err error) {
		if n.namespace, err = os.Open("/proc/thread-self/ns/net"); err != nil {
			return err
		}
		// Or the bridge's address would change as pods come and go.
		n.bridge.HardwareAddr = net.HardwareAddr{2, 0, 0, 0, 0, 1}
		return errors.Join(netlink.LinkAdd(n.bridge), raise("pods", gateway+"/16"), raise("lo", serviceIP+"/32", outsideIP+"/32"))
	})
}

func (n *network) close() { _ = n.namespace.Close() }

// inside runs do in the namespace. Sockets that it opens stay there.
func (n *network) inside(do func() error) error { return within(n.namespace, do) }

// attach gives a process's network namespace an eth0, and returns its address.
func (n *network) attach(pid int) (string, error) {
	pod, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
	if err != nil {
		return "", err
	}
	defer pod.Close()
	number := n.pods.Add(1) + 1
	address, name := fmt.Sprintf("10.244.%d.%d", number>>8, number&255), fmt.Sprint("pod", number)
	if err := n.inside(func() error {
		veth := netlink.NewVeth(netlink.NewLinkAttrs())
		veth.Name, veth.MasterIndex, veth.PeerName, veth.PeerNamespace = name, n.bridge.Index, "eth0", netlink.NsFd(pod.Fd())
		return errors.Join(netlink.LinkAdd(veth), raise(name))
	}); err != nil {
		return "", err
	}
	return address, within(pod, func() error {
		return errors.Join(raise("eth0", address+"/16"), netlink.RouteAdd(&netlink.Route{Gw: net.ParseIP(gateway)}))
	})
}

func raise(name string, addresses ...string) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	for _, text := range addresses {
		address, err := netlink.ParseAddr(text)
		if err != nil {
			return err
		}
		if err := netlink.AddrAdd(link, address); err != nil {
			return err
		}
	}
	return netlink.LinkSetUp(link)
}

func within(namespace *os.File, do func() error) error {
	return elsewhere(func() error { return unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET) }, do)
}

// elsewhere runs do on a thread that enter has moved to another network namespace.
func elsewhere(enter, do func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer home.Close()
	if err := enter(); err != nil {
		return err
	}
	// Letting the thread end instead would kill any child tied to it.
	defer func() {
		if err := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); err != nil {
			panic(err)
		}
	}()
	return do()
}
