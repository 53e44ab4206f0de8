package envfile

import (
	"cmp"
	"net"
	"net/netip"
	"strconv"

	"github.com/sbx/sbx/internal/portspec"
	"github.com/sbx/sbx/internal/yamltree"
)

// Port is one to publish. A zero Host is any free port.
type Port struct {
	Sandbox  int    `json:"sandbox"`
	Host     int    `json:"host"`
	Protocol string `json:"protocol"`
	HostIP   string `json:"hostIP"`
}

// String writes the port as [portspec.ParseAll] reads it.
func (p Port) String() string {
	text, outside := strconv.Itoa(p.Sandbox), ""
	if p.Host != 0 {
		outside = strconv.Itoa(p.Host)
	}
	if p.HostIP != "" {
		outside = net.JoinHostPort(p.HostIP, outside)
	}
	if outside != "" {
		text = outside + ":" + text
	}
	if p.Protocol != "" {
		text += "/" + p.Protocol
	}
	return text
}

// PortSpecs returns the ports as [portspec.ParseAll] reads them.
func (f *File) PortSpecs() (specs []string) {
	for _, port := range f.Ports {
		specs = append(specs, port.String())
	}
	return specs
}

func validatePorts(ports []Port, r *report) {
	const highest = 65535
	for i, port := range ports {
		field, before := yamltree.Item("ports", i), len(r.problems)
		if port.Sandbox < 1 || port.Sandbox > highest {
			r.errorf(field+".sandbox", "must be a port from 1 to %d", highest)
		}
		if port.Host < 0 || port.Host > highest {
			r.errorf(field+".host", "must be a port from 1 to %d; leave it out for any free one", highest)
		}
		r.oneOf(field+".protocol", port.Protocol, "tcp", "tcp4", "tcp6", "udp", "udp4", "udp6")
		if _, err := netip.ParseAddr(port.HostIP); err != nil && port.HostIP != "" {
			r.errorf(field+".hostIP", "must be an IP address, such as 127.0.0.1 or ::1")
		}
		if _, err := portspec.ParseAll([]string{port.String()}); err != nil && len(r.problems) == before && !r.blurred(field, "sandbox") {
			r.errorf(field, "%v; change protocol or hostIP", err)
		}
	}
}

// distinctPorts keeps the last mapping of each sandbox port, and then of each
// host port, for one protocol and address.
func distinctPorts(ports []Port) []Port {
	listener := func(p Port) Port {
		if address, _ := netip.ParseAddr(p.HostIP); address.Is6() {
			return Port{Protocol: cmp.Or(p.Protocol, "tcp6"), HostIP: address.String()}
		}
		return Port{Protocol: cmp.Or(p.Protocol, "tcp4"), HostIP: cmp.Or(p.HostIP, "127.0.0.1")}
	}
	ports = lastOfEach(ports, func(p Port) Port {
		key := listener(p)
		key.Sandbox = p.Sandbox
		return key
	})
	return lastOfEach(ports, func(p Port) Port {
		key := listener(p)
		if key.Host = p.Host; p.Host == 0 {
			key.Sandbox = p.Sandbox
		}
		return key
	})
}
