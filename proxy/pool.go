package proxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/proxy/internal/scrub"
)

// upstreamKey holds everything that was checked for a connection, so that a
// request reuses only one that it could have made itself.
type upstreamKey struct {
	target policy.Target
	addrs  string
	roots  *x509.CertPool
	http2  bool
}

// upstream is a pool of connections to one host.
type upstream struct {
	transport *http.Transport

	mu          sync.Mutex
	credentials []Credential
	scrubber    *scrub.Scrubber
}

type upstreams struct {
	mu    sync.Mutex
	pools map[upstreamKey]*upstream
}

// upstreamFor offers the host HTTP/2 only if the client speaks it, so that
// interception does not change the protocol.
func (g *Gateway) upstreamFor(rt *route, http2 bool) *upstream {
	var addrs []byte
	for _, addr := range slices.SortedFunc(slices.Values(rt.addrs), netip.Addr.Compare) {
		addrs = append(addr.AppendTo(addrs), ' ')
	}
	key := upstreamKey{rt.target, string(addrs), rt.roots, http2}

	u := &g.upstreams
	u.mu.Lock()
	defer u.mu.Unlock()
	if pool := u.pools[key]; pool != nil {
		return pool
	}
	for other, pool := range u.pools {
		if len(u.pools) < maxUpstreams {
			break
		}
		go pool.transport.CloseIdleConnections()
		delete(u.pools, other)
	}
	if u.pools == nil {
		u.pools = map[upstreamKey]*upstream{}
	}
	u.pools[key] = &upstream{transport: g.newTransport(key, rt.addrs)}
	return u.pools[key]
}

func (g *Gateway) newTransport(key upstreamKey, addrs []netip.Addr) *http.Transport {
	return &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return g.dial(g.ctx, addrs, key.target.Port)
		},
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

func (u *upstreams) close() {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, pool := range u.pools {
		pool.transport.CloseIdleConnections()
	}
	u.pools = nil
}

// scrubberFor returns nil if there is nothing to scrub.
func (u *upstream) scrubberFor(credentials []Credential) *scrub.Scrubber {
	if len(credentials) == 0 {
		return nil
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if !slices.EqualFunc(u.credentials, credentials, func(a, b Credential) bool { return a.basicToken() == b.basicToken() }) {
		u.credentials, u.scrubber = slices.Clone(credentials), newScrubber(credentials)
	}
	return u.scrubber
}

// dial returns the first of addrs to answer. Every connection out is made
// here, and lasts no longer than owner.
func (g *Gateway) dial(owner context.Context, addrs []netip.Addr, port uint16) (net.Conn, error) {
	if owner.Err() != nil {
		return nil, context.Cause(owner)
	}
	ctx, cancel := context.WithTimeout(owner, dialTimeout)
	defer cancel()
	type result struct {
		conn net.Conn
		err  error
	}
	results, decided := make(chan result), make(chan struct{})
	defer close(decided)
	var firstErr error
	for started, failed := 0, 0; failed < len(addrs); {
		var tryNext <-chan time.Time
		if started < len(addrs) {
			addr := netip.AddrPortFrom(addrs[started], port)
			started, tryNext = started+1, time.After(dialStagger)
			go func() {
				conn, err := g.proxy.config.Dial(ctx, addr)
				select {
				case results <- result{conn, err}:
				case <-decided:
					if err == nil {
						_ = conn.Close()
					}
				}
			}()
		}
		select {
		case <-tryNext:
		case r := <-results:
			if r.err == nil {
				return &ownedConn{r.conn, context.AfterFunc(owner, func() { _ = r.conn.Close() })}, nil
			}
			if failed++; firstErr == nil {
				firstErr = r.err
			}
		}
	}
	return nil, firstErr
}

// ownedConn is closed when its owner's context ends.
type ownedConn struct {
	net.Conn
	release func() bool
}

func (c *ownedConn) CloseWrite() error { return closeWrite(c.Conn) }

func (c *ownedConn) Close() error {
	c.release()
	return c.Conn.Close()
}
