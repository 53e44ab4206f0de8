package sandbox

import (
	"cmp"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// PortMapping asks for a port on the host that leads to a port in a sandbox.
type PortMapping struct {
	// HostIP is zero for the loopback, and HostPort for any free port.
	HostIP      netip.Addr `json:"host_ip,omitzero"`
	HostPort    uint16     `json:"host_port,omitempty"`
	SandboxPort uint16     `json:"sandbox_port"`
	// Protocol is tcp4, tcp6, udp4 or udp6, or else tcp or udp for both
	// loopbacks. Empty means TCP, on 127.0.0.1 unless HostIP says otherwise.
	Protocol string `json:"protocol,omitempty"`
}

// PortChoices is how a sandbox's ports depart from those of its kits.
type PortChoices struct {
	Published []PortMapping `json:"published,omitempty"`
	// Withdrawn holds the kits' ports that stay closed.
	Withdrawn []PortMapping `json:"withdrawn,omitempty"`
}

// String writes the mapping as the command line takes it.
func (m PortMapping) String() string {
	text, outside := strconv.Itoa(int(m.SandboxPort)), ""
	if m.HostPort != 0 {
		outside = strconv.Itoa(int(m.HostPort))
	}
	if m.HostIP.IsValid() {
		outside = net.JoinHostPort(m.HostIP.String(), outside)
	}
	if outside != "" {
		text = outside + ":" + text
	}
	if m.Protocol != "" {
		text += "/" + m.Protocol
	}
	return text
}

func transportOf(protocol string) string { return cmp.Or(strings.TrimRight(protocol, "46"), "tcp") }

// Ports returns where the mapping listens. A second port is optional, since
// the host may have no IPv6.
func (m PortMapping) Ports() []Port {
	addresses := []netip.Addr{loopback4()}
	switch {
	case m.HostIP.IsValid():
		addresses[0] = m.HostIP
	case strings.HasSuffix(m.Protocol, "6"):
		addresses[0] = netip.IPv6Loopback()
	case m.Protocol == "tcp", m.Protocol == "udp":
		addresses = append(addresses, netip.IPv6Loopback())
	}
	var ports []Port
	for _, address := range addresses {
		family := "4"
		if address.Is6() {
			family = "6"
		}
		ports = append(ports, Port{Host: netip.AddrPortFrom(address, m.HostPort), Network: transportOf(m.Protocol) + family, Sandbox: int(m.SandboxPort)})
	}
	return ports
}

// describes takes what the mapping leaves out to mean any, but a host port
// without a protocol means TCP.
func (m PortMapping) describes(port Port) bool {
	protocol := m.Protocol
	if m.HostPort != 0 {
		protocol = cmp.Or(protocol, "tcp")
	}
	return int(m.SandboxPort) == port.Sandbox && strings.HasPrefix(port.Network, protocol) &&
		(m.HostPort == 0 || m.HostPort == port.Host.Port()) && (!m.HostIP.IsValid() || m.HostIP == port.Host.Addr())
}
