// Package policy decides which network destinations a sandbox may reach. It
// does no I/O.
//
// [Compile] turns rules into a [Policy]. Ask [Policy.Decide] before resolving
// a name, and [Policy.DecideAddress] about each address before dialling it.
// Deny rules win, and whatever no rule allows is denied.
package policy

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
)

// Effect is what a rule does to the targets that it matches.
type Effect string

// The effects of a rule.
const (
	Allow Effect = "allow"
	Deny  Effect = "deny"
)

// Source says who made a rule.
type Source string

// The sources of a rule.
const (
	SourceLocal Source = "local"
	SourceKit   Source = "kit"
	SourceOrg   Source = "org"
)

// Rule allows or denies the targets that match any of its resources.
type Rule struct {
	ID     string `json:"id"`
	Name   string `json:"name,omitempty"`
	Effect Effect `json:"effect"`
	// Resources holds patterns, as [ParsePattern] reads them.
	Resources []string `json:"resources"`
	Source    Source   `json:"source"`
	// Kit names the kit that brought the rule, if one did.
	Kit string `json:"kit,omitempty"`
	// Sandbox names the sandbox that the rule is for, or is empty for all.
	// It is only shown: pass [Compile] just the rules that apply.
	Sandbox string `json:"sandbox,omitempty"`
	// Preset names the preset that the rule belongs to, if any.
	Preset string `json:"preset,omitempty"`
}

// Decision is a verdict with its cause. The zero value denies.
type Decision struct {
	Allowed bool
	// Rule is the rule that decided, or nil. It must not be modified.
	Rule *Rule
	// Pattern is the resource of Rule that matched, in canonical form.
	Pattern string
	// Reason is a short phrase for people.
	Reason string
	// Guarded is set when the target is denied only because it leads to this
	// address, which is not public and which no rule names.
	Guarded netip.Addr
}

// Policy is a compiled set of rules. It never changes and is safe for
// concurrent use. A nil or zero Policy denies everything.
type Policy struct {
	allow, deny index
}

// Compile checks and indexes a copy of rules. An unusable pattern is an error,
// except in a kit's allow rule, where it allows nothing.
func Compile(rules []Rule) (*Policy, error) {
	p := &Policy{allow: newIndex(), deny: newIndex()}
	order := 0
	for _, rule := range rules {
		rule.Resources = slices.Clone(rule.Resources)
		into := &p.allow
		if rule.Effect == Deny {
			into = &p.deny
		} else if rule.Effect != Allow {
			return nil, fmt.Errorf("rule %q: effect %q is neither %q nor %q", cmp.Or(rule.ID, rule.Name), rule.Effect, Allow, Deny)
		}
		for _, resource := range rule.Resources {
			pattern, err := ParsePattern(resource)
			if err == nil {
				into.add(&entry{pattern: pattern, text: pattern.String(), rule: &rule, order: order})
				order++
			} else if rule.Effect == Deny || rule.Source != SourceKit {
				return nil, fmt.Errorf("rule %q: %w", cmp.Or(rule.ID, rule.Name), err)
			}
		}
	}
	return p, nil
}

// Decide judges t without resolving it. For an IP address the answer is
// final; an allowed name must still pass [Policy.DecideAddress].
func (p *Policy) Decide(t Target) Decision {
	s, decision := p.decideName(t)
	if !decision.Allowed || !s.addr.IsValid() {
		return decision
	}
	return p.guard(s, s.addr, decision)
}

// DecideAddress judges t together with one address that it resolves to.
//
// Deny rules for addresses always apply. An address that is not public needs
// an allow rule that names it: an IP, a range other than /0, or localhost.
// There are two exceptions. The user's own rule for an exact name reaches
// private addresses. And when pinned says that the user's settings, not DNS,
// gave the address, any rule that allows the name allows the address.
func (p *Policy) DecideAddress(t Target, addr netip.Addr, pinned bool) Decision {
	s, decision := p.decideName(t)
	if !decision.Allowed {
		return decision
	}
	if !addr.IsValid() {
		return Decision{Reason: "invalid address"}
	}
	addr = addr.WithZone("").Unmap()
	if e := p.deny.find(subject{addr: addr, port: s.port}, nil); e != nil {
		return e.decision(false, "its address "+addr.String()+" is denied by a rule")
	}
	if pinned && !s.addr.IsValid() {
		return decision
	}
	return p.guard(s, addr, decision)
}

func (p *Policy) decideName(t Target) (subject, Decision) {
	s, ok := newSubject(t)
	if !ok {
		return s, Decision{Reason: "invalid target"}
	}
	if p != nil {
		if e := p.deny.find(s, nil); e != nil {
			return s, e.decision(false, "denied by a rule")
		}
		if e := p.allow.find(s, nil); e != nil {
			return s, e.decision(true, reasonAllowed)
		}
	}
	return s, Decision{Reason: "no rule allows it"}
}

const reasonAllowed = "allowed by a rule"

// guard returns allowed if addr is public, and else looks for a rule that
// reaches it on purpose.
func (p *Policy) guard(s subject, addr netip.Addr, allowed Decision) Decision {
	class := classify(addr)
	if class == classPublic {
		return allowed
	}
	e := p.allow.find(subject{addr: addr, port: s.port}, namesAddress)
	if e == nil && class == classPrivate && !s.addr.IsValid() {
		e = p.allow.find(s, isUsersExactName)
	}
	if e == nil {
		return Decision{Guarded: addr, Reason: fmt.Sprintf("%s is a %s address, which needs a rule that names it", addr, class)}
	}
	return e.decision(true, reasonAllowed)
}

func namesAddress(e *entry) bool {
	return e.pattern.kind == kindName || e.pattern.kind == kindPrefix && e.pattern.prefix.Bits() > 0
}

func isUsersExactName(e *entry) bool {
	return e.pattern.kind == kindName && e.rule.Source == SourceLocal && e.rule.Preset == ""
}

func (e *entry) decision(allowed bool, reason string) Decision {
	return Decision{Allowed: allowed, Rule: e.rule, Pattern: e.text, Reason: reason}
}
