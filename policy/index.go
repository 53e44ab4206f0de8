package policy

import (
	"net/netip"
	"slices"
	"strings"
)

// entry is one pattern of one rule.
type entry struct {
	pattern Pattern
	text    string
	rule    *Rule
	http    *conditions // nil unless it is an HTTP rule
	order   int
}

// index finds the few entries that could match a subject, so that a decision
// costs a map look-up per label rather than a test per rule.
type index struct {
	names    map[string][]*entry // exact names
	suffixes map[string][]*entry // wildcards, by the literal labels they end in
	prefixes map[netip.Prefix][]*entry
	lengths  []int // the prefix lengths in use
}

func newIndex() index {
	return index{names: map[string][]*entry{}, suffixes: map[string][]*entry{}, prefixes: map[netip.Prefix][]*entry{}}
}

func (x *index) add(e *entry) {
	switch p := &e.pattern; p.kind {
	case kindName:
		x.names[p.host] = append(x.names[p.host], e)
	case kindPrefix:
		x.prefixes[p.prefix] = append(x.prefixes[p.prefix], e)
		if !slices.Contains(x.lengths, p.prefix.Bits()) {
			x.lengths = append(x.lengths, p.prefix.Bits())
		}
	default:
		start := len(p.labels)
		for start > 0 && !strings.ContainsAny(p.labels[start-1], globChars) {
			start--
		}
		suffix := strings.Join(p.labels[start:], ".")
		x.suffixes[suffix] = append(x.suffixes[suffix], e)
	}
}

// find returns the earliest entry that matches s and that accept, if given,
// agrees to.
func (x *index) find(s subject, accept func(*entry) bool) *entry {
	var best *entry
	search := func(entries []*entry) {
		for _, e := range entries {
			if best != nil && e.order >= best.order {
				return
			}
			if e.pattern.match(s) && (accept == nil || accept(e)) {
				best = e
			}
		}
	}
	search(x.names[s.name])
	if s.addr.IsLoopback() {
		search(x.names[localhost])
	}
	for suffix := s.name; suffix != ""; {
		_, suffix, _ = strings.Cut(suffix, ".")
		search(x.suffixes[suffix])
	}
	if s.name == "" {
		search(x.suffixes[""])
	}
	for _, addr := range [...]netip.Addr{s.addr, embeddedIPv4(s.addr)} {
		if !addr.IsValid() {
			break
		}
		for _, bits := range x.lengths {
			if prefix, err := addr.Prefix(bits); err == nil {
				search(x.prefixes[prefix])
			}
		}
	}
	return best
}
