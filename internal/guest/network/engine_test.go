//go:build linux

package network

import (
	"context"
	"io"
	"net"
	"runtime"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/internal/guest/duplex"
)

// newContainer returns a way to run code in a network like an engine's
// container's: 172.17.0.2, behind the gateway 172.17.0.1.
func newContainer(t *testing.T) (inside func(func() error) error) {
	work, results := make(chan func() error), make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with its network
		for do := range work {
			results <- do()
		}
	}()
	t.Cleanup(func() { close(work) })
	inside = func(do func() error) error {
		work <- do
		return <-results
	}
	var thread int
	must(t, inside(func() error {
		thread = unix.Gettid()
		return unix.Unshare(unix.CLONE_NEWNET)
	}))
	must(t, netlink.LinkAdd(&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "docker0"}, PeerName: "eth0", PeerNamespace: netlink.NsPid(thread)}))
	raise := func(name string, last byte) error {
		link, err := netlink.LinkByName(name)
		if err == nil {
			err = netlink.AddrAdd(link, &netlink.Addr{IPNet: &net.IPNet{IP: net.IPv4(172, 17, 0, last), Mask: net.CIDRMask(16, 32)}})
		}
		if err != nil {
			return err
		}
		return netlink.LinkSetUp(link)
	}
	must(t, raise("docker0", 1))
	must(t, inside(func() error { return raise("eth0", 2) }))
	must(t, inside(func() error { return netlink.RouteAdd(&netlink.Route{Gw: net.IPv4(172, 17, 0, 1)}) }))
	return inside
}

func TestContainersOfAnInnerEngineAreCapturedAndReachable(t *testing.T) {
	if !inEmptyNetwork(t) {
		return
	}
	must(t, InstallEngineCapture())
	proxy, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	go Accept(proxy, standInProxy)
	gateway := &Gateway{Capture: true, Dial: func() (duplex.Conn, error) { return net.DialTCP("tcp", nil, proxy.Addr().(*net.TCPAddr)) }}
	must(t, gateway.ServeNames())
	must(t, gateway.ServeContainers())
	inside := newContainer(t)
	dialInside := func(network, address string) (conn net.Conn, err error) {
		err = inside(func() error {
			conn, err = net.DialTimeout(network, address, 20*time.Second)
			return err
		})
		return conn, err
	}

	resolver := &net.Resolver{PreferGo: true, Dial: func(_ context.Context, network, _ string) (net.Conn, error) {
		return dialInside(network, ownAddress+":53")
	}}
	addresses, err := resolver.LookupHost(t.Context(), "registry.test.")
	must(t, err)
	conn, err := dialInside("tcp", addresses[0]+":443")
	must(t, err)
	defer conn.Close()
	must(t, conn.(*net.TCPConn).CloseWrite())
	if answer, err := io.ReadAll(conn); string(answer) != "CONNECT registry.test:443 captured=1 " {
		t.Errorf("from the container: %q, %v", answer, err)
	}

	var server net.Listener
	must(t, inside(func() error {
		server, err = net.Listen("tcp4", ":80")
		return err
	}))
	go Accept(server, func(conn duplex.Socket) {
		_, _ = io.WriteString(conn, "the container")
		_ = conn.Close()
	})
	for address, want := range map[string]string{"172.17.0.2:80": "the container", "other.test:80": "CONNECT other.test:80 captured=1 "} {
		if answer, err := converse(address, ""); answer != want {
			t.Errorf("from the sandbox to %s: %q, %v", address, answer, err)
		}
	}
}
