package proxy

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/sbx/sbx/policy"
)

// route is an allowed target with all that is needed to reach it.
type route struct {
	target      policy.Target
	addrs       []netip.Addr // each has passed the policy
	pinned      bool
	roots       *x509.CertPool
	credentials []Credential
}

func (rt *route) allowedBy(rules *policy.Policy) bool {
	for _, addr := range rt.addrs {
		if !rules.DecideAddress(rt.target, addr, rt.pinned).Allowed {
			return false
		}
	}
	return true
}

// lookup is a DNS answer.
type lookup struct {
	host  string
	addrs []netip.Addr
	time  time.Time
}

func (g *Gateway) policy() (*policy.Policy, error) {
	if g.sandbox.Policy == nil {
		return nil, errors.New("the sandbox has no policy")
	}
	return g.sandbox.Policy()
}

// admit is the one way to a route, for connections and requests alike. It
// notes the decision in record. The caller must untrack the route.
func (g *Gateway) admit(ctx context.Context, client *clientConn, t policy.Target, record *Record) (*route, *refusal) {
	record.Host, record.Port = t.Host, t.Port
	rechecks := g.rechecks.Load()
	rt, why := g.findRoute(ctx, client, t, record)
	if why != nil {
		return nil, why
	}
	if g.sandbox.Credentials != nil {
		var err error
		if rt.credentials, err = g.sandbox.Credentials(ctx, t); err != nil {
			return nil, undecided(t, "its credentials", err)
		}
	}
	if why := g.track(rt, client); why != nil {
		return nil, why
	}
	// A Recheck since the policy was read could not see this route.
	if g.rechecks.Load() != rechecks {
		g.recheck(rt)
	}
	return rt, nil
}

func (g *Gateway) findRoute(ctx context.Context, client *clientConn, t policy.Target, record *Record) (*route, *refusal) {
	rules, err := g.policy()
	if err != nil {
		return nil, undecided(t, "the policy", err)
	}
	decision := rules.Decide(t)
	if !decision.Allowed {
		return nil, blocked(g.sandbox.Name, t, decision)
	}
	record.setDecision(decision)
	network, err := g.proxy.config.Network()
	if err != nil {
		return nil, undecided(t, "the network settings", err)
	}
	addrs, pinned, err := g.addressesOf(ctx, client, t.Host, network)
	if err != nil {
		return nil, unreachable(t, err)
	}
	rt := &route{target: t, pinned: pinned, roots: network.Roots}
	var denial policy.Decision
	for _, addr := range addrs[:min(len(addrs), maxAddresses)] {
		if d := rules.DecideAddress(t, addr, pinned); d.Allowed {
			rt.addrs = append(rt.addrs, addr.Unmap())
			record.setDecision(d)
		} else if denial.Reason == "" {
			denial = d
		}
	}
	if len(rt.addrs) == 0 {
		return nil, blocked(g.sandbox.Name, t, denial)
	}
	return rt, nil
}

func (g *Gateway) addressesOf(ctx context.Context, client *clientConn, host string, network Network) (addrs []netip.Addr, pinned bool, err error) {
	if host == "localhost" {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, false, nil
	}
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, false, nil
	}
	if addr, ok := network.pinnedAddress(host); ok {
		return []netip.Addr{addr}, true, nil
	}
	if last := client.lookup.Load(); last != nil && last.host == host && time.Since(last.time) < lookupLifetime {
		return last.addrs, false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	if addrs, err = g.proxy.config.Resolve(ctx, host); err != nil {
		return nil, false, err
	}
	if len(addrs) == 0 {
		return nil, false, fmt.Errorf("lookup %s: no addresses", host)
	}
	client.lookup.Store(&lookup{host, addrs, time.Now()})
	return addrs, false, nil
}

func (n Network) pinnedAddress(host string) (netip.Addr, bool) {
	if addr, ok := n.Hosts[host]; ok {
		return addr, true
	}
	for name, addr := range n.Hosts {
		if t, err := policy.ParseTarget(name, httpsPort); err == nil && t.Host == host {
			return addr, true
		}
	}
	return netip.Addr{}, false
}
