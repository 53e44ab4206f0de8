package policy

import (
	"net/netip"
	"sync"
)

// addressClass says why an address is guarded. It reads well before "address".
type addressClass string

const (
	classPublic      addressClass = ""
	classLoopback    addressClass = "loopback"
	classPrivate     addressClass = "private"
	classLinkLocal   addressClass = "link-local"
	classMetadata    addressClass = "cloud metadata"
	classMulticast   addressClass = "multicast"
	classUnspecified addressClass = "reserved"
)

type guardedRange struct {
	prefix netip.Prefix
	class  addressClass
}

// guardedRanges is searched in order: metadata services lie inside wider ranges.
var guardedRanges = sync.OnceValue(func() (ranges []guardedRange) {
	add := func(class addressClass, prefixes ...string) {
		for _, prefix := range prefixes {
			ranges = append(ranges, guardedRange{netip.MustParsePrefix(prefix), class})
		}
	}
	add(classMetadata, "169.254.169.254/32", "100.100.100.200/32", "168.63.129.16/32", "192.0.0.192/32",
		"fd00:ec2::/32", "fd20:ce::254/128", "fd00:c1::a9fe:a9fe/128")
	add(classLoopback, "127.0.0.0/8", "::1/128")
	add(classLinkLocal, "169.254.0.0/16", "fe80::/10")
	add(classPrivate, "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "198.18.0.0/15",
		"fc00::/7", "fec0::/10")
	add(classMulticast, "224.0.0.0/4", "ff00::/8")
	add(classUnspecified, "0.0.0.0/8", "192.0.0.0/24", "240.0.0.0/4", "::/96", "::ffff:0:0:0/96",
		"64:ff9b:1::/48", "2001::/32")
	return ranges
})

func classify(addr netip.Addr) addressClass {
	if inner := embeddedIPv4(addr); inner.IsValid() {
		addr = inner
	}
	for _, r := range guardedRanges() {
		if r.prefix.Contains(addr) {
			return r.class
		}
	}
	return classPublic
}

func nat64() netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom16([16]byte{0, 0x64, 0xff, 0x9b}), 96)
}

func sixToFour() netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom16([16]byte{0x20, 0x02}), 16)
}

// embeddedIPv4 returns the address that a NAT64 (RFC 6052) or 6to4 (RFC 3056)
// address leads to, or the zero value.
func embeddedIPv4(addr netip.Addr) netip.Addr {
	if !addr.Is6() {
		return netip.Addr{}
	}
	switch b := addr.As16(); {
	case nat64().Contains(addr):
		return netip.AddrFrom4([4]byte(b[12:]))
	case sixToFour().Contains(addr):
		return netip.AddrFrom4([4]byte(b[2:6]))
	}
	return netip.Addr{}
}

func mayEmbed(outer, inner netip.Prefix) bool {
	return inner.Addr().Is4() && (outer.Overlaps(nat64()) || outer.Overlaps(sixToFour()))
}

// NamesNonPublic reports whether allowing the pattern opens the host machine
// or an address that is not public. Wildcards and /0 ranges do not.
func (p Pattern) NamesNonPublic() bool {
	if p.kind != kindPrefix || p.prefix.Bits() == 0 {
		return p.kind == kindName && p.host == localhost
	}
	if p.prefix.IsSingleIP() {
		return classify(p.prefix.Addr()) != classPublic
	}
	for _, r := range guardedRanges() {
		if r.prefix.Overlaps(p.prefix) || mayEmbed(p.prefix, r.prefix) {
			return true
		}
	}
	return false
}
