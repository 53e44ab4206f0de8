package policy

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"path"
	"strings"
)

const globChars = "*?["

type patternKind uint8

const (
	kindNone patternKind = iota
	kindAll
	kindName
	kindGlob
	kindPrefix
)

// Pattern is a set of targets. The zero value matches nothing.
type Pattern struct {
	kind      patternKind
	host      string       // canonical text, without the port
	labels    []string     // kindName and kindGlob, without a leading "**"
	deep      bool         // one or more labels come before labels
	prefix    netip.Prefix // kindPrefix
	low, high uint16
}

// ParsePattern reads HOST or HOST:PORTS.
//
// HOST is a name (without its subdomains), *.name (one label), **.name (one
// or more), a name with *, ? or [12] inside labels, an IPv4 address, an [IPv6]
// address, a CIDR range, or ** for everything. "localhost" is the host
// machine's loopback. PORTS is a number, LOW-HIGH or *; none means any port.
func ParsePattern(s string) (Pattern, error) {
	p, err := parsePattern(strings.TrimSpace(s))
	if err != nil {
		return Pattern{}, fmt.Errorf("invalid network pattern %.300q: %w", s, err)
	}
	return p, nil
}

func parsePattern(s string) (Pattern, error) {
	switch {
	case len(s) > maxInputLength:
		return Pattern{}, fmt.Errorf("it is longer than %d bytes", maxInputLength)
	case strings.Contains(s, "://"):
		return Pattern{}, errors.New("it is a URL; write only its host, such as example.com or example.com:443")
	case strings.Contains(s, ","):
		return Pattern{}, errors.New("it is a list; give each pattern on its own")
	}
	if addr, err := netip.ParseAddr(s); err == nil && addr.Is6() {
		return Pattern{}, fmt.Errorf("an IPv6 address needs brackets; write [%s] or [%[1]s]:PORT", addr.WithZone(""))
	}
	host, ports, hasPorts := splitPort(s)
	if strings.Contains(ports, "/") && strings.Contains(host, ":") {
		host, hasPorts = s, false // an IPv6 range
	}
	p, err := parseHostPattern(host)
	if err != nil {
		return Pattern{}, err
	}
	p.low, p.high = 1, math.MaxUint16
	if hasPorts && ports != "*" {
		p.low, p.high, err = parsePortRange(ports)
	}
	return p, err
}

func parsePortRange(s string) (low, high uint16, err error) {
	first, last, isRange := strings.Cut(s, "-")
	if !isRange {
		last = first
	}
	if low, err = parsePort(first); err != nil {
		return 0, 0, err
	}
	if high, err = parsePort(last); err != nil {
		return 0, 0, err
	}
	if low > high {
		return 0, 0, fmt.Errorf("the port range runs backwards; write %d-%d", high, low)
	}
	return low, high, nil
}

func parseHostPattern(host string) (Pattern, error) {
	host, bracketed := unbracketIPv6(host)
	switch {
	case host == "**":
		return Pattern{kind: kindAll, host: host}, nil
	case strings.Contains(host, "/"):
		prefix, err := netip.ParsePrefix(host)
		if err != nil {
			return Pattern{}, errors.New("it is neither a host nor a range such as 10.0.0.0/8; leave out any path")
		}
		return prefixPattern(prefix), nil
	case !bracketed && strings.Contains(host, ":"):
		return Pattern{}, errors.New("it has too many colons; write HOST:PORT or [IPV6]:PORT")
	case strings.ContainsAny(host, globChars):
		return parseGlob(host)
	}
	name, addr, err := normalizeHost(host)
	if err != nil {
		return Pattern{}, err
	}
	if addr.IsValid() {
		return prefixPattern(netip.PrefixFrom(addr, addr.BitLen())), nil
	}
	return Pattern{kind: kindName, host: name, labels: strings.Split(name, ".")}, nil
}

func prefixPattern(prefix netip.Prefix) Pattern {
	const mappedBits = 96
	if prefix = prefix.Masked(); prefix.Addr().Is4In6() {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-mappedBits)
	}
	p := Pattern{kind: kindPrefix, prefix: prefix, host: prefix.String()}
	if prefix.IsSingleIP() {
		p.host = prefix.Addr().String()
	}
	return p
}

func parseGlob(host string) (Pattern, error) {
	host = strings.TrimSuffix(host, ".")
	if host == "*" {
		return Pattern{}, errors.New("a bare * is ambiguous; write ** for every host, or *.example.com")
	}
	// Globs never match addresses, so a deny written this way would do nothing.
	if strings.Trim(host, "0123456789.*?[]-") == "" && strings.ContainsAny(host, "0123456789") {
		return Pattern{}, errors.New("wildcards do not match addresses; write a range such as 10.0.0.0/8")
	}
	rest, deep := strings.CutPrefix(host, "**.")
	p := Pattern{kind: kindGlob, deep: deep, labels: strings.Split(rest, ".")}
	for i, label := range p.labels {
		var err error
		if p.labels[i], err = normalizeGlobLabel(label); err != nil {
			return Pattern{}, err
		}
	}
	p.host = strings.Join(p.labels, ".")
	if deep {
		p.host = "**." + p.host
	}
	if isNumber(p.labels[len(p.labels)-1]) {
		return Pattern{}, errors.New("a host name cannot end in a number; for addresses write a range such as 10.0.0.0/8")
	}
	return p, nil
}

func normalizeGlobLabel(label string) (string, error) {
	if !strings.ContainsAny(label, globChars) {
		label, err := toASCII(label)
		if err != nil {
			return "", err
		}
		return label, checkLabel(label)
	}
	if strings.Contains(label, "**") {
		return "", errors.New("** can only be the first label, as in **.example.com; use * inside a name")
	}
	label = strings.ReplaceAll(strings.ToLower(label), "[!", "[^")
	for _, c := range label {
		if !isNameChar(c) && !strings.ContainsRune(globChars+"]^", c) {
			return "", fmt.Errorf("a label with wildcards cannot hold %q; use ASCII letters, digits, '-' and '_'", c)
		}
	}
	if _, err := path.Match(label, ""); err != nil {
		return "", errors.New("a character class is malformed; write one such as [12] or [a-f]")
	}
	return label, nil
}

// String returns the canonical spelling, which parses to the same pattern.
func (p Pattern) String() string {
	anyPort := p.kind == kindNone || p.low == 1 && p.high == math.MaxUint16
	host := p.host
	if p.prefix.Addr().Is6() && (p.prefix.IsSingleIP() || !anyPort) {
		host = "[" + host + "]"
	}
	switch {
	case anyPort:
		return host
	case p.low == p.high:
		return fmt.Sprintf("%s:%d", host, p.low)
	}
	return fmt.Sprintf("%s:%d-%d", host, p.low, p.high)
}
