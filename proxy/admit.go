package proxy

import (
	"context"
	"crypto/x509"
	"errors"
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/proxy/internal/hop"
)

// attempt is a connection or a request that asks to go out.
type attempt struct {
	target  policy.Target
	request *policy.Request // nil for a connection
	plain   bool            // HTTP without TLS, which may have its own upstream proxy
	upgrade bool            // a request to switch protocols
	lookups *atomic.Pointer[lookup]
}

func (a attempt) decide(rules *policy.Policy) policy.Decision {
	if a.request == nil {
		return rules.Decide(a.target)
	}
	return rules.DecideRequest(a.target, *a.request)
}

func (a attempt) decideAddress(rules *policy.Policy, addr netip.Addr, pinned bool) policy.Decision {
	if a.request == nil {
		return rules.DecideAddress(a.target, addr, pinned)
	}
	return rules.DecideRequestAddress(a.target, *a.request, addr, pinned)
}

// route is an allowed attempt with all that is needed to carry it out.
type route struct {
	attempt
	decision    policy.Decision
	addrs       []netip.Addr // each has passed the policy; none if only via can resolve the name
	pinned      bool
	via         hop.Proxy
	roots       *x509.CertPool
	credentials []Credential
	mediator    Mediator
	mustRead    bool

	rechecks uint64                        // how often Recheck had run before the policy was read
	carries  atomic.Int32                  // a cargo
	named    atomic.Pointer[policy.Target] // by the SNI of a tunnel to an address
}

// needsInspection reports whether bytes that the proxy cannot read must not pass.
func (rt *route) needsInspection() bool {
	return rt.decision.Inspect || rt.mediator != nil || rt.mustRead
}

// Check returns the decision that the gateway makes now for a connection to t
// or, if r is not nil, for that request. It resolves an allowed name, but
// dials and records nothing. A name that does not resolve stays allowed, and
// Reason tells of it.
func (g *Gateway) Check(ctx context.Context, t policy.Target, r *policy.Request) policy.Decision {
	t, err := policy.ParseTarget(t.String(), 0)
	if err != nil {
		return *malformed(err).denial
	}
	if isServicesHost(t.Host) {
		return servicesDecision()
	}
	rt, why := g.findRoute(ctx, attempt{target: t, request: r, plain: t.Port == httpPort, lookups: new(atomic.Pointer[lookup])})
	if why != nil && why.denial != nil {
		return *why.denial
	}
	if why != nil {
		rt.decision.Reason += ", but it cannot be reached: " + why.cause.Error()
	}
	return rt.decision
}

func (g *Gateway) policy() (*policy.Policy, error) {
	if g.sandbox.Policy == nil {
		return nil, errors.New("the sandbox has no policy")
	}
	return g.sandbox.Policy()
}

// admit is the sandbox's one way to a route, for connections and requests
// alike. It notes the decision in record. Until the caller untracks the
// route, Recheck may call cut.
func (g *Gateway) admit(ctx context.Context, a attempt, record *Record, cut func(error)) (*route, *refusal) {
	record.Host, record.Port = a.target.Host, a.target.Port
	rt, why := g.findRoute(ctx, a)
	record.setDecision(rt.decision)
	if why != nil {
		return nil, why
	}
	rt.mustRead = g.mustRead(a.target)
	var err error
	if rt.credentials, rt.mediator, err = g.bindings(ctx, a.target); err != nil {
		return nil, undecided(a.target, "its credentials", err)
	}
	if why := g.track(rt, cut); why != nil {
		return nil, why
	}
	g.catchUp(rt)
	return rt, nil
}

func (g *Gateway) bindings(ctx context.Context, t policy.Target) (credentials []Credential, mediator Mediator, err error) {
	if g.sandbox.Credentials != nil {
		credentials, err = g.sandbox.Credentials(ctx, t)
	}
	return credentials, g.mediatorFor(t), err
}

func (g *Gateway) mediatorFor(t policy.Target) Mediator {
	if g.sandbox.Mediate == nil {
		return nil
	}
	return g.sandbox.Mediate(t)
}

// findRoute returns a route even with a refusal, for its decision.
func (g *Gateway) findRoute(ctx context.Context, a attempt) (*route, *refusal) {
	rt := &route{attempt: a, rechecks: g.rechecks.Load()}
	why := g.plan(ctx, rt)
	// Over TLS a denied host stops at the CONNECT. Give plain HTTP the same answer.
	if why != nil && why.denial != nil && why.denial.Inspect && a.request != nil {
		a.request = nil
		if _, whole := g.findRoute(ctx, a); whole != nil && whole.denial != nil {
			why = whole
		}
	}
	return rt, why
}

func (g *Gateway) plan(ctx context.Context, rt *route) *refusal {
	rules, err := g.policy()
	if err != nil {
		return undecided(rt.target, "the policy", err)
	}
	if rt.decision = rt.decide(rules); !rt.decision.Allowed {
		return blocked(g.sandbox.Name, rt.attempt, rt.decision)
	}
	network, err := g.proxy.config.Network()
	if err != nil {
		return undecided(rt.target, "the network settings", err)
	}
	rt.roots = network.Roots
	if g.sandbox.Upstream != nil {
		upstream, err := g.sandbox.Upstream()
		if err != nil {
			return undecided(rt.target, "the upstream proxy's settings", err)
		}
		rt.via = upstream.proxyFor(rt.target, rt.plain)
	}

	addrs, pinned, known := network.knownAddresses(rt.target.Host)
	if !known {
		if addrs, err = g.resolve(ctx, rt); err != nil {
			return unreachable(rt.target, err)
		}
	}
	if len(addrs) == 0 {
		return nil
	}
	if slices.ContainsFunc(addrs, func(addr netip.Addr) bool { return network.reserves(addr, rt.target.Port) }) {
		return reserved(rt.target)
	}
	if rt.pinned = pinned; pinned || !slices.ContainsFunc(addrs, func(addr netip.Addr) bool { return !addr.IsLoopback() }) {
		rt.via = hop.Proxy{}
	}
	return g.guard(rules, rt, addrs)
}

// guard keeps the addresses that pass. An upstream proxy chooses among them
// itself, so behind one all must.
func (g *Gateway) guard(rules *policy.Policy, rt *route, addrs []netip.Addr) *refusal {
	var denial *policy.Decision
	for _, addr := range addrs {
		if d := rt.decideAddress(rules, addr, rt.pinned); d.Allowed && len(rt.addrs) < maxAddresses {
			d.Inspect = d.Inspect || rt.decision.Inspect
			rt.addrs, rt.decision = append(rt.addrs, addr.Unmap()), d
		} else if !d.Allowed && denial == nil {
			denial = &d
		}
	}
	if denial != nil && (len(rt.addrs) == 0 || !rt.via.IsZero()) {
		return blocked(g.sandbox.Name, rt.attempt, *denial)
	}
	return nil
}
