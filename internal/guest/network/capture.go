//go:build linux

// Package network is a sandbox's only way out: a proxy port, a DNS server that
// invents addresses, and a redirect that turns a connection to any address into
// a CONNECT. All of it ends at the daemon, which alone decides.
package network

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/internal/guest/protocol"
)

const (
	// ownAddress is the source of captured connections. Resolvers also want to
	// see an address besides 127.0.0.1 before they ask for any.
	ownAddress = protocol.OwnAddress
	// capturePort lies above the ports that the kernel hands out.
	capturePort = 61128
	dnsPort     = 53
)

// InstallCapture routes every IPv4 address to the guest. It needs CAP_NET_ADMIN,
// and refuses a network that has a real interface.
func InstallCapture() error { return installCapture(false) }

func installCapture(forEngine bool) error {
	if err := CheckIsolated(); err != nil {
		return fmt.Errorf("%w, and capture is for loopback alone", err)
	}
	loopback, err := netlink.LinkByName("lo")
	if err == nil && loopback.Attrs().Flags&net.FlagUp == 0 {
		err = netlink.LinkSetUp(loopback)
	}
	if err != nil {
		return fmt.Errorf("bring up the loopback interface: %w", err)
	}
	// The rules come first: without the route they do nothing.
	if err := installRules(forEngine); err != nil {
		return fmt.Errorf("add the nftables redirect: %w", err)
	}
	own := net.ParseIP(ownAddress).To4()
	if err := netlink.AddrReplace(loopback, &netlink.Addr{IPNet: &net.IPNet{IP: own, Mask: net.CIDRMask(32, 32)}}); err != nil {
		return fmt.Errorf("add an address to the loopback interface: %w", err)
	}
	everywhere := &net.IPNet{IP: net.IPv4zero.To4(), Mask: net.CIDRMask(0, 32)}
	route := &netlink.Route{LinkIndex: loopback.Attrs().Index, Dst: everywhere, Src: own, Scope: netlink.SCOPE_LINK}
	if err := netlink.RouteReplace(route); err != nil {
		return fmt.Errorf("add the default route: %w", err)
	}
	return nil
}

func installRules(forEngine bool) error {
	conn, err := nftables.New()
	if err != nil {
		return err
	}
	table := conn.AddTable(&nftables.Table{Family: nftables.TableFamilyIPv4, Name: "sbx"})
	conn.FlushTable(table)
	redirect := conn.AddChain(&nftables.Chain{
		Table: table, Name: "capture", Type: nftables.ChainTypeNAT,
		Hooknum: nftables.ChainHookOutput, Priority: nftables.ChainPriorityNATDest,
	})
	filter := conn.AddChain(&nftables.Chain{
		Table: table, Name: "refuse", Type: nftables.ChainTypeFilter,
		Hooknum: nftables.ChainHookOutput, Priority: nftables.ChainPriorityFilter,
	})
	outbound := slices.Concat(
		match(expr.PayloadBaseNetworkHeader, destinationOffset, expr.CmpOpNeq, []byte{127}),
		match(expr.PayloadBaseNetworkHeader, destinationOffset, expr.CmpOpNeq, netip.MustParseAddr(ownAddress).AsSlice()),
	)
	if forEngine {
		outbound = append(outbound, onInterface(expr.MetaKeyOIF, expr.CmpOpEq)...)
		captureContainers(conn, table)
	}
	add := func(chain *nftables.Chain, parts ...[]expr.Any) {
		conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: slices.Concat(outbound, slices.Concat(parts...))})
	}
	// A query to any other name server is ours to answer too.
	add(redirect, carries(unix.IPPROTO_UDP),
		match(expr.PayloadBaseTransportHeader, portOffset, expr.CmpOpEq, binaryutil.BigEndian.PutUint16(dnsPort)),
		sendTo(protocol.DNSAddress, dnsPort))
	add(redirect, carries(unix.IPPROTO_TCP), sendTo("127.0.0.1", capturePort))
	// What is still outbound is UDP or ICMP. A drop here fails the sender's call at once.
	add(filter, []expr.Any{&expr.Verdict{Kind: expr.VerdictDrop}})
	return conn.Flush()
}

// Offsets in the IPv4 header (RFC 791) and the UDP header (RFC 768).
const (
	protocolOffset    = 9
	destinationOffset = 16
	portOffset        = 2
)

func match(header expr.PayloadBase, offset uint32, operator expr.CmpOp, value []byte) []expr.Any {
	return []expr.Any{
		&expr.Payload{DestRegister: 1, Base: header, Offset: offset, Len: uint32(len(value))},
		&expr.Cmp{Register: 1, Op: operator, Data: value},
	}
}

func carries(transport byte) []expr.Any {
	return match(expr.PayloadBaseNetworkHeader, protocolOffset, expr.CmpOpEq, []byte{transport})
}

func sendTo(address string, port uint16) []expr.Any {
	return []expr.Any{
		&expr.Immediate{Register: 1, Data: netip.MustParseAddr(address).AsSlice()},
		&expr.Immediate{Register: 2, Data: binaryutil.BigEndian.PutUint16(port)},
		&expr.NAT{Type: expr.NATTypeDestNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: 1, RegProtoMin: 2},
	}
}

// ConfigureResolver points resolv.conf and hosts, in the folder etc, at the
// guest. It writes them in place, since an engine may mount each of them.
func ConfigureResolver(etc, hostname string) error {
	// A search list would be appended to names, as every name exists here.
	const resolver = "nameserver " + protocol.DNSAddress + "\n"
	var resolverErr, hostsErr error
	if current, _ := os.ReadFile(etc + "/resolv.conf"); string(current) != resolver {
		resolverErr = os.WriteFile(etc+"/resolv.conf", []byte(resolver), 0o644)
	}
	hosts, err := os.ReadFile(etc + "/hosts")
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return errors.Join(resolverErr, err)
	}
	before := len(hosts)
	hosts = withoutLostAddress(hosts, hostname)
	known := strings.Fields(string(hosts))
	missing := slices.DeleteFunc([]string{"localhost", protocol.GatewayHost, hostname}, func(name string) bool {
		return name == "" || slices.Contains(known, name)
	})
	if len(missing) > 0 || len(hosts) != before {
		for _, name := range missing {
			hosts = fmt.Appendf(hosts, "\n127.0.0.1\t%s", name)
		}
		hostsErr = os.WriteFile(etc+"/hosts", append(hosts, '\n'), 0o644)
	}
	return errors.Join(resolverErr, hostsErr)
}

// withoutLostAddress drops a kubelet's lines for a pod's own name, whose addresses went with its interface.
func withoutLostAddress(hosts []byte, hostname string) (kept []byte) {
	for line := range strings.Lines(string(hosts)) {
		if fields := strings.Fields(line); len(fields) == 2 && fields[1] == hostname {
			if address, err := netip.ParseAddr(fields[0]); err == nil && !address.IsLoopback() {
				continue
			}
		}
		kept = append(kept, line...)
	}
	return kept
}
