package policy

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

const (
	localhost = "localhost"
	hostAlias = "host.docker.internal"

	maxNameLength  = 253
	maxLabelLength = 63
	maxInputLength = 8 << 10
)

// Target is a TCP destination. From [ParseTarget], Host is a lower-case ASCII
// name without a trailing dot, or an IP address in its canonical spelling.
// The host machine is "localhost".
type Target struct {
	Host string
	Port uint16
}

// String returns HOST:PORT, with an IPv6 address in brackets.
func (t Target) String() string {
	return net.JoinHostPort(t.Host, strconv.Itoa(int(t.Port)))
}

// ParseTarget reads a host, host:port, [v6]:port or URL. With no port it takes
// the one that an HTTP or WebSocket scheme implies, or else defaultPort.
func ParseTarget(s string, defaultPort uint16) (Target, error) {
	t, err := parseTarget(s, defaultPort)
	if err != nil {
		return Target{}, fmt.Errorf("invalid target %.300q: %w", s, err)
	}
	return t, nil
}

func parseTarget(s string, port uint16) (Target, error) {
	if len(s) > maxInputLength {
		return Target{}, fmt.Errorf("it is longer than %d bytes", maxInputLength)
	}
	s = strings.TrimSpace(s)
	if strings.Contains(s, "://") {
		u, err := url.Parse(s)
		if err != nil {
			return Target{}, errors.New("it is not a valid URL; write HOST or HOST:PORT")
		}
		switch u.Scheme {
		case "http", "ws":
			port = 80
		case "https", "wss":
			port = 443
		}
		s = u.Host
	} else if strings.Contains(s, "/") {
		return Target{}, errors.New("it has a slash but no scheme; write HOST:PORT, or a URL such as https://HOST/PATH")
	}
	host, portText, hasPort := splitPort(s)
	if !strings.HasPrefix(s, "[") && strings.Count(s, ":") > 1 {
		host, hasPort = s, false
	}
	if inner, ok := unbracketIPv6(host); ok {
		host = inner
	} else if hasPort && strings.Contains(host, ":") {
		return Target{}, errors.New("write an IPv6 address as [ADDRESS]:PORT")
	}
	host, _, err := normalizeHost(host)
	if err != nil {
		return Target{}, err
	}
	if hasPort {
		if port, err = parsePort(portText); err != nil {
			return Target{}, err
		}
	}
	if port == 0 {
		return Target{}, errors.New("it has no port; write HOST:PORT")
	}
	return Target{Host: host, Port: port}, nil
}

// splitPort cuts s at its last colon outside brackets.
func splitPort(s string) (host, port string, found bool) {
	i := strings.LastIndexByte(s, ':')
	if i < 0 || i < strings.LastIndexByte(s, ']') {
		return s, "", false
	}
	return s[:i], s[i+1:], true
}

func unbracketIPv6(s string) (string, bool) {
	if strings.HasPrefix(s, "[") && strings.HasSuffix(s, "]") && strings.Contains(s, ":") {
		return s[1 : len(s)-1], true
	}
	return s, false
}

func parsePort(s string) (uint16, error) {
	n, err := strconv.ParseUint(s, 10, 16)
	if err != nil || n == 0 {
		return 0, fmt.Errorf("port %.20q is not a number from 1 to 65535", s)
	}
	return uint16(n), nil
}

// normalizeHost returns the one spelling of host that rules are matched
// against, and its address if it is one.
func normalizeHost(host string) (string, netip.Addr, error) {
	if strings.Contains(host, ":") {
		addr, err := netip.ParseAddr(host)
		if err != nil || addr.Zone() != "" {
			return "", netip.Addr{}, errors.New("it is not an IPv6 address such as [2001:db8::1], without a zone")
		}
		return addr.Unmap().String(), addr.Unmap(), nil
	}
	host, err := toASCII(host)
	if err != nil {
		return "", netip.Addr{}, err
	}
	host = strings.TrimSuffix(host, ".")
	if len(host) > maxNameLength {
		return "", netip.Addr{}, fmt.Errorf("a host name has at most %d characters", maxNameLength)
	}
	for label := range strings.SplitSeq(host, ".") {
		if err := checkLabel(label); err != nil {
			return "", netip.Addr{}, err
		}
	}
	if isNumber(host[strings.LastIndexByte(host, '.')+1:]) {
		addr, ok := parseLooseIPv4(host)
		if !ok {
			return "", netip.Addr{}, errors.New("it ends in a number but is not an IPv4 address such as 192.0.2.1")
		}
		return addr.String(), addr, nil
	}
	if host == hostAlias {
		host = localhost
	}
	return host, netip.Addr{}, nil
}

func toASCII(name string) (string, error) {
	if isASCII(name) {
		return strings.ToLower(name), nil
	}
	// Real hosts have underscores and odd hyphens, which the strict profile refuses.
	profile := idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false))
	ascii, err := profile.ToASCII(name)
	if err != nil || !utf8.ValidString(name) {
		return "", errors.New("it is not a valid international name; write its xn-- form")
	}
	return ascii, nil
}

func isASCII(s string) bool {
	for i := range len(s) {
		if s[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

func checkLabel(label string) error {
	if label == "" {
		return errors.New("the host name or a part of it is empty; write one such as api.example.com")
	}
	if len(label) > maxLabelLength {
		return fmt.Errorf("each part of a host name has at most %d characters", maxLabelLength)
	}
	for _, c := range label {
		if !isNameChar(c) {
			return fmt.Errorf("a host name cannot hold %q; use letters, digits, '-' and '_'", c)
		}
	}
	return nil
}

func isNameChar(c rune) bool {
	return 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '-' || c == '_'
}

func isNumber(label string) bool {
	if digits, hex := strings.CutPrefix(label, "0x"); hex {
		return strings.Trim(digits, "0123456789abcdef") == ""
	}
	return label != "" && label[0] <= '9' && strings.Trim(label, "0123456789") == ""
}

// parseLooseIPv4 reads every spelling that inet_aton(3) does, such as 127.1,
// 0x7f000001 and 0177.0.0.1, since a system resolver would accept them.
func parseLooseIPv4(s string) (netip.Addr, bool) {
	parts := strings.Split(s, ".")
	if len(parts) > 4 {
		return netip.Addr{}, false
	}
	var ip [4]byte
	for i, part := range parts {
		width := 1
		if i == len(parts)-1 {
			width = 4 - i
		}
		n, err := strconv.ParseUint(part, 0, 8*width)
		if err != nil || !isNumber(part) {
			return netip.Addr{}, false
		}
		for j := i + width - 1; j >= i; j-- {
			ip[j] = byte(n & 0xff)
			n >>= 8
		}
	}
	return netip.AddrFrom4(ip), true
}
