package policy

import (
	"fmt"
	"net/netip"
)

// The values of [Decision.Kind].
const (
	// KindRule means that a deny rule matches.
	KindRule = "rule"
	// KindUnmatched means that no rule matches.
	KindUnmatched = "unmatched"
	// KindGuarded means that the address is not public and no rule names it.
	KindGuarded = "guarded"
	// KindInvalid means that the target or request is malformed.
	KindInvalid = "invalid"
)

const reasonAllowed = "allowed by a rule"

// Decision is a verdict with its cause. The zero value denies.
type Decision struct {
	Allowed bool
	// Inspect says that HTTP rules apply: an allowed connection may go on,
	// but each request on it needs a decision of its own.
	Inspect bool
	// Kind says why the target is denied, and is empty if it is allowed.
	// Besides this package's constants, the proxy has kinds of its own.
	Kind string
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

// Decide judges a connection to t without resolving it. For an IP address the
// answer is final; an allowed name must still pass [Policy.DecideAddress].
func (p *Policy) Decide(t Target) Decision { return p.ask(t, nil).aboutTarget() }

// DecideRequest is [Policy.Decide] for one HTTP request. An HTTP allow rule
// alone admits only its matches, an HTTP deny rule narrows what other rules
// allow, and nothing reopens a denied host.
func (p *Policy) DecideRequest(t Target, r Request) Decision { return p.ask(t, &r).aboutTarget() }

// DecideAddress judges t together with one address that it resolves to.
//
// Deny rules for addresses always apply. An address that is not public needs
// an allow rule that names it: an IP, a range other than /0, or localhost.
// There are two exceptions. The user's own rule for an exact name reaches
// private addresses. And when pinned says that the user's settings, not DNS,
// gave the address, any rule that allows the name allows the address.
func (p *Policy) DecideAddress(t Target, addr netip.Addr, pinned bool) Decision {
	return p.ask(t, nil).aboutAddress(addr, pinned)
}

// DecideRequestAddress is [Policy.DecideAddress] for one HTTP request. An HTTP
// rule opens an address that is not public only for the requests it matches.
func (p *Policy) DecideRequestAddress(t Target, r Request, addr netip.Addr, pinned bool) Decision {
	return p.ask(t, &r).aboutAddress(addr, pinned)
}

// question is one decision in the making.
type question struct {
	policy   *Policy
	target   Target
	request  *Request  // nil for a connection
	readings *readings // made only if an HTTP rule asks
	inspect  bool
}

func (p *Policy) ask(t Target, r *Request) *question {
	if p == nil {
		p = &Policy{}
	}
	return &question{policy: p, target: t, request: r}
}

func (q *question) aboutTarget() Decision {
	s, decision := q.aboutName()
	if !decision.Allowed || !s.addr.IsValid() {
		return decision
	}
	return q.guard(s, s.addr, decision)
}

func (q *question) aboutAddress(addr netip.Addr, pinned bool) Decision {
	s, decision := q.aboutName()
	if !decision.Allowed {
		return decision
	}
	if !addr.IsValid() {
		return Decision{Kind: KindInvalid, Reason: "invalid address"}
	}
	addr = addr.WithZone("").Unmap()
	if e := q.findDeny(subject{addr: addr, port: s.port}); e != nil {
		return q.decidedBy(e, "its address "+addr.String()+" is denied by a rule")
	}
	decision.Inspect = q.inspect
	if pinned && !s.addr.IsValid() {
		return decision
	}
	return q.guard(s, addr, decision)
}

func (q *question) aboutName() (subject, Decision) {
	s, ok := newSubject(q.target)
	if !ok {
		return s, Decision{Kind: KindInvalid, Reason: "invalid target"}
	}
	if e := q.findDeny(s); e != nil {
		return s, q.decidedBy(e, "denied by a rule")
	}
	if e := q.findAllow(candidates{s, nil}); e != nil {
		return s, q.decidedBy(e, reasonAllowed)
	}
	return s, Decision{Kind: KindUnmatched, Inspect: q.inspect, Reason: "no rule allows it"}
}

// guard returns allowed if addr is public, and else looks for a rule that
// reaches it on purpose.
func (q *question) guard(s subject, addr netip.Addr, allowed Decision) Decision {
	class := classify(addr)
	if class == classPublic {
		return allowed
	}
	ways := []candidates{{subject{addr: addr, port: s.port}, namesAddress}}
	if class == classPrivate && !s.addr.IsValid() {
		ways = append(ways, candidates{s, isUsersExactName})
	}
	if e := q.findAllow(ways...); e != nil {
		return q.decidedBy(e, reasonAllowed)
	}
	return Decision{
		Kind: KindGuarded, Guarded: addr, Inspect: q.inspect,
		Reason: fmt.Sprintf("%s is a %s address, which needs a rule that names it", addr, class),
	}
}

func (q *question) findDeny(s subject) *entry {
	if e := q.policy.deny.find(s, nil); e != nil {
		return e
	}
	if q.policy.httpDeny.find(s, nil) == nil {
		return nil
	}
	if q.inspect = true; q.request == nil {
		return nil
	}
	return q.policy.httpDeny.find(s, func(e *entry) bool { return e.http.matchAny(q.read()) })
}

// candidates stands for the entries that match a subject and that accept, if
// given, agrees to.
type candidates struct {
	subject subject
	accept  func(*entry) bool
}

// findAllow prefers a rule for the whole host, which needs no inspection.
func (q *question) findAllow(ways ...candidates) *entry {
	for _, way := range ways {
		if e := q.policy.allow.find(way.subject, way.accept); e != nil {
			return e
		}
	}
	for _, way := range ways {
		if e := q.policy.httpAllow.find(way.subject, func(e *entry) bool {
			if way.accept != nil && !way.accept(e) {
				return false
			}
			q.inspect = true
			return q.request == nil || e.http.matchAll(q.read())
		}); e != nil {
			return e
		}
	}
	return nil
}

func (q *question) read() *readings {
	if q.readings == nil {
		q.readings = q.request.read()
	}
	return q.readings
}

func (q *question) decidedBy(e *entry, reason string) Decision {
	d := Decision{Allowed: e.rule.Effect == Allow, Inspect: q.inspect, Rule: e.rule, Pattern: e.text, Reason: reason}
	if !d.Allowed {
		d.Kind = KindRule
	}
	return d
}

func namesAddress(e *entry) bool {
	return e.pattern.kind == kindName || e.pattern.kind == kindPrefix && e.pattern.prefix.Bits() > 0
}

func isUsersExactName(e *entry) bool {
	return e.pattern.kind == kindName && e.rule.Source == SourceLocal && e.rule.Preset == ""
}
