package proxy

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"github.com/sbx/sbx/policy"
)

// lookup is a DNS answer.
type lookup struct {
	host  string
	addrs []netip.Addr
	time  time.Time
}

// knownAddresses returns the addresses of a host that needs no DNS.
func (n Network) knownAddresses(host string) (addrs []netip.Addr, pinned, known bool) {
	if host == "localhost" {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, false, true
	}
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, false, true
	}
	if addr, ok := n.Hosts[host]; ok {
		return []netip.Addr{addr}, true, true
	}
	for name, addr := range n.Hosts {
		if t, err := policy.ParseTarget(name, httpsPort); err == nil && t.Host == host {
			return []netip.Addr{addr}, true, true
		}
	}
	return nil, false, false
}

// resolve returns neither addresses nor an error for a name that is left to
// the upstream proxy.
func (g *Gateway) resolve(ctx context.Context, rt *route) ([]netip.Addr, error) {
	host, proxied := rt.target.Host, !rt.via.IsZero()
	if last := rt.lookups.Load(); last != nil && last.host == host && time.Since(last.time) < lookupLifetime {
		return last.addrs, nil
	}
	limit := resolveTimeout
	if proxied {
		if g.unresolved.has(host) {
			return nil, nil
		}
		limit = proxiedResolveTimeout
	}
	addrs, err := g.lookUp(ctx, host, limit)
	switch {
	case err == nil:
		rt.lookups.Store(&lookup{host, addrs, time.Now()})
	case proxied && ctx.Err() == nil: // or a client could skip the guard by hanging up
		g.unresolved.add(host)
		return nil, nil
	}
	return addrs, err
}

func (g *Gateway) lookUp(ctx context.Context, host string, limit time.Duration) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	addrs, err := g.proxy.config.Resolve(ctx, host)
	if err == nil && len(addrs) == 0 {
		err = fmt.Errorf("lookup %s: no addresses", host)
	}
	return addrs, err
}

// recentNames remembers names for lookupLifetime, so that a network whose DNS
// stays silent about outside names does not delay every connection.
type recentNames struct {
	mu    sync.Mutex
	added map[string]time.Time
}

func (n *recentNames) has(name string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return time.Since(n.added[name]) < lookupLifetime
}

func (n *recentNames) add(name string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.added == nil || len(n.added) >= maxUnresolved {
		n.added = map[string]time.Time{}
	}
	n.added[name] = time.Now()
}
