package proxy

import (
	"errors"
	"maps"
	"slices"

	"github.com/sbx/sbx/policy"
)

var (
	errNowDenied      = errors.New("cut because the policy no longer allows it")
	errNowIntercepted = errors.New("cut because its host now has an HTTP rule or a credential; a new connection gets them")
)

// What a route carries.
const (
	cargoRead  int32 = iota // requests that the proxy reads, or nothing yet
	cargoWeb                // TLS or HTTP in a tunnel
	cargoOther              // any other protocol in a tunnel
)

// track lets Recheck call cut, until untrack.
func (g *Gateway) track(rt *route, cut func(error)) *refusal {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.flows) >= maxFlows {
		return overLimit(maxFlows, "tunnels and requests under way")
	}
	g.flows[rt] = cut
	return nil
}

func (g *Gateway) untrack(rt *route) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.flows, rt)
}

// Recheck cuts the connections and requests that the policy now denies, or
// all of them if it cannot be read, and the tunnels that would now be
// intercepted. Call it after the policy or the credentials change, holding no
// lock that the [Sandbox]'s functions take.
func (g *Gateway) Recheck() {
	g.rechecks.Add(1)
	g.mu.Lock()
	routes := slices.Collect(maps.Keys(g.flows))
	g.mu.Unlock()
	g.recheck(routes...)
}

// catchUp makes up for a Recheck that ran too early to see rt as it is.
func (g *Gateway) catchUp(rt *route) {
	if g.rechecks.Load() != rt.rechecks {
		g.recheck(rt)
	}
}

func (g *Gateway) recheck(routes ...*route) {
	rules, err := g.policy()
	tunnels := map[policy.Target][]*route{}
	for _, rt := range routes {
		switch allowed, inspect := rt.judge(rules); {
		case err != nil || !allowed:
			g.cut(rt, errNowDenied)
		case rt.carries.Load() == cargoRead:
		case inspect || g.mustRead(rt.target) || rt.named.Load() != nil && g.mustRead(*rt.named.Load()):
			g.cut(rt, errNowIntercepted)
		default:
			tunnels[rt.target] = append(tunnels[rt.target], rt)
		}
	}
	// Credentials may be slow to read, so they hold up no denial.
	for target, routes := range tunnels {
		credentials, mediator, err := g.bindings(g.ctx, target)
		for _, rt := range routes {
			if mediator != nil || rt.carries.Load() == cargoWeb && (err != nil || len(credentials) > 0) {
				g.cut(rt, errNowIntercepted)
			}
		}
	}
}

func (g *Gateway) cut(rt *route, cause error) {
	g.mu.Lock()
	cut := g.flows[rt]
	g.mu.Unlock()
	if cut != nil {
		cut(cause)
	}
}

func (rt *route) judge(rules *policy.Policy) (allowed, inspect bool) {
	d := rt.decide(rules)
	allowed, inspect = d.Allowed, d.Inspect
	if named := rt.named.Load(); named != nil {
		d = rules.Decide(*named)
		allowed, inspect = allowed && d.Allowed, inspect || d.Inspect
	}
	for _, addr := range rt.addrs {
		d = rt.decideAddress(rules, addr, rt.pinned)
		allowed, inspect = allowed && d.Allowed, inspect || d.Inspect
	}
	return allowed, inspect
}
