package proxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"weak"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/proxy/internal/hop"
)

// poolKey holds everything that was checked for a connection, so that a
// request reuses only one that it could have made itself.
type poolKey struct {
	target           policy.Target
	addrs            string
	via              hop.Proxy
	roots            *x509.CertPool
	forwarded, http2 bool
}

// pools holds kept-alive connections to hosts.
type pools struct {
	mu    sync.Mutex
	byKey map[poolKey]*http.Transport
}

// forwarded reports whether the request goes to the upstream proxy as it is.
// Many allow no CONNECT to port 80, and most drop an Upgrade.
func (rt *route) forwarded() bool { return rt.plain && !rt.upgrade && rt.via.Forwards() }

// poolFor offers the host HTTP/2 only if the client speaks it, so that
// interception does not change the protocol.
func (g *Gateway) poolFor(rt *route, http2 bool) *http.Transport {
	var addrs []byte
	for _, addr := range slices.SortedFunc(slices.Values(rt.addrs), netip.Addr.Compare) {
		addrs = append(addr.AppendTo(addrs), ' ')
	}
	key := poolKey{rt.target, string(addrs), rt.via, rt.roots, rt.forwarded(), http2}

	p := &g.pools
	p.mu.Lock()
	defer p.mu.Unlock()
	if pool := p.byKey[key]; pool != nil {
		return pool
	}
	for other, pool := range p.byKey {
		if len(p.byKey) < maxPools {
			break
		}
		go pool.CloseIdleConnections()
		delete(p.byKey, other)
	}
	if p.byKey == nil {
		p.byKey = map[poolKey]*http.Transport{}
	}
	p.byKey[key] = g.newTransport(key, rt.addrs)
	return p.byKey[key]
}

func (g *Gateway) newTransport(key poolKey, addrs []netip.Addr) *http.Transport {
	rt := &route{attempt: attempt{target: key.target}, addrs: addrs, via: key.via, roots: key.roots}
	open, choose := (*Gateway).open, (func(*http.Request) (*url.URL, error))(nil)
	if key.forwarded {
		address := key.via.URL()
		address.Scheme = "http" // dialUpstream does any TLS
		open, choose = (*Gateway).dialUpstream, http.ProxyURL(address)
	}
	// HTTP/2's ping timer keeps a closed transport for minutes, and must not keep the gateway's secrets with it.
	owner := weak.Make(g)
	dial := func(context.Context, string, string) (net.Conn, error) {
		if g := owner.Value(); g != nil {
			return open(g, g.outbound, rt)
		}
		return nil, errGatewayClosed
	}
	return &http.Transport{
		Proxy:                  choose,
		DialContext:            dial,
		TLSClientConfig:        &tls.Config{MinVersion: tls.VersionTLS12, ServerName: key.target.Host, RootCAs: key.roots},
		ForceAttemptHTTP2:      key.http2,
		DisableCompression:     true,
		TLSHandshakeTimeout:    handshakeTimeout,
		ExpectContinueTimeout:  continueTimeout,
		IdleConnTimeout:        poolTimeout,
		MaxIdleConnsPerHost:    maxIdlePerPool,
		MaxResponseHeaderBytes: maxHeaderBytes,
		// Without pings, requests queue on a connection that died while the machine slept.
		HTTP2: &http.HTTP2Config{SendPingTimeout: keepAliveTimeout},
	}
}

func (p *pools) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, pool := range p.byKey {
		pool.CloseIdleConnections()
	}
	p.byKey = nil
}

// forwarder sends plain requests to an upstream proxy.
type forwarder struct {
	route *route
	next  http.RoundTripper
}

func (f forwarder) RoundTrip(r *http.Request) (*http.Response, error) {
	// Left alone, net/http would name the host as the client spelt it.
	path, _, _ := strings.Cut(r.URL.RequestURI(), "?")
	if path == "*" {
		path = ""
	}
	r.URL.Opaque = "//" + strings.TrimSuffix(f.route.target.String(), ":80") + path
	res, err := f.next.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	if err := f.route.via.Check(res); err != nil {
		_ = res.Body.Close()
		return nil, err
	}
	return res, nil
}
