package policy

import (
	"net/netip"
	"path"
	"strings"
)

// subject is a normalised target, ready to be matched.
type subject struct {
	name string     // "" for an address
	addr netip.Addr // also set for localhost
	port uint16
}

// newSubject normalises again, so that a Target built by hand cannot slip
// past a deny rule.
func newSubject(t Target) (subject, bool) {
	name, addr, err := normalizeHost(t.Host)
	switch {
	case err != nil || t.Port == 0:
		return subject{}, false
	case addr.IsValid():
		name = ""
	case name == localhost:
		addr = loopback4()
	}
	return subject{name: name, addr: addr, port: t.Port}, true
}

func loopback4() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

// Match reports whether t is in the pattern. Names match names and ranges
// match addresses, except that localhost and loopback stand for each other.
func (p Pattern) Match(t Target) bool {
	s, ok := newSubject(t)
	return ok && p.match(s)
}

func (p *Pattern) match(s subject) bool {
	if s.port < p.low || s.port > p.high {
		return false
	}
	switch p.kind {
	case kindAll:
		return true
	case kindName:
		return s.name == p.host || p.host == localhost && s.addr.IsLoopback()
	case kindGlob:
		return p.matchLabels(s.name)
	case kindPrefix:
		return p.prefix.Contains(s.addr) || p.prefix.Contains(embeddedIPv4(s.addr))
	default:
		return false
	}
}

func (p *Pattern) matchLabels(name string) bool {
	for i := len(p.labels) - 1; i >= 0; i-- {
		dot := strings.LastIndexByte(name, '.')
		if name == "" || !matchLabel(p.labels[i], name[dot+1:]) {
			return false
		}
		name = name[:max(dot, 0)]
	}
	return p.deep == (name != "")
}

func matchLabel(glob, label string) bool {
	if glob == label {
		return true
	}
	matched, _ := path.Match(glob, label) // ParsePattern has checked the syntax
	return matched
}

// Overlaps reports whether some target may match both patterns. It never
// misses an overlap, but may report one between globs that share no name.
func (p Pattern) Overlaps(q Pattern) bool {
	if p.kind > q.kind {
		p, q = q, p
	}
	switch {
	case p.kind == kindNone || p.high < q.low || q.high < p.low:
		return false
	case p.kind == kindAll:
		return true
	case p.kind == kindPrefix:
		return p.prefix.Overlaps(q.prefix) || mayEmbed(p.prefix, q.prefix) || mayEmbed(q.prefix, p.prefix)
	case q.kind == kindPrefix:
		return p.matchLabels(localhost) && (q.prefix.Addr().IsLoopback() ||
			q.prefix.Contains(loopback4()) || q.prefix.Contains(netip.IPv6Loopback()))
	}
	if len(p.labels) > len(q.labels) {
		p, q = q, p
	}
	extra := len(q.labels) - len(p.labels)
	if extra > 0 && !p.deep || extra == 0 && p.deep != q.deep {
		return false
	}
	for i, label := range p.labels {
		other := q.labels[extra+i]
		bothGlobs := strings.ContainsAny(label, globChars) && strings.ContainsAny(other, globChars)
		if !bothGlobs && !matchLabel(label, other) && !matchLabel(other, label) {
			return false
		}
	}
	return true
}
