// Package portspec reads and writes [[HOST_IP:]HOST_PORT:]SANDBOX_PORT[/PROTOCOL].
package portspec

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/sandbox"
)

// Syntax is a spec's form, for help and hints.
const Syntax = "[[HOST_IP:]HOST_PORT:]SANDBOX_PORT[/tcp|tcp4|tcp6|udp|udp4|udp6]"

// ParseAll reads specs. What one leaves out stays zero in its mapping.
func ParseAll(specs []string) ([]sandbox.PortMapping, error) {
	var mappings []sandbox.PortMapping
	for _, spec := range specs {
		mapping, err := parse(spec)
		if err != nil {
			return nil, hint.With(fmt.Errorf("port %.100q: %w", spec, err), "write %s, as in 8080:3000 or [::1]:5353:53/udp", Syntax)
		}
		mappings = append(mappings, mapping)
	}
	return mappings, nil
}

func parse(spec string) (m sandbox.PortMapping, err error) {
	rest, protocol, hasProtocol := strings.Cut(strings.TrimSpace(spec), "/")
	m.Protocol = strings.ToLower(protocol)
	if hasProtocol && !slices.Contains([]string{"tcp", "tcp4", "tcp6", "udp", "udp4", "udp6"}, m.Protocol) {
		return m, errors.New("that is not a protocol that can be published")
	}
	rest, inside, hasHost := cutLast(rest)
	if m.SandboxPort, err = number(inside); err != nil || !hasHost {
		return m, err
	}
	address, outside, hasAddress := cutLast(rest)
	if _, err := netip.ParseAddr(strings.Trim(rest, "[]")); err == nil && (!hasAddress || strings.HasSuffix(rest, "]")) {
		return m, fmt.Errorf("an address needs a host port after it; for any free one, write %s::%s", rest, inside)
	}
	if outside != "" && outside != "0" {
		if m.HostPort, err = number(outside); err != nil {
			return m, err
		}
	}
	if !hasAddress {
		return m, nil
	}
	if m.HostIP, err = hostAddress(address); err != nil {
		return m, err
	}
	if strings.HasSuffix(m.Protocol, "4") && m.HostIP.Is6() || strings.HasSuffix(m.Protocol, "6") && m.HostIP.Is4() {
		return m, fmt.Errorf("%s is not an address for %s", m.HostIP, m.Protocol)
	}
	return m, nil
}

func cutLast(text string) (before, after string, found bool) {
	colon := strings.LastIndexByte(text, ':')
	return text[:max(colon, 0)], text[colon+1:], colon >= 0
}

func number(text string) (uint16, error) {
	if first, last, isRange := strings.Cut(text, "-"); isRange && first != "" && last != "" {
		return 0, errors.New("a range cannot be published; name each port")
	}
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%.20q is not a number from 1 to 65535", text)
	}
	return uint16(port), nil
}

func hostAddress(text string) (netip.Addr, error) {
	bracketed := strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]")
	if bracketed {
		text = text[1 : len(text)-1]
	}
	address, err := netip.ParseAddr(text)
	switch {
	case err != nil:
		return address, fmt.Errorf("%.50q is not an IP address, such as 127.0.0.1", text)
	case address.Is6() && !bracketed:
		return address, errors.New("an IPv6 address goes in brackets")
	}
	return address.Unmap(), nil
}

// FormatAll writes mappings as [ParseAll] reads them.
func FormatAll(mappings []sandbox.PortMapping) []string {
	var specs []string
	for _, mapping := range mappings {
		specs = append(specs, mapping.String())
	}
	return specs
}
